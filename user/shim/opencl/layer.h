/*
 * An OpenCL layer that reports each launch's and transfer's device timestamps (kprof/shim.h).
 * It has no thread and sets no callback, and it never calls the runtime while it holds a lock,
 * since the runtime may call the program, and the program us.
 */
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl_layer.h>
#include <stdbool.h>
#include <stdint.h>

/* The next layer, or the loader. Set once, before any call. */
extern cl_icd_dispatch next;

/* Each puts its functions into the layer's table. */
void commands_install(cl_icd_dispatch *table);
void queues_install(cl_icd_dispatch *table);

/* The name of the queue's device, which lasts for ever; or NULL. */
const char *queue_device_name(cl_command_queue queue);

/* The usual end of a clGet...Info function. */
cl_int answer_query(const void *answer, size_t answer_size, size_t size, void *value,
                    size_t *size_out);
