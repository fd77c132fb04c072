/* The table of operations: which row an event belongs to, and what it adds there. */
#pragma once

#include "model/coverage.h"
#include "model/device_ids.h"
#include "model/origins.h"
#include "model/samples.h"
#include "model/table.h"
#include "model/work.h"

#define SPLIT_ROWS_MAX 4096U

struct first_transfer {
    uint64_t enqueued_ns;
    uint64_t bytes;
    uint64_t duration_ns; /* 0 while there is none */
};

/* A row while it is being added up. */
struct tally {
    struct key key;
    struct row row; /* but for its counts */
    struct call_counts counts;
    struct work_sum asked;                /* by all of its calls */
    struct work_sum timed;                /* the part of it whose time is known */
    struct first_transfer first_transfer; /* of those in `timed` */
    uint64_t slow_on_device;
    bool has_device_sums; /* which say neither which came first nor how long they were queued */
    uint64_t bound_bytes;
    struct coverage bounds;
    const char *device; /* where its commands ran; "" if on several */
    uint64_t first_ns;
    uint64_t last_ns;
    struct latest_calls samples;
    GQueue held; /* struct event: see rows_hold_call */
};

struct rows {
    const struct catalog *catalog;
    const struct model_options *options;
    struct keyed_table tallies;
    struct device_ids device_ids;
    struct origins *origins;
    GArray *held_counters; /* struct event; see row_counters_add */
    uint64_t unheld_counters;
    uint64_t merged_counters;
    uint32_t sample_budget;
};

struct rows rows_new(const struct catalog *catalog, const struct model_options *options);
void rows_clear(struct rows *rows);

/* The row of any event that has an operation. */
struct tally *rows_tally(struct rows *rows, const struct event *event);
/* The same row on the queue's device; `tally` if that is unknown, or without --by device. */
struct tally *rows_tally_on_device(struct rows *rows, struct tally *tally, uint32_t queue);

/* For a reset: blocks from before it will still be freed. */
void rows_inherit_live_heap(struct rows *rows, const struct rows *old);

/* Takes an EVENT_CALL, EVENT_TOTAL or EVENT_SUMS. Returns what call_counts_add does. */
uint64_t rows_add_calls(const struct rows *rows, struct tally *tally, const struct event *event);
void rows_add_sample(struct rows *rows, struct tally *tally, const struct single_call *call);
void rows_add_device_time(struct rows *rows, struct tally *tally,
                          const struct device_event *device);
void rows_add_device_total(struct rows *rows, struct tally *tally,
                           const struct device_total_event *total);
void rows_add_device_sums(struct rows *rows, struct tally *tally, const struct sums_event *sums);

/*
 * A call may not know the device that its command will run on. So with --by device it waits in the
 * row that it seems to belong to, and counts there in a report, until it is taken out for good.
 */
GList *rows_hold_call(struct tally *tally, const struct event *call);
struct event rows_take_call(struct tally *tally, GList *held);

extern const struct limit held_counters_limit;

/* A span's counters come before its end. Where it decides their row, they wait for it. */
void row_counters_add(struct rows *rows, const struct event *counter);
/* Gives those held for the call to its tally; with no call, gives all to rows without tags. */
void row_counters_release(struct rows *rows, const struct event *call, struct tally *tally);

/* Fills report.rows with one row for each tally, in the same order and with no title yet. */
void rows_report(const struct rows *rows, struct report *report, bool with_samples);

static inline bool is_command(const struct operation *operation)
{
    return operation->kind == KIND_KERNEL || operation->kind == KIND_TRANSFER;
}
