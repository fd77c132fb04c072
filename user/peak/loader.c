#include "peak/loader.h"

#include <dlfcn.h>

#define MAX_PLATFORMS 64
#define MAX_DEVICES 256
#define MAX_TEXT 1024

bool loader_open(struct loader *cl, GError **error)
{
    static const struct {
        const char *name;
        size_t offset;
    } functions[] = {
#define ROW(function) {#function, offsetof(struct loader, function)},
        LOADER_FUNCTIONS(ROW)
#undef ROW
    };
    void *library = dlopen("libOpenCL.so.1", RTLD_NOW);

    if (!library)
        return fail(error, "%s; install an OpenCL ICD loader (Debian: ocl-icd-libopencl1)",
                    dlerror());
    for (size_t i = 0; i < G_N_ELEMENTS(functions); i++) {
        void *function = dlsym(library, functions[i].name);

        if (!function)
            return fail(error, "%s; install a loader for OpenCL 1.2 or later", dlerror());
        G_STRUCT_MEMBER(void *, cl, functions[i].offset) = function;
    }
    return true;
}

GArray *loader_devices(const struct loader *cl, GError **error)
{
    g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(cl_device_id));
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint platform_count = 0;

    if (cl->clGetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count) != CL_SUCCESS)
        platform_count = 0;
    for (cl_uint i = 0; i < MIN(platform_count, MAX_PLATFORMS); i++) {
        cl_device_id devices[MAX_DEVICES];
        cl_uint count = 0;

        if (cl->clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, MAX_DEVICES, devices, &count) ==
            CL_SUCCESS)
            g_array_append_vals(all, devices, MIN(count, MAX_DEVICES));
    }
    if (all->len == 0) {
        fail(error, "found no OpenCL device; install your GPU's OpenCL driver, or "
                    "pocl-opencl-icd for the CPU, and check that you may open the device");
        return NULL;
    }
    return g_steal_pointer(&all);
}

char *loader_device_text(const struct loader *cl, cl_device_id device, cl_device_info what)
{
    char text[MAX_TEXT] = "";

    cl->clGetDeviceInfo(device, what, sizeof(text) - 1, text, NULL);
    return g_strdup(text);
}
