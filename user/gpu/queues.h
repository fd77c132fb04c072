/* A process's command queues or streams. */
#pragma once

#include "gpu/state.h"

/* `device` is a label, or 0 to ask the API. The result is valid until the next call. */
struct gpu_queue *queues_get(struct gpu_process *process, uint64_t handle, uint32_t device);

/* NULL if nothing was seen queued on it. */
struct gpu_queue *queues_find(struct gpu_process *process, uint64_t handle);

/* The handle now stands for a new queue. */
void queues_renew(struct gpu_process *process, uint64_t handle);

void queues_all_waited(struct gpu_process *process, uint64_t context, uint64_t began_ns,
                       uint64_t ended_ns);
