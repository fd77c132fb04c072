#include "diff/change.h"

#include "diff/noise.h"
#include "diff/speeds.h"
#include "model/work.h"

#include <math.h>

#define PARTS_THAT_MUST_AGREE (SERIES_PARTS - 1)
#define CALLS_FOR_A_MEDIAN 5
#define CALLS_FOR_A_P99 100
/* A busy machine keeps a thread waiting for some milliseconds, but rarely for this long. */
#define LONGEST_STALL_NS (50.0 * NS_PER_MS)
/* Shared caches and cores make the CPU time of the same work vary, so only more than this counts.
 */
#define PROCESS_CPU_NOISE 0.1
#define OPERATION_CPU_NOISE 0.25
#define CPU_CLOCK_LAG_NS (4.0 * NS_PER_MS) /* a tick of the scheduler */
/* A small real change must not vouch for the large one that stalls make of it. */
#define LEAST_SURE_SHARE 0.25
/* The few calls that are under way when tracing ends have no time. */
#define NEARLY_ALL 0.98
#define RUNS_FOR_A_BEST 3
/* Runs that are alike may differ by this much more than the best stretches do. */
#define BEYOND_THE_BEST 1.1
/*
 * In standard errors of sampling. A profile has hundreds of functions, and none should pass by
 * chance. Their sum is one figure, and with several runs its noise is measured anyway.
 */
#define MARGIN_OF_A_FUNCTION 4.0
#define MARGIN_OF_ALL_SAMPLES 2.33

const struct metric_facts metric_facts[METRIC_COUNT] = {
    [METRIC_MEDIAN] = {"median", "median", "median_ns", SUBJECT_OPERATION, false},
    [METRIC_BEST] = {"best", "best stretch", "best_ns", SUBJECT_OPERATION, false},
    [METRIC_P99] = {"p99", "p99", "p99_ns", SUBJECT_OPERATION, false},
    [METRIC_BANDWIDTH] = {"bandwidth", "bandwidth", "gbps", SUBJECT_OPERATION, false},
    [METRIC_TOTAL] = {"total", "total", "total_ns", SUBJECT_OPERATION, true},
    [METRIC_MEAN] = {NULL, "mean", "mean_ns", SUBJECT_OPERATION, false},
    [METRIC_CALLS] = {"count", "count", "count", SUBJECT_OPERATION, true},
    [METRIC_CPU] = {"cpu", "CPU time", "cpu_ns", SUBJECT_CPU, true},
    [METRIC_WAIT] = {"wait", "blocked time", "blocked_ns", SUBJECT_WAIT, true},
};

enum metric total_metric(enum subject subject)
{
    static const enum metric totals[] = {METRIC_TOTAL, METRIC_CPU, METRIC_WAIT};

    return totals[subject];
}

/* NAN if it was not measured. */
static double figure_of(const struct item *item, enum timing timing, enum metric metric)
{
    if (!item)
        return metric_facts[metric].is_sum ? 0 : NAN;
    const struct stats *times = &item->times[timing];

    switch (metric) {
    case METRIC_MEDIAN:
        return stats_percentile(times, 50);
    case METRIC_P99:
        return stats_percentile(times, 99);
    case METRIC_BANDWIDTH:
        return item->gbps;
    case METRIC_MEAN:
        return stats_mean(times);
    case METRIC_CALLS:
        return (double)item->count;
    default:
        return metric != METRIC_TOTAL || times->count ? (double)times->total_ns : NAN;
    }
}

static void add_value(struct values *values, double value)
{
    if (!isnan(value))
        values->of[values->count++] = value;
}

/* No probe may have been on an operation that a whole side lacks, so its sums are not 0. */
static struct values measure_runs(const struct matched *matched, int side, enum metric metric)
{
    const GPtrArray *items = matched->items[side];
    struct values values = {g_new(double, items->len), 0};
    bool is_known = matched->subject != SUBJECT_OPERATION;

