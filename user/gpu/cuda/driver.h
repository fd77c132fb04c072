/* The callbacks of the CUDA table (see struct gpu_api), and what they keep for each process. */
#pragma once

#include "gpu/api.h"

bool cuda_is_driver(struct object *object);
void *cuda_open(const struct trace_request *request, const struct provider_host *host);
void cuda_close(void *self);
void cuda_forget(void *self, const struct target *target);
void cuda_decode(void *self, struct gpu_call *call);
char *cuda_kernel_name(void *self, const struct target *target, uint64_t kernel, const char **why);
char *cuda_queue_name(void *self, const struct target *target, uint64_t queue);
