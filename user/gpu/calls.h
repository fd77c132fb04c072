/* Records of an API's functions become events. */
#pragma once

#include "gpu/state.h"

uint32_t calls_operation(struct gpu_process *process, struct gpu_hook *hook, uint64_t key);
void calls_hit(struct gpu_process *process, struct gpu_hook *hook, struct hit *hit);
void calls_total(struct gpu_process *process, struct gpu_hook *hook, struct hit_total *total);
