/* CUDA, traced at the driver: nvcc links the runtime statically, and libraries bring their own. */
#pragma once

#include "gpu/api.h"

extern const struct gpu_api cuda_api;
