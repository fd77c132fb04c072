/* One of the recordings that are compared: its report, and each row's calls in order. */
#pragma once

#include "diff/series.h"
#include "model/model.h"

enum timing {
    TIMING_HOST,
    TIMING_DEVICE,
    TIMING_COUNT,
};

struct diff_run {
    const char *path;
    bool is_cut_off;
    bool has_cpu_clock;         /* see replay_has_cpu_clock */
    uint64_t intervals;         /* of --only-slow, so far */
    uint64_t longest_period_ns; /* of its samples */

    /* The rest is run.c's. */
    struct catalog *catalog;
    struct model *model;
    struct report *report;
    GArray *plain_ids; /* by operation id: that of the operation without its object, once known */
    GArray *series;    /* TIMING_COUNT for each row number */
    uint32_t target;   /* the first process, until a stop */
    uint64_t exit_ns;  /* its end, or UINT64_MAX */
    bool has_gap;
    bool has_probes;
    double cpu_ns;
};

/*
 * All runs share one catalog. Operations that differ only in their object become one, since a new
 * build often has a new file name; a row's `operation_id` then finds its match.
 */
struct diff_run *diff_run_new(const char *path, struct catalog *catalog,
                              const struct model_options *options);
void diff_run_free(struct diff_run *run);
typedef struct diff_run DiffRun;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DiffRun, diff_run_free)

struct sink diff_run_sink(struct diff_run *run);

/* The rest are for after the last event. The run owns what they return. */
struct report *diff_run_report(struct diff_run *run);
const struct series *diff_run_series(struct diff_run *run, const struct row *row,
                                     enum timing timing);
/* Of its processes, without the probes'. NAN if that was not recorded. */
double diff_run_cpu_ns(const struct diff_run *run);
/*
 * Whether it covers its program to the end, with nothing left out. If not, it is an excerpt, whose
 * sums depend on how long somebody chose to record.
 */
bool diff_run_is_whole(const struct diff_run *run);
