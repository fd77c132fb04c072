#pragma once

#include "gpu/api.h"

extern const struct gpu_api opencl_api;