    for (guint i = 0; i < items->len; i++)
        is_known |= items->pdata[i] != NULL;
    if (metric == METRIC_BEST)
        is_known &=
            MIN(matched->runs[SIDE_OLD]->len, matched->runs[SIDE_NEW]->len) >= RUNS_FOR_A_BEST;
    for (guint i = 0; is_known && i < items->len; i++) {
        struct diff_run *run = matched->runs[side]->pdata[i];

        if (metric == METRIC_BEST && items->pdata[i])
            add_value(&values, item_best_ns(items->pdata[i], run, matched->timing));
        else if (subject_is_measured(matched->subject, diff_run_report(run)))
            add_value(&values, figure_of(items->pdata[i], matched->timing, metric));
    }
    return values;
}

static double typical(const struct matched *matched, int side, enum metric metric)
{
    struct values values = measure_runs(matched, side, metric);
    double median = values_median(values);

    g_free(values.of);
    return median;
}

static void measure_parts(const struct matched *matched, int side, guint run, enum metric metric,
                          bool as_total, struct values *values)
{
    const struct item *item = matched->items[side]->pdata[run];

    for (unsigned part = 0; item && part < SERIES_PARTS; part++) {
        struct stretch stretch =
            item_part(item, matched->runs[side]->pdata[run], matched->timing, part);
        struct item sum = {.times = {stretch.times},
                           .gbps = ratio(stretch.bytes, stretch.bytes_ns)};

        add_value(values, figure_of(&sum, TIMING_HOST, metric) *
                              (as_total ? (double)item->times[matched->timing].count : 1));
        stats_clear(&stretch.times);
    }
}

struct parts {
    double room[2][SERIES_PARTS];
    struct values low; /* of the side whose figure is the lower */
    struct values high;
};

/* `as_total` gives what the run's total would be, if all its calls took the part's time. */
static void measure_both(struct parts *parts, const struct matched *matched, int high_side,
                         enum metric metric, bool as_total)
{
    parts->low = (struct values){parts->room[0], 0};
    parts->high = (struct values){parts->room[1], 0};
    measure_parts(matched, !high_side, 0, metric, as_total, &parts->low);
    measure_parts(matched, high_side, 0, metric, as_total, &parts->high);
}

static bool are_enough(const struct parts *parts)
{
    return MIN(parts->low.count, parts->high.count) >= CALLS_FOR_A_MEDIAN;
}

/* Parts are paired by position, which keeps a program's phases from passing as noise. */
static bool differ_steadily(const struct parts *parts, double factor)
{
    if (MIN(parts->low.count, parts->high.count) == SERIES_PARTS)
        return pairs_above(parts->low, parts->high, factor) >= PARTS_THAT_MUST_AGREE;
    return are_enough(parts) && all_above(parts->low, parts->high, factor);
}

static double fewer_calls(const struct matched *matched)
{
    return fmin(typical(matched, SIDE_OLD, METRIC_CALLS), typical(matched, SIDE_NEW, METRIC_CALLS));
}

/* The time that the change stands for. */
static double time_at_stake(const struct matched *matched, enum metric metric,
                            const struct change *change)
{
    double gap = fabs(change->values[SIDE_NEW] - change->values[SIDE_OLD]);

    if (metric == METRIC_CALLS)
        return INFINITY; /* a count is no matter of time */
    if (metric == METRIC_BANDWIDTH)
        return gap / fmax(change->values[SIDE_OLD], change->values[SIDE_NEW]) *
               fmax(typical(matched, SIDE_OLD, METRIC_TOTAL),
                    typical(matched, SIDE_NEW, METRIC_TOTAL));
    if (metric_facts[metric].is_sum)
        return gap;
    return gap * typical(matched, SIDE_NEW, METRIC_CALLS) / (metric == METRIC_P99 ? 100 : 1);
}

static const struct item *only_item(const struct matched *matched, int side)
{
    return matched->items[side]->pdata[0];
}

