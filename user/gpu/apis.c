#include "gpu/api.h"

const struct gpu_api *const gpu_apis[] = {
    NULL,
};
