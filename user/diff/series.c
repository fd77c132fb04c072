#include "diff/series.h"

#include <math.h>

#define STRETCHES_MAX (4 * SERIES_PARTS)
#define CALLS_FOR_A_BEST_STRETCH 4

static struct stretch *stretch_at(const struct series *series, guint index)
{
    return &g_array_index(series->stretches, struct stretch, index);
}

void stretch_merge(struct stretch *into, const struct stretch *from)
{
    stats_merge(&into->times, &from->times);
    into->bytes += from->bytes;
    into->bytes_ns += from->bytes_ns;
}

static void stretch_clear(void *stretch)
{
    stats_clear(&((struct stretch *)stretch)->times);
}

static void merge_pairs(struct series *series)
{
    for (guint i = 0; i < STRETCHES_MAX / 2; i++) {
        stretch_merge(stretch_at(series, i), stretch_at(series, i + 1));
        g_array_remove_index(series->stretches, i + 1);
    }
    series->stretch_length *= 2;
}

static struct stretch *stretch_for(struct series *series, uint64_t interval)
{
    if (interval && interval == series->interval)
        return stretch_at(series, series->stretches->len - 1);
    if (!series->stretches) {
        series->stretches = g_array_new(FALSE, TRUE, sizeof(struct stretch));
        g_array_set_clear_func(series->stretches, stretch_clear);
        series->stretch_length = 1;
    }
    if (series->count == series->stretch_length * STRETCHES_MAX)
        merge_pairs(series);
    if (series->count == series->stretch_length * series->stretches->len)
        g_array_set_size(series->stretches, series->stretches->len + 1);
    series->count++;
    series->interval = interval;
    return stretch_at(series, series->stretches->len - 1);
}

static void add_bytes(struct stretch *stretch, double bytes, uint64_t ns)
{
    if (!isnan(bytes)) {
        stretch->bytes += bytes;
        stretch->bytes_ns += (double)ns;
    }
}

void series_add(struct series *series, uint64_t interval, uint64_t ns, double bytes)
{
    struct stretch *last = stretch_for(series, interval);

    stats_add(&last->times, ns);
    add_bytes(last, bytes, ns);
}

void series_add_sums(struct series *series, uint64_t interval, const struct sums_event *sums,
                     double bytes)
{
    struct stretch *last = stretch_for(series, interval);
    struct stats times = stats_of_sums(sums);

    stats_merge(&last->times, &times);
    add_bytes(last, bytes, times.total_ns);
    stats_clear(&times);
}

void series_clear(struct series *series)
{
    g_clear_pointer(&series->stretches, g_array_unref);
    *series = (struct series){0};
}

struct stretch series_part(const struct series *series, unsigned part)
{
    guint count = series->stretches ? series->stretches->len : 0;
    struct stretch sum = {0};
    guint first = count * part / SERIES_PARTS;
    guint end = count * (part + 1) / SERIES_PARTS;

    /* With few intervals, one of many calls stands for each part that lies in it. */
    if (first == end && first < count && stretch_at(series, first)->times.count >= SERIES_PARTS)
        end++;
    for (guint i = first; i < end; i++)
        stretch_merge(&sum, stretch_at(series, i));
    return sum;
}

double series_best_ns(const struct series *series)
{
    double best_ns = NAN;

    if (series->stretch_length < CALLS_FOR_A_BEST_STRETCH)
        return NAN;
    /* The first calls of a program are often of another kind. */
    for (guint i = 1; i < series->count / series->stretch_length; i++)
        best_ns = fmin(best_ns, stats_percentile(&stretch_at(series, i)->times, 50));
    return best_ns;
}
