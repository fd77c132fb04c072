#pragma once

#include <stdint.h>

/* The name of a CUresult that the traced functions return, or NULL. */
const char *cuda_error_name(int32_t status);