/* What its own code would take if every call were a usual one. */
static double usual_self_ns(const struct item *item)
{
    const struct stats *times = &item->times[TIMING_HOST];

    return stats_percentile(times, 50) / stats_mean(times) * (double)item->self_ns;
}

static double all_calls(const GPtrArray *all, int side)
{
    double calls = 0;

    for (guint i = 0; i < all->len; i++) {
        const struct item *item = only_item(all->pdata[i], side);

        calls += item && item->subject == SUBJECT_OPERATION ? (double)item->count : 0;
    }
    return calls;
}

double stalls_at_most_ns(const GPtrArray *all, GPtrArray *const runs[2], int side, bool is_whole)
{
    double scale = is_whole ? 1 : ratio(all_calls(all, side), all_calls(all, !side));
    double other_cpu_ns = scale * diff_run_cpu_ns(runs[!side]->pdata[0]);
    double stalls_ns = other_cpu_ns + fmax(PROCESS_CPU_NOISE * other_cpu_ns, CPU_CLOCK_LAG_NS) -
                       diff_run_cpu_ns(runs[side]->pdata[0]);

    for (guint i = 0; i < all->len; i++) {
        const struct item *item = only_item(all->pdata[i], side);
        const struct item *other = only_item(all->pdata[i], !side);

        if (!item)
            continue;
        /* Stalls in the other run can hide growth from the sum, but not from the usual call. */
        stalls_ns += other ? fmax(fmax((double)item->self_ns - scale * (double)other->self_ns,
                                       usual_self_ns(item) - scale * usual_self_ns(other)),
                                  0)
                           : (double)item->self_ns;
    }
    return isnan(stalls_ns) ? INFINITY : fmax(stalls_ns, 0);
}

/*
 * Preemption makes one call in twenty far slower, as regularly as a rare slow path does, and may
 * keep hitting one function. No pattern of durations tells the two apart; the time that the program
 * spent on a CPU does. Returns the share of the gap that is known to be no preemption.
 */
static double share_without_stalls(const struct matched *matched, enum metric metric,
                                   const struct change *change, struct thresholds thresholds)
{
    int high_side = change->values[SIDE_NEW] > change->values[SIDE_OLD];
    const struct item *high = only_item(matched, high_side);
    double gap_ns = fabs(change->values[SIDE_NEW] - change->values[SIDE_OLD]);
    double calls = metric == METRIC_MEAN ? (double)high->times[TIMING_HOST].count : 1;
    double stalls_ns = thresholds.stalls_ns[high_side];
    /* With --wall it was measured for each call. */
    double runnable_ns = high->runnable_ns - only_item(matched, !high_side)->runnable_ns;
    double sure_ns = gap_ns - (isnan(runnable_ns) ? stalls_ns : fmax(runnable_ns, 0)) / calls;

    return sure_ns >= OPERATION_CPU_NOISE * change->values[!high_side] ? sure_ns / gap_ns : 0;
}

/* The share of the gap that the usual call and the number of calls account for. */
static double share_of_usual_calls(const struct matched *matched, enum metric metric,
                                   const struct change *change, double steady_factor)
{
    int high_side = change->values[SIDE_NEW] > change->values[SIDE_OLD];
    double calls = metric == METRIC_TOTAL ? typical(matched, high_side, METRIC_CALLS) /
                                                typical(matched, !high_side, METRIC_CALLS)
                                          : 1;
    double factor = calls * typical(matched, high_side, METRIC_MEDIAN) /
                    typical(matched, !high_side, METRIC_MEDIAN);
    struct parts medians;

    measure_both(&medians, matched, high_side, METRIC_MEDIAN, metric == METRIC_TOTAL);
    if (isnan(factor) || (calls < LARGE_FACTOR && !differ_steadily(&medians, steady_factor)))
        return 0;
    return fmin((factor - 1) / (change->values[high_side] / change->values[!high_side] - 1), 1);
}

