/* Everything that is measured, and that a reset therefore forgets. */
#pragma once

#include "model/commands.h"
#include "model/devices.h"
#include "model/history.h"
#include "model/main_thread.h"
#include "model/model.h"
#include "model/run_clock.h"
#include "model/slow_calls.h"
#include "model/waits.h"
#include "model/warmup.h"
#include "model/weights.h"

/* On the run clock's axis. */
struct probed_span {
    uint64_t from_ns;
    uint64_t to_ns; /* 0 while it is empty */
};

/* What holds for an operation across its rows. */
struct operation_state {
    uint64_t calls;       /* also those that --warmup and --iterations left out */
    struct warmup warmup; /* starts again with each merged run */
    uint32_t work_flags;  /* what its calls said of their work */
    bool has_sampled_stacks;
    bool has_estimated_splits;
    bool has_probe_cost;
    struct probed_span probed; /* it holds all of its calls */
    struct probe_cost_event probe_cost;
    struct split_bands *splits; /* NULL until a call has one */
};

/* What the EVENT_INTERVAL have said, taken together. It outlasts a reset. */
struct only_slow_facts {
    bool is_on;
    uint64_t slow_ns;     /* the highest */
    unsigned lost_splits; /* enum split */
};

struct measurements {
    const struct catalog *catalog;
    const struct model_options *options;
    const struct run_clock *clock;

    GArray *operations; /* struct operation_state by id */
    struct rows rows;
    uint32_t latest_row; /* see model_latest_row */
    struct keyed_table tree;
    struct weights weights;
    struct waits waits;
    struct main_threads main_threads;
    struct activity *activity;
    struct commands commands;
    struct devices devices;
    struct history history;
    struct keyed_table caches;
    GArray *counters; /* those outside any span */
    struct slowest_calls slowest;
    struct explanation *explanation; /* of the next call, if the recording holds one */
    struct latest_calls recent;
    struct loss_event lost;
    uint64_t lost_executions;
    struct only_slow_facts only_slow;
    bool has_periods;
    bool has_command_totals;
    struct overhead_event overhead;
};

struct measurements *measurements_new(const struct catalog *catalog,
                                      const struct model_options *options,
                                      const struct run_clock *clock);
void measurements_free(struct measurements *measurements);

/* Returns what model_add does. */
bool measurements_add(struct measurements *measurements, const struct event *event);

/* From the start if the operation was called before its probes went; else from its first call. */
struct probed_span measurements_probed(const struct measurements *measurements, uint32_t operation);

struct progress measurements_progress(const struct measurements *measurements);

/* The report's times must be set. Leaves its rows in no order and without titles. */
void measurements_report(const struct measurements *measurements, GHashTable *peaks,
                         enum report_scope scope, struct report *report);
