#include "gpu/api.h"
#include "gpu/opencl/opencl.h"

const struct gpu_api *const gpu_apis[] = {
    &opencl_api,
    NULL,
};
