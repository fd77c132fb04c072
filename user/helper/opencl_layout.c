/*
 * kprof-opencl-layout RUNTIME: loads an OpenCL runtime, makes objects whose names and properties
 * it knows, and prints where those lie behind the handles. The tool runs it without privileges, in
 * the target's file system (gpu/opencl/sandbox.h), so it needs no library but libc.
 */
#include "helper/pocl.h"
#include "helper/search.h"

#include <dlfcn.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAPPED_FILE "/proc/self/fd/3"
#define MAX_PLATFORMS 8
#define MAX_DEVICES 8

/* By its path where that is still the mapped file, since a runtime finds its parts from there. */
static void *load(const char *path)
{
    struct stat mapped;
    struct stat named;
    bool is_replaced = stat(MAPPED_FILE, &mapped) == 0 &&
                       (stat(path, &named) != 0 || named.st_ino != mapped.st_ino);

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
    return count < MAX_PLATFORMS ? count : MAX_PLATFORMS;
}

/* Uneven gaps between objects keep a neighbour on the heap from passing for a member. */
static void leave_gap(int sample)
{
    for (size_t size = 16; size <= 4096; size += 16 * (sample + 1)) {
        void *volatile kept = malloc(size);

        (void)kept;
    }
}

static void print_kernel_route(const cl_icd_dispatch *cl, cl_context context, cl_device_id device)
{
    static const char *const names[SAMPLE_COUNT] = {"kp_a", "kp_a_name_too_long_to_be_kept_inline",
                                                    "kp_third", "kp_the_fourth_of_them"};
    char source[512] = "";
    const char *text = source;
    struct sample samples[SAMPLE_COUNT];

    /* Arguments that differ in number move whatever is allocated after them. */
    for (int i = 0; i < SAMPLE_COUNT; i++)
        snprintf(source + strlen(source), sizeof(source) - strlen(source),
                 "__kernel void %s(__global int *p%s) { *p = 1; }\n", names[i],
                 i % 2 ? ", int a, int b, int c" : "");
    cl_program program = cl->clCreateProgramWithSource(context, 1, &text, NULL, NULL);
    if (!program || cl->clBuildProgram(program, 1, &device, "", NULL, NULL) != CL_SUCCESS)
        return;
    for (int i = 0; i < SAMPLE_COUNT; i++) {
        samples[i] = (struct sample){cl->clCreateKernel(program, names[i], NULL), names[i], 0};
        leave_gap(i);
    }
    print_route("kernel_name", samples);
}

static void print_queue_routes(const cl_icd_dispatch *cl, cl_context context, cl_device_id device)
{
    static const uint32_t wishes[SAMPLE_COUNT] = {CL_QUEUE_PROFILING_ENABLE, 0,
                                                  CL_QUEUE_PROFILING_ENABLE |
                                                      CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE,
                                                  CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE};
    cl_command_queue_properties supported = 0;
    struct sample samples[SAMPLE_COUNT];
    char name[256] = "";

    cl->clGetDeviceInfo(device, CL_DEVICE_QUEUE_PROPERTIES, sizeof(supported), &supported, NULL);
    cl->clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof(name) - 1, name, NULL);
    for (int i = 0; i < SAMPLE_COUNT; i++) {
        uint32_t properties = wishes[i] & supported;

        samples[i] = (struct sample){cl->clCreateCommandQueue(context, device, properties, NULL),
                                     NULL, properties};
        leave_gap(i);
    }
    if (supported & CL_QUEUE_PROFILING_ENABLE)
        print_route("queue_properties", samples);
    for (int i = 0; i < SAMPLE_COUNT; i++)
        samples[i].text = name;
    if (*name)
        print_route("device_name", samples);
}

static void print_image_routes(const cl_icd_dispatch *cl, cl_context context)
{
    static const cl_image_format formats[SAMPLE_COUNT] = {{CL_RGBA, CL_FLOAT},
                                                          {CL_BGRA, CL_UNORM_INT8},
                                                          {CL_RGBA, CL_UNSIGNED_INT16},
                                                          {CL_RGBA, CL_UNORM_INT8}};
    const cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, .image_width = 4, .image_height = 4};
    struct sample orders[SAMPLE_COUNT];
    struct sample types[SAMPLE_COUNT];

    for (int i = 0; i < SAMPLE_COUNT && cl->clCreateImage; i++) {
        cl_mem image =
            cl->clCreateImage(context, CL_MEM_READ_ONLY, &formats[i], &shape, NULL, NULL);

        orders[i] = (struct sample){image, NULL, formats[i].image_channel_order};
        types[i] = (struct sample){image, NULL, formats[i].image_channel_data_type};
        leave_gap(i);
    }
    if (cl->clCreateImage) {
        print_route("image_order", orders);
        print_route("image_type", types);
    }
}

static bool print_layout(const char *path)
{
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_device_id devices[MAX_DEVICES];
    cl_uint device_count = 0;
    cl_icd_dispatch cl = {0};
    void *runtime = load(path);
    cl_uint platform_count = runtime ? list_platforms(runtime, platforms, &cl) : 0;

    for (cl_uint i = 0; i < platform_count && !device_count; i++)
        cl.clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, MAX_DEVICES, devices, &device_count);
    for (cl_uint i = 0; i < device_count && i < MAX_DEVICES; i++)
        print_pocl_driver(runtime, &cl, devices[i]);
    cl_context context =
        device_count ? cl.clCreateContext(NULL, 1, devices, NULL, NULL, NULL) : NULL;
    if (!context)
        return false;
    puts("[routes]");
    print_queue_routes(&cl, context, devices[0]);
    print_image_routes(&cl, context);
    print_kernel_route(&cl, context, devices[0]);
    return fflush(stdout) == 0;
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
    if (argc != 2 || getuid() == 0 || geteuid() == 0) {
        fputs("kprof-bpf runs this program itself, and never as root\n", stderr);
        return 2;
    }
    const char *home = make_home();
    setenv("POCL_MAX_PTHREAD_COUNT", "1", 1);
    bool has_worked = print_layout(argv[1]);
    if (home)
        nftw(home, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    /* A runtime's own clean-up is slow, and of no use here. */
    _exit(!has_worked);
}
