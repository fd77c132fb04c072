#include "model/stats.h"

#include <math.h>

void stats_add_sums(struct stats *stats, uint64_t count, uint64_t total_ns, uint64_t min_ns,
                    uint64_t max_ns)
{
    if (!count)
        return;
    stats->min_ns = stats->count ? MIN(stats->min_ns, min_ns) : min_ns;
    stats->max_ns = MAX(stats->max_ns, max_ns);
    stats->count += count;
    stats->total_ns += total_ns;
}

void stats_add(struct stats *stats, uint64_t ns)
{
    stats_add_sums(stats, 1, ns, ns, ns);
    stats->seen_ns += ns;
    stats->seen_squares += (unsigned __int128)ns * ns;
    histogram_add(&stats->histogram, ns);
}

struct stats stats_of_sums(const struct sums_event *sums)
{
    const struct total_event *total = &sums->total;
    struct stats stats = {
        total->count,
        total->total_ns,
        total->min_ns,
        total->max_ns,
        .seen_ns = total->total_ns,
        .seen_squares = (unsigned __int128)sums->squares_high << 64 | sums->squares_low,
    };

    histogram_add_text(&stats.histogram, sums->histogram);
    return stats;
}

void stats_merge(struct stats *into, const struct stats *from)
{
    stats_add_sums(into, from->count, from->total_ns, from->min_ns, from->max_ns);
    into->seen_ns += from->seen_ns;
    into->seen_squares += from->seen_squares;
    histogram_merge(&into->histogram, &from->histogram);
}

void stats_clear(struct stats *stats)
{
    histogram_clear(&stats->histogram);
    *stats = (struct stats){0};
}

uint64_t stats_count_above(const struct stats *stats, uint64_t ns)
{
    if (stats->max_ns <= ns || stats->min_ns > ns)
        return stats->max_ns > ns ? stats->count : 0;
    g_autoptr(GArray) buckets = histogram_buckets(&stats->histogram);
    uint64_t count = 0;

    for (guint i = 0; i < buckets->len; i++) {
        const struct bucket *bucket = &g_array_index(buckets, struct bucket, i);

        count += bucket->low > ns ? bucket->count : 0;
    }
    return MAX(count, 1);
}

double stats_mean(const struct stats *stats)
{
    return stats->count ? (double)stats->total_ns / (double)stats->count : NAN;
}

/* It uses whole numbers up to the last step, so no digits cancel and order does not matter. */
double stats_deviation(const struct stats *stats)
{
    uint64_t count = stats->histogram.count;

    if (!count)
        return NAN;
    unsigned __int128 square = (unsigned __int128)stats->seen_ns * stats->seen_ns;
    unsigned __int128 spread = stats->seen_squares - square / count;
    double remainder = (double)(square % count) / (double)count;
    return sqrt(((double)spread - remainder) / (double)count);
}

double stats_percentile(const struct stats *stats, double percent)
{
    uint64_t count = stats->histogram.count;
    double rank = ceil(percent * (double)count / 100);

    if (!count)
        return NAN;
    if (count == stats->count && rank >= (double)count)
        return (double)stats->max_ns;
    struct bucket bucket = histogram_bucket_at(&stats->histogram, MAX((uint64_t)rank, 1));
    uint64_t middle = bucket.low + (bucket.high - bucket.low) / 2;
    return (double)CLAMP(middle, stats->min_ns, stats->max_ns);
}
