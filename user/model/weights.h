/* What each distinct stack cost. */
#pragma once

#include "model/waits.h"

struct weights {
    const struct catalog *catalog;
    enum stack_style style;
    struct keyed_table stacks;
    GHashTable *first_by_name; /* process name -> the first process id with it */
    struct weight_entry *latest;
    uint32_t last_process;
    uint32_t last_first_of_name;
    uint64_t lost;            /* events that came after the limit, and so have no stack */
    uint64_t shown_too_early; /* events that lost their addresses before those were looked up */
};

/* The part of a weighted_stack that events add to. There may be very many, so it is small. */
struct stack_weight {
    uint64_t calls;
    uint64_t self_ns;
    uint64_t device_ns;
    uint64_t bytes;
    uint64_t samples;
    uint64_t cpu_ns;
};

struct weights weights_new(const struct catalog *catalog, enum stack_style style);
void weights_clear(struct weights *weights);

uint32_t weights_first_of_name(struct weights *weights, uint32_t process);

/* Processes of one name share their stacks unless `is_by_process`. */
static inline struct stack_owner weights_owner(struct weights *weights, uint32_t process,
                                               bool is_by_process)
{
    return (struct stack_owner){is_by_process ? process : weights_first_of_name(weights, process),
                                0, is_by_process};
}

/* Packing an owner into registers stalls the processor, and every call comes through here. */
struct stack_weight *weights_of(struct weights *weights, const struct event *event,
                                const struct stack_owner *owner);

/*
 * 1 + the index of what weights_of gave since the last call, or 0. It is right only if it is called
 * after every one.
 */
uint32_t weights_take_latest(struct weights *weights);

/* Fills the report's stacks and its count of CPU samples. */
void weights_report(const struct weights *weights, struct report *report);
