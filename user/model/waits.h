/* Adds up the threads' periods: each thread's split, and the waits by stack and reason. */
#pragma once

#include "model/report.h"
#include "model/table.h"

struct waits {
    const struct catalog *catalog;
    struct keyed_table places;
    struct keyed_table threads;
    /* Where the last period's wait and preemptions were added: 1 + an index of `places`, or 0. */
    uint32_t latest_wait;
    uint32_t latest_preemption;
};

struct waits waits_new(const struct catalog *catalog);
void waits_clear(struct waits *waits);

/* Whose waits are added together. */
struct stack_owner {
    uint32_t process;
    uint32_t tid;
    bool is_by_process;
};

void waits_add(struct waits *waits, const struct event *event, struct stack_owner owner);

void wait_add(struct wait *sum, const struct wait *wait);
int largest_wait_first(const void *left, const void *right);

/* The struct wait, largest first. None is idle. */
GArray *waits_list(const struct waits *waits);

/* Fills the report's threads and waits, without the threads' names. Its times must be set. */
void waits_report(const struct waits *waits, struct report *report);
/* Adds them to the report's stacks. */
void waits_report_stacks(const struct waits *waits, struct report *report);
