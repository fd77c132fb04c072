/* What OpenCL's numbers stand for. */
#pragma once

#include <stdint.h>

/* "CL_INVALID_VALUE", or NULL. */
const char *opencl_error_name(int32_t status);

/* Bytes in a pixel of that cl_image_format; 0 for one that is not known. */
unsigned opencl_pixel_size(uint32_t channel_order, uint32_t channel_type);
