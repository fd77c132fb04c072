/* The OpenCL functions that are probed. */
#pragma once

#include "gpu/api.h"

/* A process's variables (see kp_fetch.variable): where its one runtime keeps these in an object. */
enum opencl_variable {
    VARIABLE_KERNEL_NAME = 1,
    VARIABLE_IMAGE_FORMAT,
};

/* What `decode` has to do for a row. */
enum opencl_variant {
    VARIANT_NONE,
    VARIANT_IMAGE_COMMAND,   /* EXTRA_1: its cl_image_format, if the variable is set */
    VARIANT_IMAGE,           /* EXTRA_1: its cl_image_format */
    VARIANT_DESCRIBED_IMAGE, /* and EXTRA_2 to EXTRA_4: type, array size, the buffer behind it */
    VARIANT_SVM_ALLOCATE,
    VARIANT_SVM_FREE,
    VARIANT_SVM_COPY,        /* EXTRA_1: destination; EXTRA_2: source */
    VARIANT_QUEUE,           /* VALUE: its properties */
    VARIANT_QUEUE_WITH_LIST, /* INDEX, VALUE: the list's first pair */
    VARIANT_PROFILING_INFO,
    VARIANT_KERNEL_INFO, /* INDEX: what was asked */
    VARIANT_ARGUMENT,    /* EXTRA_1: the pointer; EXTRA_2: four bytes behind it */
};

#define OPENCL_FUNCTION_COUNT 61

extern const struct gpu_function opencl_functions[];
