#include "gpu/api.h"
#include "gpu/cuda/cuda_api.h"
#include "gpu/opencl/opencl.h"

const struct gpu_api *const gpu_apis[] = {
    &opencl_api,
    &cuda_api,
    NULL,
};
