/* Adds up the probe time in each operation's self time, and sends it in batches. */
#pragma once

#include "event/event.h"

#define PROBE_TIME_SLOTS 1024

struct probe_time {
    struct probe_time_slot {
        uint32_t process;
        uint32_t operation;
        struct probe_cost_event cost;
    } slots[PROBE_TIME_SLOTS];
};

void probe_time_add(struct probe_time *time, const struct sink *sink, uint32_t process,
                    uint32_t operation, struct probe_cost_event cost);
void probe_time_flush(struct probe_time *time, const struct sink *sink);
