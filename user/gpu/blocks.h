/* Device memory: the blocks allocated while tracing, until their last release. */
#pragma once

#include "gpu/state.h"

/* `call` is the event of the API call, which gives the time and the operation to charge. */
void blocks_allocated(struct gpu_process *process, const struct event *call, uint64_t handle,
                      uint64_t bytes);
void blocks_retained(struct gpu_process *process, uint64_t handle);
void blocks_released(struct gpu_process *process, const struct event *call, uint64_t handle);

/* Some block may never be seen to go. */
void blocks_lost_track(struct gpu_process *process);

/* Allocations of which only a total is known. */
void blocks_missed(struct gpu_process *process, const struct event *total, uint64_t bytes);