enum evidence {
    EVIDENCE_TOO_LITTLE,
    EVIDENCE_AGAINST,
    EVIDENCE_FOR,
};

static double steady_factor(struct thresholds thresholds)
{
    return 1 + thresholds.noise_percent / 2 / 100;
}

/* A total or a mean, from one run a side. */
static enum evidence weigh_sum(const struct matched *matched, enum metric metric,
                               struct change *change, struct thresholds thresholds)
{
    int high_side = change->values[SIDE_NEW] > change->values[SIDE_OLD];
    struct parts means;

    measure_both(&means, matched, high_side, METRIC_MEAN, metric == METRIC_TOTAL);
    /* A device's time has no waits for a CPU. */
    double of_rare_calls = matched->timing == TIMING_DEVICE
                               ? differ_steadily(&means, LARGE_FACTOR)
                               : share_without_stalls(matched, metric, change, thresholds);

    change->sure_share = fmax(
        of_rare_calls, share_of_usual_calls(matched, metric, change, steady_factor(thresholds)));
    if (change->sure_share >= LEAST_SURE_SHARE)
        return EVIDENCE_FOR;
    return are_enough(&means) && !differ_steadily(&means, steady_factor(thresholds))
               ? EVIDENCE_AGAINST
               : EVIDENCE_TOO_LITTLE;
}

/* A percentile or a bandwidth, from one run a side. */
static enum evidence weigh_level(const struct matched *matched, enum metric metric,
                                 const struct change *change, struct thresholds thresholds)
{
    struct parts parts;

    measure_both(&parts, matched, change->values[SIDE_NEW] > change->values[SIDE_OLD], metric,
                 false);
    if (!are_enough(&parts))
        return EVIDENCE_TOO_LITTLE;
    return differ_steadily(&parts, steady_factor(thresholds)) ||
                   (metric == METRIC_MEDIAN &&
                    pairs_above(parts.low, parts.high, LARGE_FACTOR) > SERIES_PARTS / 2)
               ? EVIDENCE_FOR
               : EVIDENCE_AGAINST;
}

static bool is_beyond_sampling(const struct matched *matched, const struct change *change,
                               const struct values runs[2])
{
    double period_ns = 0;
    double margin = MARGIN_OF_A_FUNCTION;

    for (int side = 0; side < 2; side++) {
        for (guint i = 0; i < matched->items[side]->len; i++) {
            const struct item *item = matched->items[side]->pdata[i];
            const struct diff_run *run = matched->runs[side]->pdata[i];

            period_ns = fmax(period_ns, (double)run->longest_period_ns);
            if (item && item->is_sum)
                margin = runs[0].count + runs[1].count > 2 ? 1 : MARGIN_OF_ALL_SAMPLES;
        }
    }
    return fabs(change->values[SIDE_NEW] - change->values[SIDE_OLD]) >
           margin * sampling_error_ns(change->values, (unsigned[]){runs[0].count, runs[1].count},
                                      period_ns);
}

/* Of struct course: those of the side's runs that have the figure in every part. */
static GArray *measure_courses(const struct matched *matched, int side, enum metric metric)
{
    GArray *courses = g_array_new(FALSE, FALSE, sizeof(struct course));

    for (guint run = 0; run < matched->runs[side]->len; run++) {
        struct course course;
        struct values parts = {course.parts, 0};

        measure_parts(matched, side, run, metric == METRIC_TOTAL ? METRIC_MEAN : metric,
                      metric == METRIC_TOTAL, &parts);
        if (parts.count == SERIES_PARTS)
            g_array_append_val(courses, course);
    }
    return courses;
}

/* Whether a run that looks disturbed may only have met the speed that the other side met. */
static bool sides_meet(const struct matched *matched, enum metric metric,
                       struct thresholds thresholds)
{
    if (matched->subject != SUBJECT_OPERATION || metric == METRIC_CALLS)
        return false;
    g_autoptr(GArray) old = measure_courses(matched, SIDE_OLD, metric);
    g_autoptr(GArray) new = measure_courses(matched, SIDE_NEW, metric);

