/* The GPU side as a whole: bandwidth by direction, how busy each device was, and how it is used. */
#pragma once

#include "model/device_time.h"
#include "model/rows.h"

#define WATCHED_THREADS 256U

struct devices {
    const struct catalog *catalog;
    struct device_ids ids;
    struct keyed_table devices;
    struct coverage bounds[DIRECTION_COUNT];
    struct call_log calls;
    struct untraced_times untraced;
    struct gap_evidence evidence;
    struct gap_watch watch; /* for each device that comes */
    uint32_t unaged_events;
    uint64_t aged_ns;
    struct gpu_patterns patterns;
    GHashTable *builders; /* process ids */
    GArray *by_operation; /* how many commands were queued, and how many have a time */
    struct {
        uint32_t tid;
        uint32_t launches; /* since its last wait */
    } threads[WATCHED_THREADS];
};

void devices_init(struct devices *devices, const struct catalog *catalog,
                  const struct run_clock *clock);
void devices_clear(struct devices *devices);

/* Before the clock is that of the next run. */
void devices_end_run(struct devices *devices);

/* After a period or a sample has gone into `activity`, which must last until the run ends. */
void devices_note_activity(struct devices *devices, const struct activity *activity,
                           const struct event *event);

/* Takes the calls of functions and markers too. */
void devices_add_call(struct devices *devices, const struct operation *operation,
                      const struct event *event);
void devices_add_total(struct devices *devices, uint32_t operation,
                       const struct total_event *calls);

/* `call` is the operation that queued it. `start_ns` counts from the start of tracing. */
void devices_add_execution(struct devices *devices, uint32_t call, const struct event *event,
                           uint64_t start_ns);
void devices_add_device_total(struct devices *devices, uint32_t operation, uint32_t queue,
                              uint64_t count);
void devices_add_bound(struct devices *devices, struct tally *tally,
                       const struct bound_event *bound, uint64_t start_ns);

/* The index among the report's devices of that of a queue which has had a command. */
uint32_t devices_index_of(struct devices *devices, uint32_t queue);

/* After rows_report and waits_report. `peaks` maps a device's name to its struct peak_event. */
void devices_report(const struct devices *devices, const struct rows *rows, GHashTable *peaks,
                    struct report *report);
