/* How one figure of one row changed between the sides, and whether that is real. */
#pragma once

#include "diff/items.h"

enum {
    SIDE_OLD,
    SIDE_NEW,
};

enum metric {
    METRIC_MEDIAN,
    METRIC_BEST, /* the median call of the fastest stretch of any run; only with several a side */
    METRIC_P99,
    METRIC_BANDWIDTH,
    METRIC_TOTAL,
    METRIC_MEAN,
    METRIC_CALLS,
    METRIC_CPU,
    METRIC_WAIT,
    METRIC_COUNT,
};

#define METRIC_BIT(metric) (1U << (metric))

struct metric_facts {
    const char *name;  /* for --fail-on */
    const char *words; /* in a sentence */
    const char *field; /* in JSON */
    enum subject subject;
    bool is_sum; /* it grows with the length of a run */
};

extern const struct metric_facts metric_facts[METRIC_COUNT];

/* A row's verdict is the last in this order that any of its figures has. */
enum verdict {
    VERDICT_NONE, /* not measured on both sides */
    VERDICT_NOISE,
    VERDICT_TINY,
    VERDICT_UNCLEAR,
    VERDICT_FASTER,
    VERDICT_SLOWER,
};

struct change {
    double values[2]; /* by side: the median of its runs, or their best; NAN if not measured */
    double percent;
    double spread_percent; /* of the side whose runs differ more; NAN with single runs */
    enum verdict verdict;
    double sure_share; /* of a real change: the rest may be time without a CPU */
    const char *doubt; /* why a part of what the figure is about was not measured; or NULL */
    bool fails;        /* it is worse than the gate allows */
};

/* One thing in all the runs. */
struct matched {
    enum subject subject;
    enum timing timing;
    GPtrArray *const *runs; /* by side: struct diff_run */
    GPtrArray *items[2];    /* by side and run: struct item, or NULL where the run lacks it */
};

struct thresholds {
    double noise_percent; /* no smaller change of a time is real */
    double tiny_ns;
    double stalls_ns[2]; /* by side; see stalls_at_most_ns */
};

/*
 * With one run a side: the time that the side's operations lost, less the CPU time that its
 * processes gained. Infinite if that is not known. `all` has every struct matched.
 */
double stalls_at_most_ns(const GPtrArray *all, GPtrArray *const runs[2], int side, bool is_whole);

struct change change_of(const struct matched *matched, enum metric metric,
                        struct thresholds thresholds);

/* In percent, and infinite for what grew from nothing; negative if it got better. */
double change_worse_by(const struct change *change, enum metric metric);

/* The time that the row as a whole is ranked by. */
enum metric total_metric(enum subject subject);