    return speeds_meet(old, new, 1 + thresholds.noise_percent / 100);
}

/*
 * One side may never have had a quiet moment, or have had a burst of cheap calls. So a change of
 * the best stretch counts only as far as the rest of the runs bear it out.
 */
static enum evidence weigh_best(const struct matched *matched, struct change *change,
                                struct thresholds thresholds)
{
    int high_side = change->values[SIDE_NEW] > change->values[SIDE_OLD];
    g_autoptr(GArray) low = measure_courses(matched, !high_side, METRIC_MEDIAN);
    g_autoptr(GArray) high = measure_courses(matched, high_side, METRIC_MEDIAN);
    double factor = change->values[high_side] / change->values[!high_side];
    double shift = speeds_shift(low, high, steady_factor(thresholds));

    change->sure_share = MIN((shift - 1) / (factor - 1), 1);
    return shift < factor * BEYOND_THE_BEST && change->sure_share >= LEAST_SURE_SHARE
               ? EVIDENCE_FOR
               : EVIDENCE_AGAINST;
}

static enum evidence weigh(const struct matched *matched, enum metric metric, struct change *change,
                           const struct values runs[2], struct thresholds thresholds)
{
    int high_side = change->values[SIDE_NEW] > change->values[SIDE_OLD];
    struct values low = runs[!high_side];
    struct values high = runs[high_side];

    if (metric == METRIC_P99 && fewer_calls(matched) < CALLS_FOR_A_P99)
        return EVIDENCE_TOO_LITTLE;
    if (metric == METRIC_BEST)
        return weigh_best(matched, change, thresholds);
    if (low.count + high.count > 2)
        return runs_differ(low, high) || all_above(low, high, LARGE_FACTOR) ||
                       (undisturbed_runs_differ(low, high, metric != METRIC_BANDWIDTH) &&
                        !sides_meet(matched, metric, thresholds))
                   ? EVIDENCE_FOR
                   : EVIDENCE_AGAINST;
    if (metric == METRIC_CPU || metric == METRIC_CALLS)
        return EVIDENCE_FOR;
    if (matched->runs[SIDE_OLD]->len + matched->runs[SIDE_NEW]->len > 2)
        return EVIDENCE_TOO_LITTLE; /* most runs lack the figure */
    if (metric == METRIC_WAIT)
        return is_large_change(low.of[0], high.of[0]) && high.of[0] - low.of[0] >= LONGEST_STALL_NS
                   ? EVIDENCE_FOR
                   : EVIDENCE_TOO_LITTLE;
    if (metric == METRIC_TOTAL || metric == METRIC_MEAN)
        return weigh_sum(matched, metric, change, thresholds);
    return weigh_level(matched, metric, change, thresholds);
}

static enum verdict judge(const struct matched *matched, enum metric metric, struct change *change,
                          const struct values runs[2], struct thresholds thresholds)
{
    double worse_by = change_worse_by(change, metric);
    bool is_large = is_large_change(change->values[SIDE_OLD], change->values[SIDE_NEW]);

    if (worse_by == 0 || (metric != METRIC_CALLS && fabs(worse_by) < thresholds.noise_percent))
        return VERDICT_NOISE;
    if (time_at_stake(matched, metric, change) < thresholds.tiny_ns)
        return VERDICT_TINY;
    /* What doubles by chance is a handful of samples. */
    if (metric == METRIC_CPU && !is_beyond_sampling(matched, change, runs))
        return is_large ? VERDICT_TINY : VERDICT_NOISE;
    enum evidence evidence = weigh(matched, metric, change, runs, thresholds);

    if (evidence == EVIDENCE_FOR)
        return worse_by > 0 ? VERDICT_SLOWER : VERDICT_FASTER;
    return evidence == EVIDENCE_AGAINST && !is_large ? VERDICT_NOISE : VERDICT_UNCLEAR;
}

