/* Device and heap memory over all traced processes. */
#pragma once

#include "model/report.h"

struct memory {
    struct memory_use use[MEMORY_HEAP + 1];
    GHashTable *live; /* process id -> uint64_t[] by space */
    uint32_t exited;
};

struct memory memory_new(void);
void memory_clear(struct memory *memory);

void memory_use_add(struct memory_use *use, const struct memory_event *event);

/* Takes EVENT_MEMORY, EVENT_PROCESS_EXIT and EVENT_RESET. */
void memory_accept(struct memory *memory, const struct event *event);
