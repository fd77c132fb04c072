/*
 * What one run has to compare: operations, sampled functions and waits. Each is under a key that
 * holds in other runs too, so it has no id of a process or thread, no address and no line.
 */
#pragma once

#include "diff/run.h"

enum subject {
    SUBJECT_OPERATION,
    SUBJECT_CPU,
    SUBJECT_WAIT,
    SUBJECT_COUNT,
};

struct item {
    enum subject subject;
    char *key;
    char *title;
    bool is_sum;    /* of all samples, or all waits */
    bool is_idle;   /* a wait of threads without work */
    uint64_t count; /* of calls, samples or waits */
    /* Samples and waits have only the host's total_ns. */
    struct stats times[TIMING_COUNT];

    /* The rest is for operations. */
    GPtrArray *rows; /* several if --by split off processes or threads of one name */
    double gbps;
    uint64_t self_ns;
    double runnable_ns; /* of its host time; NAN unless every call has it */
    bool is_partial;
    bool had_late_probes;
    bool is_mostly_probes; /* its host time */
};

/* Of struct item. They borrow from the run. */
GPtrArray *items_of(struct diff_run *run);

/* Adds an item for all waits but those with these keys. */
void items_add_sum_of_waits(GPtrArray *items, GHashTable *left_out);

/* Whether the run could have had such items, so that their absence means none. */
bool subject_is_measured(enum subject subject, const struct report *report);

/* As series_part, over all of an operation's rows. */
struct stretch item_part(const struct item *item, struct diff_run *run, enum timing timing,
                         unsigned part);
/* As series_best_ns. */
double item_best_ns(const struct item *item, struct diff_run *run, enum timing timing);