/* Why the figure misses some of what happened in that run; NULL if it does not. */
static const char *gap_in(struct diff_run *run, const struct item *item, enum timing timing,
                          enum metric metric)
{
    bool is_sum = metric_facts[metric].is_sum;

    if (run->is_cut_off)
        return "a recording was cut off";
    if (is_sum && diff_run_report(run)->lost.uncounted)
        return "events were lost and not counted";
    if (!item || item->subject != SUBJECT_OPERATION)
        return NULL;
    const struct stats *times = &item->times[timing];

    if (item->is_partial)
        return "it had no probes for a part of a run";
    if (is_sum && item->had_late_probes)
        return "it may lack the first calls of a process";
    if (metric == METRIC_CALLS)
        return NULL;
    if (timing == TIMING_HOST && item->times[TIMING_DEVICE].count)
        return "only some runs have its device time, so its host time is compared";
    if ((double)times->count < NEARLY_ALL * (double)item->count)
        return timing == TIMING_DEVICE ? "some of its commands have no device time"
                                       : "some of its calls are unfinished or untimed";
    if ((metric == METRIC_MEDIAN || metric == METRIC_BEST || metric == METRIC_P99) &&
        (double)times->histogram.count < NEARLY_ALL * (double)times->count)
        return "only sums are known of some of its calls";
    return NULL;
}

static const char *gap_on_side(const struct matched *matched, int side, enum metric metric)
{
    const char *gap = NULL;

    for (guint i = 0; !gap && i < matched->items[side]->len; i++)
        gap = gap_in(matched->runs[side]->pdata[i], matched->items[side]->pdata[i], matched->timing,
                     metric);
    return gap;
}

/*
 * What was missed may have changed, so a figure with a gap is never said to be the same. A sum with
 * a gap is too low, and shows a real change only if it is the higher one all the same.
 */
static void allow_for_gaps(struct change *change, const struct matched *matched, enum metric metric)
{
    const char *gaps[] = {gap_on_side(matched, SIDE_OLD, metric),
                          gap_on_side(matched, SIDE_NEW, metric)};
    int low_side = change->values[SIDE_NEW] < change->values[SIDE_OLD];

    change->doubt = gaps[SIDE_NEW] ?: gaps[SIDE_OLD];
    if (change->doubt && change->verdict != VERDICT_NONE &&
        (change->verdict < VERDICT_FASTER || (metric_facts[metric].is_sum && gaps[low_side])))
        change->verdict = VERDICT_UNCLEAR;
}

struct change change_of(const struct matched *matched, enum metric metric,
                        struct thresholds thresholds)
{
    struct values runs[] = {measure_runs(matched, SIDE_OLD, metric),
                            measure_runs(matched, SIDE_NEW, metric)};
    double (*of_side)(struct values) = metric == METRIC_BEST ? values_least : values_median;
    struct change change = {
        .values = {of_side(runs[SIDE_OLD]), of_side(runs[SIDE_NEW])},
        .spread_percent =
            fmax(values_spread_percent(runs[SIDE_OLD]), values_spread_percent(runs[SIDE_NEW])),
        .sure_share = 1,
    };

    change.percent = percent_change(change.values[SIDE_OLD], change.values[SIDE_NEW]);
    if (runs[SIDE_OLD].count && runs[SIDE_NEW].count)
        change.verdict = judge(matched, metric, &change, runs, thresholds);
    allow_for_gaps(&change, matched, metric);
    g_free(runs[SIDE_OLD].of);
    g_free(runs[SIDE_NEW].of);
    return change;
}

double change_worse_by(const struct change *change, enum metric metric)
{
    double percent =
        change->values[SIDE_OLD] == 0 && change->values[SIDE_NEW] > 0 ? INFINITY : change->percent;

    return metric == METRIC_BANDWIDTH ? -percent : percent;
}
