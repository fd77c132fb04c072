/* Finds the function by which a PoCL CPU driver takes each command, which it does not export. */
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl_icd.h>

/* Prints a [DRIVER] group for the device, or nothing if the runtime is not PoCL. */
void print_pocl_driver(void *runtime, const cl_icd_dispatch *cl, cl_device_id device);
