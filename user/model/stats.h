/* Statistics of durations, in bounded memory. All zeros is an empty one. */
#pragma once

#include "event/event.h"
#include "model/histogram.h"

struct stats {
    uint64_t count; /* these four are exact */
    uint64_t total_ns;
    uint64_t min_ns;
    uint64_t max_ns;

    /* Of the durations that were seen one by one: histogram.count of them. */
    struct histogram histogram;
    uint64_t seen_ns;
    unsigned __int128 seen_squares;
};

void stats_add(struct stats *stats, uint64_t ns);
/* Durations of which only sums are known. They have no part in percentiles or the deviation. */
void stats_add_sums(struct stats *stats, uint64_t count, uint64_t total_ns, uint64_t min_ns,
                    uint64_t max_ns);
/* The durations of timed calls or executions, as they were added up for an interval. */
struct stats stats_of_sums(const struct sums_event *sums);
/* Merging into an empty one copies. */
void stats_merge(struct stats *into, const struct stats *from);
void stats_clear(struct stats *stats);

/* The fewest that can have been longer. */
uint64_t stats_count_above(const struct stats *stats, uint64_t ns);

/* Each is NAN where there is nothing to compute it from. */
double stats_mean(const struct stats *stats);
double stats_deviation(const struct stats *stats); /* of the population */
/* Within 1% of the nearest-rank value. */
double stats_percentile(const struct stats *stats, double percent);
