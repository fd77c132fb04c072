/*
 * The model turns events into statistics, and gives those as a report at any moment. Its memory
 * stays bounded however long events keep coming. It reads nothing but events and the catalog, so it
 * serves a live run and a replay alike, and is tested without root.
 */
#pragma once

#include "base/clock.h"
#include "model/report.h"

#define MODEL_DEFAULTS                                                                             \
    ((struct model_options){.slow_ns = 100 * NS_PER_MS, .bottleneck_ns = 50 * NS_PER_MS})

struct model;

struct model *model_new(const struct catalog *catalog, const struct model_options *options);
void model_free(struct model *model);
typedef struct model Model;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Model, model_free)

/*
 * Several EVENT_START ... EVENT_STOP runs may follow one another, earliest start first, each on a
 * clock of its own. The report's duration is then the wall-clock time that any of them covers.
 */
struct sink model_sink(struct model *model);
/* What that sink does. False for calls or executions that a reset, --warmup or --iterations omit.
 */
bool model_add(struct model *model, const struct event *event);
/* The `number` of the row that took the last single call or execution, or EVENT_SUMS. */
uint32_t model_latest_row(const struct model *model);

struct timeline;

/* Before the first event, and before model_sink. Only events that come by that sink are kept. */
void model_keep_timeline(struct model *model);
/* After the last report, which it belongs with. The model owns it. NULL if none was kept. */
const struct timeline *model_end_timeline(struct model *model);

enum report_scope {
    REPORT_WHOLE,
    REPORT_TABLE, /* quicker: no tree, stacks, samples, hot functions or findings */
};

/* At any time. `now_ns`, on the events' clock, matters only until EVENT_STOP. */
struct report *model_report(const struct model *model, uint64_t now_ns, enum report_scope scope);

struct progress {
    uint64_t calls;
    uint64_t operations;
    uint64_t lost;
    double iterations_done; /* 0 to 1 with --iterations, where 1 ends the run; else negative */
};

struct progress model_progress(const struct model *model);
