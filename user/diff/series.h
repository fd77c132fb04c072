/*
 * An operation's durations in the order of its calls, in bounded memory. Calls that follow one
 * another are not independent, so noise is judged on stretches of a run and not on single calls.
 */
#pragma once

#include "model/stats.h"

#include <stdbool.h>

#define SERIES_PARTS 10

struct stretch {
    struct stats times;
    double bytes;
    double bytes_ns; /* the time of the calls whose bytes are known */
};

void stretch_merge(struct stretch *into, const struct stretch *from);

/* All zeros is an empty one. */
struct series {
    GArray *stretches; /* of equal length, but for the last */
    uint64_t stretch_length;
    uint64_t count;    /* of calls, or of intervals */
    uint64_t interval; /* the latest */
};

/*
 * `bytes` is NAN if unknown. With --only-slow the order within an interval is not known, so all
 * that have the same `interval` stay together, as one call would. It is 0 otherwise.
 */
void series_add(struct series *series, uint64_t interval, uint64_t ns, double bytes);
void series_add_sums(struct series *series, uint64_t interval, const struct sums_event *sums,
                     double bytes);
void series_clear(struct series *series);

/* One of SERIES_PARTS consecutive parts of about equal length. Its `times` need stats_clear. */
struct stretch series_part(const struct series *series, unsigned part);

/* The lowest median of any stretch but the first. NAN if the calls are too few to tell it from a
 * lucky call. */
double series_best_ns(const struct series *series);
