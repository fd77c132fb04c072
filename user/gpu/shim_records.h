/* The tool's end of kprof/shim.h. */
#pragma once

#include "gpu/state.h"

/* Fills in the hook for one of a shim's probes; SHIM_NONE if it is not one that we know. */
enum shim_probe shim_plan_hook(const struct gpu_api *api, const struct usdt *usdt,
                               struct hook *hook);

uint32_t shim_range_operation(struct gpu_process *process, uint64_t key);
void shim_hit(struct gpu_process *process, enum shim_probe probe, const struct hit *hit);
