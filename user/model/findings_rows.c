/* Findings on one row or cache: what is wrong, or cannot be had. They save no known time. */
#include "model/findings.h"

#include <math.h>

#define LOW_HIT_RATE 0.5
#define FEW_LOOKUPS 10U
#define NEAR_PEAK 0.7
#define BEYOND_PEAK 1.25
#define MANY_CALLS 100U
#define SHORT_CALL_NS 1000.0
#define PROBES_DOMINATE 0.5

static void advise_others(struct advice *advice, unsigned matches)
{
    if (matches > 1)
        advise(advice, " The same goes for %u more.", matches - 1);
}

void find_low_hit_rate(const struct report *report, struct advice *advice)
{
    const struct cache *worst = NULL;
    unsigned matches = 0;

    for (guint i = 0; i < report->caches->len; i++) {
        const struct cache *cache = &g_array_index(report->caches, struct cache, i);

        if (cache->lookups < FEW_LOOKUPS || cache->hit_rate >= LOW_HIT_RATE)
            continue;
        matches++;
        if (!worst || cache->misses > worst->misses)
            worst = cache;
    }
    if (!worst)
        return;
    advice->evidence = worst;
    advise(advice,
           "Cache %s has a hit rate of %.1f%% (%s of %s lookups%s). Make it larger, or check its "
           "keys and what it evicts.",
           worst->name, floor(1000 * worst->hit_rate) / 10, count_text(advice, worst->hits),
           count_text(advice, worst->lookups),
           report->lost.uncounted ? "; some events were lost" : "");
    advise_others(advice, matches);
}

static double time_if_near(const struct row *row, double share_of_peak)
{
    bool is_near = row->operation->kind != KIND_TRANSFER && share_of_peak >= NEAR_PEAK;

    return is_near && row->device_share >= SMALL_SHARE ? (double)row->device.total_ns : 0;
}

static double memory_bound_time(const struct row *row)
{
    return time_if_near(row, row->rates.share_of_peak_gbps);
}

static double compute_bound_time(const struct row *row)
{
    return time_if_near(row, row->rates.share_of_peak_gflops);
}

void find_near_memory_peak(const struct report *report, struct advice *advice)
{
    unsigned matches;
    const struct row *row = best_row(report, memory_bound_time, &matches);

    if (!row)
        return;
    advice->evidence = row;
    bool is_above = row->rates.share_of_peak_gbps > BEYOND_PEAK;

    advise(advice, "%s is %s the device's memory peak: %.1f GB/s, %.0f%% of it. %s", row->title,
           is_above ? "above" : "near", row->rates.gbps, 100 * row->rates.share_of_peak_gbps,
           is_above
               ? "Its data stays in a cache, or its formula overstates the bytes."
               : "Only moving fewer bytes will make it faster: fuse kernels or use smaller types.");
    advise_others(advice, matches);
}

void find_near_compute_peak(const struct report *report, struct advice *advice)
{
    unsigned matches;
    const struct row *row = best_row(report, compute_bound_time, &matches);

    if (!row)
        return;
    advice->evidence = row;
    bool is_above = row->rates.share_of_peak_gflops > BEYOND_PEAK;

    advise(advice, "%s is %s the device's compute peak: %.1f GFLOP/s, %.0f%% of it. %s", row->title,
           is_above ? "above" : "near", row->rates.gflops, 100 * row->rates.share_of_peak_gflops,
           is_above
               ? "It uses faster arithmetic than `peak` does, or its formula overstates the work."
               : "Only less arithmetic or a lower precision will make it faster.");
    advise_others(advice, matches);
}

static double failures(const struct row *row)
{
    return (double)row->errors;
}

void find_failing_calls(const struct report *report, struct advice *advice)
{
    unsigned matches;
    const struct row *row = best_row(report, failures, &matches);

    if (!row)
        return;
    advice->evidence = row;
    advise(advice, "GPU calls are failing: %s failed %s of %s times%s", row->title,
           count_text(advice, row->errors), count_text(advice, row->count),
           row->partial ? " while it had probes" : "");
    if (row->last_error)
        advise(advice, ", last with error %d", row->last_error);
    advise(advice, ". Check its arguments, and that the program tests the result.");
    advise_others(advice, matches);
}

/* The median decides, since a few preempted calls do not move it. */
static double calls_if_too_short(const struct row *row)
{
    enum operation_kind kind = row->operation->kind;

    if ((kind != KIND_FUNCTION && kind != KIND_MARKER) || row->host.count < MANY_CALLS)
        return 0;
    double probes_ns = row->probe_own_ns / (double)row->host.count;
    double shortest_ns = fmax(SHORT_CALL_NS, probes_ns / PROBES_DOMINATE);
    return stats_percentile(&row->host, 50) < shortest_ns ? (double)row->count : 0;
}

void find_too_short(const struct report *report, struct advice *advice)
{
    unsigned matches;
    const struct row *row = best_row(report, calls_if_too_short, &matches);

    if (!row)
        return;
    advice->evidence = row;
    advise(advice,
           "%s is too short to time well: much of its median of %s is the probes' own cost. %s; "
           "for its time, trace its caller or %s.",
           row->title, time_text(advice, (uint64_t)stats_percentile(&row->host, 50)),
           row->partial             ? "Its count is partial"
           : report->lost.uncounted ? "Its count may lack events that were lost"
                                    : "Its count is exact",
           report->cpu_samples ? "sample it without probes on it" : "use --cpu");
    advise_others(advice, matches);
}
