/* Labels for work sizes and transfer sizes, worded once each. */
#pragma once

#include "gpu/state.h"

GHashTable *shapes_new(void);

/* "1024x1024/16x16": the global size as the API states it, then any local size. */
uint32_t shape_of_launch(struct gpu_session *session, const struct gpu_call *call);
uint32_t shape_of_transfer(struct gpu_session *session, uint64_t bytes);

/* The launch's work items; 0 if unknown. */
uint64_t launch_items(const struct gpu_call *call);
