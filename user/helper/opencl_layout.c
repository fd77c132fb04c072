/*
 * kprof-opencl-layout RUNTIME [EXTENSION...]: loads an OpenCL runtime and prints where it has those
 * functions. It then makes objects whose names and properties it knows, and prints where those lie
 * behind the handles. The tool runs it without privileges, in the target's file system
 * (gpu/opencl/sandbox.h), so it needs no library but glibc.
 */
#include "helper/helper.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <ftw.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAPPED_FILE "/proc/self/fd/3"
#define MAX_PLATFORMS 8
#define LIFETIME_S 60 /* for when the tool no longer looks after it */

/* Or 0. glibc has `stat` as a function only from 2.33. */
static uint64_t inode_at(const char *path)
{
    struct stat file;

    return syscall(SYS_newfstatat, AT_FDCWD, path, &file, 0) == 0 ? file.st_ino : 0;
}

/* By its path where that is still the mapped file, since a runtime finds its parts from there. */
static void *load(const char *path)
{
    uint64_t mapped = inode_at(MAPPED_FILE);
    bool is_replaced = mapped && inode_at(path) != mapped;

    return dlopen(is_replaced ? MAPPED_FILE : path, RTLD_LAZY | RTLD_LOCAL);
}

static cl_uint list_platforms(void *runtime, cl_platform_id *platforms, cl_icd_dispatch *cl)
{
    void *(*extension)(const char *) = dlsym(runtime, "clGetExtensionFunctionAddress");
    cl_api_clGetPlatformIDs list = extension ? extension("clIcdGetPlatformIDsKHR") : NULL;
    cl_uint count = 0;

    if (!list)
        list = dlsym(runtime, "clIcdGetPlatformIDsKHR");
    bool is_for_loaders = list != NULL;
    if (!list)
        list = dlsym(runtime, "clGetPlatformIDs");
    if (!list || list(MAX_PLATFORMS, platforms, &count) != CL_SUCCESS || !count)
        return 0;
#define TAKE(name)                                                                                 \
    cl->name =                                                                                     \
        is_for_loaders ? (void *)(*(cl_icd_dispatch **)platforms[0])->name : dlsym(runtime, #name)
    TAKE(clGetDeviceIDs);
    TAKE(clGetDeviceInfo);
    TAKE(clCreateContext);
    TAKE(clCreateCommandQueue);
    TAKE(clCreateProgramWithSource);
    TAKE(clBuildProgram);
    TAKE(clCreateKernel);
    TAKE(clCreateImage);
    TAKE(clEnqueueMarkerWithWaitList);
    TAKE(clFinish);
    TAKE(clGetExtensionFunctionAddressForPlatform);
    return count < MAX_PLATFORMS ? count : MAX_PLATFORMS;
}

/* Those that lie in the runtime's own file, at their addresses in it. */
static void print_extensions(void *runtime, const cl_icd_dispatch *cl, cl_platform_id platform,
                             char **names)
{
    struct link_map *own = NULL;

    puts("[extensions]");
    if (!cl->clGetExtensionFunctionAddressForPlatform ||
        dlinfo(runtime, RTLD_DI_LINKMAP, &own) != 0)
        return;
    for (; *names; names++) {
        void *address = cl->clGetExtensionFunctionAddressForPlatform(platform, *names);
        struct link_map *file = NULL;
        Dl_info unused;

        if (!address)
            continue;
        bool is_own = dladdr1(address, &unused, (void **)&file, RTLD_DL_LINKMAP) && file == own;
        printf("%s=%zu\n", *names, is_own ? (uintptr_t)address - own->l_addr : 0);
    }
}

/* What probes need comes first, since the tool waits for it; what takes a compiler comes last. */
static bool print_layout(const char *path, char **extensions)
{
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_device_id devices[MAX_DEVICES];
    cl_uint count = 0;
    cl_icd_dispatch cl = {0};
    void *runtime = load(path);
    cl_uint platform_count = runtime ? list_platforms(runtime, platforms, &cl) : 0;

    if (platform_count)
        print_extensions(runtime, &cl, platforms[0], extensions);
    for (cl_uint i = 0; i < platform_count && !count; i++)
        cl.clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, MAX_DEVICES, devices, &count);
    count = count < MAX_DEVICES ? count : MAX_DEVICES;
    for (cl_uint i = 0; i < count; i++)
        print_pocl_driver(runtime, &cl, devices[i]);
    puts("[routes]");
    cl_context context = count ? cl.clCreateContext(NULL, 1, devices, NULL, NULL, NULL) : NULL;
    if (!context)
        return false;
    print_queue_routes(&cl, devices, count);
    print_device_routes(&cl, devices, count);
    print_image_routes(&cl, context);
    return print_kernel_routes(&cl, context, devices[0]) && puts("[end]") >= 0;
}

/* Runtimes write caches: give them a new folder inside the one that we were started in. */
static char *make_home(void)
{
    static const char *const variables[] = {"HOME", "TMPDIR", "XDG_CACHE_HOME", "POCL_CACHE_DIR"};
    char name[] = "kprof-bpf-XXXXXX";
    char *home = mkdtemp(name) ? realpath(name, NULL) : NULL;

    for (size_t i = 0; home && i < sizeof(variables) / sizeof(variables[0]); i++)
        setenv(variables[i], home, 1);
    return home;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

int main(int argc, char **argv)
{
    if (argc < 2 || getuid() == 0 || geteuid() == 0) {
        fputs("kprof-bpf runs this program itself, and never as root\n", stderr);
        return 2;
    }
    signal(SIGALRM, _exit);
    alarm(LIFETIME_S);
    setlinebuf(stdout);
    const char *home = make_home();
    setenv("POCL_MAX_PTHREAD_COUNT", "1", 1);
    bool has_worked = print_layout(argv[1], argv + 2);
    if (home)
        nftw(home, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    /* A runtime's own clean-up is slow, and of no use here. */
    _exit(!has_worked);
}
