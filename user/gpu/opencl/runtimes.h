/* The OpenCL runtimes that targets have loaded, and which of them a handle belongs to. */
#pragma once

#include "gpu/api.h"
#include "gpu/opencl/layout.h"

struct runtimes;

struct runtimes *runtimes_new(const struct trace_request *request,
                              const struct provider_host *host);
void runtimes_free(struct runtimes *runtimes);

/* Learns the layout of a runtime that may already hold objects, and lets BPF use what is known. */
void runtimes_mapped(struct runtimes *runtimes, const struct target *target, struct object *object,
                     bool was_running);

/* Never NULL: a layout that could not be had has no routes, and says why. */
const struct layout *runtimes_layout_of(struct runtimes *runtimes, const struct target *target,
                                        uint64_t handle);

/* The hooks that time commands inside PoCL's CPU drivers, as for gpu_api.find_hidden. */
const struct gpu_function *runtimes_find_hook(struct runtimes *runtimes, struct object *object,
                                              size_t index, struct symbol *symbol);

bool is_opencl_runtime(struct object *object);
