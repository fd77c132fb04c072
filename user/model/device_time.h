/*
 * Goes through one device's executions in the order of their starts, to find its idle gaps and its
 * steady state. They arrive late and out of order, so each waits a while before it is settled.
 * Times are on the run clock's axis.
 */
#pragma once

#include "model/idle_gaps.h"
#include "model/run_clock.h"

/* The times in which nothing was traced: pauses, and those between and after runs. */
struct untraced_times {
    GArray *spans;
    uint64_t ended_ns; /* the sum of those that have ended */
    uint64_t latest_end_of_tracing_ns;
};

struct untraced_times untraced_times_new(void);
void untraced_times_clear(struct untraced_times *times);
void untraced_times_set(struct untraced_times *times, bool is_tracing, uint64_t now_ns);

/* All that settling a gap looks at. */
struct gap_evidence {
    struct host_history host;
    const struct untraced_times *untraced;
    const struct run_clock *clock;
};

struct execution {
    uint64_t start_ns;
    uint64_t end_ns;
    struct feeding_call feeder;
};

struct device_time;

struct device_time *device_time_new(const struct catalog *catalog, struct gap_watch watch);
void device_time_free(struct device_time *time);

void device_time_add(struct device_time *time, const struct execution *execution,
                     const struct gap_evidence *evidence);
/* Settles what had come by the previous call, before the host's history forgets it. */
void device_time_age(struct device_time *time, const struct gap_evidence *evidence);
/* Settles everything, before the clock and the history become those of another run. */
void device_time_end_run(struct device_time *time, const struct gap_evidence *evidence);

/*
 * Takes the use's busy_ns and whole.kernels_ns, and cuts them down to the traced time. Unless it
 * has a `gap`, it also gets its idle causes and its steady state. The report must have its threads.
 */
void device_time_report(const struct device_time *time, const struct gap_evidence *evidence,
                        struct device_use *use, struct report *report);
