#include "decode/probe_time.h"

#include "base/clock.h"

static void flush_slot(struct probe_time_slot *slot, const struct sink *sink)
{
    if (!slot->operation)
        return;
    sink_send(sink, &(struct event){.type = EVENT_PROBE_COST,
                                    .process = slot->process,
                                    .operation = slot->operation,
                                    .time_ns = monotonic_ns(),
                                    .probe_cost = slot->cost});
    *slot = (struct probe_time_slot){0};
}

void probe_time_add(struct probe_time *time, const struct sink *sink, uint32_t process,
                    uint32_t operation, struct probe_cost_event cost)
{
    if (!operation)
        return;
    struct probe_time_slot *slot = &time->slots[(process * 61 + operation) % PROBE_TIME_SLOTS];

    if (slot->process != process || slot->operation != operation)
        flush_slot(slot, sink);
    slot->process = process;
    slot->operation = operation;
    slot->cost.own_ns += cost.own_ns;
    slot->cost.children_ns += cost.children_ns;
}

void probe_time_flush(struct probe_time *time, const struct sink *sink)
{
    for (size_t i = 0; i < PROBE_TIME_SLOTS; i++)
        flush_slot(&time->slots[i], sink);
}
