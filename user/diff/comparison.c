#include "diff/comparison.h"

#include "base/text.h"
#include "diff/noise.h"
#include "model/table.h"

#include <math.h>

#define NOISE_PERCENT 5.0
#define RESOLUTION_PERCENT 2.0 /* two percentiles, each within 1% */
#define TINY_NS ((double)NS_PER_MS)
#define TINY_SHARE 0.01

static const char *const side_names[] = {"old", "new"};

struct report *comparison_report(const struct comparison *comparison, int side, guint run)
{
    return diff_run_report(comparison->runs[side]->pdata[run]);
}

double comparison_duration_ns(const struct comparison *comparison, int side)
{
    guint count = comparison->runs[side]->len;
    g_autofree double *durations = g_new(double, count);

    for (guint i = 0; i < count; i++)
        durations[i] = (double)comparison_report(comparison, side, i)->duration_ns;
    return values_median((struct values){durations, count});
}

static G_GNUC_PRINTF(2, 3) void warn(struct comparison *comparison, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    char *text = g_strdup_vprintf(format, args);
    va_end(args);
    if (g_ptr_array_find_with_equal_func(comparison->warnings, text, g_str_equal, NULL))
        g_free(text);
    else
        g_ptr_array_add(comparison->warnings, text);
}

/* The keys of the waits that are idle wherever they occur. They would drown the others. */
static GHashTable *idle_waits(const GPtrArray *items_by_run)
{
    GHashTable *idle = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) busy = g_hash_table_new(g_str_hash, g_str_equal);

    for (guint run = 0; run < items_by_run->len; run++) {
        const GPtrArray *items = items_by_run->pdata[run];

        for (guint i = 0; i < items->len; i++) {
            const struct item *item = items->pdata[i];

            if (!item->is_idle) {
                g_hash_table_add(busy, item->key);
                g_hash_table_remove(idle, item->key);
            } else if (!g_hash_table_contains(busy, item->key)) {
                g_hash_table_add(idle, item->key);
            }
        }
    }
    return idle;
}

static void matched_free(void *self)
{
    struct matched *matched = self;

    g_ptr_array_unref(matched->items[SIDE_OLD]);
    g_ptr_array_unref(matched->items[SIDE_NEW]);
    g_free(matched);
}

static struct matched *matched_new(const struct comparison *comparison, enum subject subject)
{
    struct matched matched = {
        subject, TIMING_DEVICE, comparison->runs, {g_ptr_array_new(), g_ptr_array_new()}};

    for (int side = 0; side < 2; side++)
        g_ptr_array_set_size(matched.items[side], (int)comparison->runs[side]->len);
    return g_memdup2(&matched, sizeof(matched));
}

/* Of struct matched. */
static GPtrArray *match_items(const struct comparison *comparison)
{
    GPtrArray *all = g_ptr_array_new_with_free_func(matched_free);
    g_autoptr(GHashTable) by_key = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) idle = idle_waits(comparison->items);

    for (guint at = 0; at < comparison->items->len; at++) {
        int side = at >= comparison->runs[SIDE_OLD]->len;
        guint run = side ? at - comparison->runs[SIDE_OLD]->len : at;
        GPtrArray *items = comparison->items->pdata[at];

        if (subject_is_measured(SUBJECT_WAIT, comparison_report(comparison, side, run)))
            items_add_sum_of_waits(items, idle);
        for (guint i = 0; i < items->len; i++) {
            struct item *item = items->pdata[i];
            struct matched *matched = g_hash_table_lookup(by_key, item->key);

            if (g_hash_table_contains(idle, item->key))
                continue;
            if (!matched) {
                matched = matched_new(comparison, item->subject);
                g_ptr_array_add(all, matched);
                g_hash_table_insert(by_key, item->key, matched);
            }
            matched->items[side]->pdata[run] = item;
            if (!item->times[TIMING_DEVICE].count)
                matched->timing = TIMING_HOST;
        }
    }
    return all;
}

/* Of the run that has the most. Self times count each instant once. */
static double most_time_ns(const struct comparison *comparison, enum subject subject)
{
    double most = 0;

    for (guint run = 0; run < comparison->items->len; run++) {
        const GPtrArray *items = comparison->items->pdata[run];
        double sum = 0;

        for (guint i = 0; i < items->len; i++) {
            const struct item *item = items->pdata[i];

            if (item->subject != subject)
                continue;
            sum += item->is_sum ? (double)item->times[TIMING_HOST].total_ns : 0;
            for (guint j = 0; j < item->rows->len; j++) {
                const struct row *row = item->rows->pdata[j];

                sum += (double)MAX(row->self_ns, row->device.total_ns);
            }
        }
        most = fmax(most, sum);
    }
    return most;
}

/*
 * Traced operations were chosen, so the small ones among them matter too, and in a very short run
 * less than a millisecond does. Nobody chose the functions that are sampled, or the waits.
 */
static double usual_tiny_ns(const struct comparison *comparison, enum subject subject)
{
    if (subject == SUBJECT_OPERATION)
        return fmin(TINY_NS, TINY_SHARE * most_time_ns(comparison, subject));
    return fmax(TINY_NS,
                TINY_SHARE * (most_time_ns(comparison, SUBJECT_CPU) +
                              (subject == SUBJECT_WAIT ? most_time_ns(comparison, subject) : 0)));
}

static void note_items(struct compared_row *row, const struct matched *matched)
{
    for (int side = 0; side < 2; side++) {
        for (guint i = 0; i < matched->items[side]->len; i++) {
            const struct item *item = matched->items[side]->pdata[i];

            if (!item)
                continue;
            row->item = item;
            row->is_on_side[side] = true;
            row->is_partial |= item->is_partial;
            row->is_mostly_probes |= item->is_mostly_probes && matched->timing == TIMING_HOST;
        }
    }
}

static double larger_total_ns(const struct compared_row *row)
{
    const double *totals = row->changes[total_metric(row->item->subject)].values;

    return fmax(fmax(totals[SIDE_OLD], totals[SIDE_NEW]), 0);
}

static enum verdict row_verdict(const struct comparison *comparison, const struct compared_row *row,
                                double tiny_ns)
{
    enum metric total = total_metric(row->item->subject);
    enum verdict verdict = row->changes[total].verdict;

    if (verdict == VERDICT_NONE)
        return !row->changes[total].doubt && fabs(row->change_ns) < tiny_ns ? VERDICT_TINY
                                                                            : VERDICT_UNCLEAR;
    if (total != METRIC_TOTAL)
        return verdict == VERDICT_NOISE && !row->item->is_sum && larger_total_ns(row) < tiny_ns
                   ? VERDICT_TINY
                   : verdict;
    /* More calls in an excerpt may be more load, or a faster program. */
    if (!comparison->is_whole)
        verdict = MAX(MIN(verdict, VERDICT_UNCLEAR), row->changes[METRIC_MEAN].verdict);
    /* These have their say only when they are sure: they are unclear in most rows with few calls.
     */
    for (enum metric metric = METRIC_BEST; metric <= METRIC_P99; metric++)
        if (row->changes[metric].verdict >= VERDICT_FASTER)
            verdict = MAX(verdict, row->changes[metric].verdict);
    verdict = MAX(verdict, row->changes[METRIC_BANDWIDTH].verdict);
    return MAX(verdict, row->changes[METRIC_MEDIAN].verdict);
}

static void add_row(struct comparison *comparison, const struct matched *matched,
                    struct thresholds thresholds)
{
    struct compared_row row = {.timing = matched->timing};
    const double *totals = row.changes[total_metric(matched->subject)].values;

    note_items(&row, matched);
    for (int metric = 0; metric < METRIC_COUNT; metric++)
        row.changes[metric] = metric_facts[metric].subject == matched->subject
                                  ? change_of(matched, metric, thresholds)
                                  : (struct change){{NAN, NAN}, NAN, .spread_percent = NAN};
    row.change_ns = (row.is_on_side[SIDE_NEW] ? totals[SIDE_NEW] : 0) -
                    (row.is_on_side[SIDE_OLD] ? totals[SIDE_OLD] : 0);
    row.verdict = row_verdict(comparison, &row, thresholds.tiny_ns);
    comparison->common += matched->subject == SUBJECT_OPERATION && row.is_on_side[SIDE_OLD] &&
                          row.is_on_side[SIDE_NEW];
    g_array_append_val(comparison->rows, row);
}

/* Warns if only some runs measured it. */
static bool is_on_both_sides(struct comparison *comparison, enum subject subject)
{
    guint measured[2] = {0};

    for (int side = 0; side < 2; side++)
        for (guint i = 0; i < comparison->runs[side]->len; i++)
            measured[side] += subject_is_measured(subject, comparison_report(comparison, side, i));
    bool is_on_both = measured[SIDE_OLD] && measured[SIDE_NEW];

    for (int side = 0; side < 2 && measured[SIDE_OLD] + measured[SIDE_NEW]; side++)
        if (measured[side] < comparison->runs[side]->len)
            warn(comparison, "%s: %s no %s, so %s", side_names[side],
                 measured[side] ? "some runs have" : "there are",
                 subject == SUBJECT_CPU ? "CPU samples" : "recorded waits",
                 is_on_both ? "those of the others are compared" : "none are compared");
    return is_on_both;
}

static double rank_of(const struct compared_row *row)
{
    return row->item->is_sum ? INFINITY : fmax(fabs(row->change_ns), 0);
}

static int by_rank(const void *left, const void *right)
{
    return DESCENDING(rank_of(left), rank_of(right))
               ?: DESCENDING(larger_total_ns(left), larger_total_ns(right));
}

static void add_rows(struct comparison *comparison)
{
    g_autoptr(GPtrArray) all = match_items(comparison);

    for (int side = 0; side < 2; side++)
        comparison->thresholds.stalls_ns[side] =
            stalls_at_most_ns(all, comparison->runs, side, comparison->is_whole);
    for (enum subject subject = 0; subject < SUBJECT_COUNT; subject++) {
        struct thresholds thresholds = comparison->thresholds;

        thresholds.tiny_ns = isnan(comparison->request.tiny_ns) ? usual_tiny_ns(comparison, subject)
                                                                : comparison->request.tiny_ns;
        if (!is_on_both_sides(comparison, subject))
            continue;
        for (guint i = 0; i < all->len; i++)
            if (((const struct matched *)all->pdata[i])->subject == subject)
                add_row(comparison, all->pdata[i], thresholds);
    }
    g_array_sort(comparison->rows, by_rank); /* stable */
}

static void warn_of_mismatches(struct comparison *comparison)
{
    double lengths[] = {comparison_duration_ns(comparison, SIDE_OLD),
                        comparison_duration_ns(comparison, SIDE_NEW)};
    const struct model_options *first = &comparison_report(comparison, SIDE_OLD, 0)->options;
    bool has_operations = false;

    if (!comparison->is_whole && fabs(percent_change(lengths[0], lengths[1])) >= NOISE_PERCENT)
        warn(comparison,
             "the recordings differ in length, and do not all cover a program to its end, so "
             "totals and counts may differ for that reason alone; --to cuts them to one length");
    for (int side = 0; side < 2; side++) {
        for (guint i = 0; i < comparison->runs[side]->len; i++) {
            const struct report *report = comparison_report(comparison, side, i);

            has_operations |= report->rows->len;
            if (report->options.warmup != first->warmup ||
                report->options.iterations != first->iterations)
                warn(comparison, "the runs differ in --warmup or --iterations, and so may their "
                                 "totals and counts");
        }
    }
    if (!comparison->common && (has_operations || !comparison->rows->len))
        warn(comparison, "the runs have no operation in common");
}

/* Several runs have their noise measured between them. The last EVENT_INTERVAL only ends one. */
static void warn_of_few_intervals(struct comparison *comparison, int side)
{
    const struct diff_run *run = comparison->runs[side]->pdata[0];

    if (comparison->runs[side]->len == 1 && run->intervals && run->intervals <= SERIES_PARTS)
        warn(comparison,
             "%s: --only-slow left fewer than %d intervals to judge noise by, so noise may pass "
             "for a change; record for longer, or give several runs with --old and --new",
             side_names[side], SERIES_PARTS);
}

static void repeat_warnings(struct comparison *comparison, int side, const struct report *report)
{
    g_auto(GStrv) notes = report_notes(report);

    for (char **note = notes; *note; note++)
        warn(comparison, "%s: %s", side_names[side], *note);
    for (guint i = 0; i < report->warnings->len; i++)
        warn(comparison, "%s: %s", side_names[side], (const char *)report->warnings->pdata[i]);
}

/* The process that all of the report's stacks belong to, or 0. */
static uint32_t only_process(const struct report *report)
{
    uint32_t only = 0;

    for (guint i = 0; i < report->stacks->len; i++) {
        uint32_t process = g_array_index(report->stacks, struct weighted_stack, i).process;

        if (only && process != only)
            return 0;
        only = process;
    }
    return only;
}

/* Two builds of a program under different names would otherwise share no stack. */
static void align_processes(struct report *report, const struct report *example)
{
    uint32_t process = only_process(report) ? only_process(example) : 0;

    for (guint i = 0; process && i < report->stacks->len; i++)
        g_array_index(report->stacks, struct weighted_stack, i).process = process;
}

struct comparison *comparison_new(GPtrArray *const runs[2], struct diff_request request)
{
    struct comparison *comparison = g_new0(struct comparison, 1);

    *comparison = (struct comparison){
        .runs = {runs[SIDE_OLD], runs[SIDE_NEW]},
        .request = request,
        .thresholds.noise_percent =
            fmax(RESOLUTION_PERCENT, fmin(NOISE_PERCENT, request.fail_above_percent)),
        .is_whole = true,
        .rows = g_array_new(FALSE, FALSE, sizeof(struct compared_row)),
        .warnings = g_ptr_array_new_null_terminated(1, g_free, TRUE),
        .items = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref),
        .unchecked = g_ptr_array_new_with_free_func(g_free),
    };
    for (int side = 0; side < 2; side++) {
        for (guint i = 0; i < runs[side]->len; i++) {
            comparison->is_whole &= diff_run_is_whole(runs[side]->pdata[i]);
            g_ptr_array_add(comparison->items, items_of(runs[side]->pdata[i]));
        }
    }
    add_rows(comparison);
    warn_of_mismatches(comparison);
    for (int side = 0; side < 2; side++) {
        warn_of_few_intervals(comparison, side);
        for (guint i = 0; i < runs[side]->len; i++) {
            struct report *report = comparison_report(comparison, side, i);

            align_processes(report, comparison_report(comparison, SIDE_NEW, 0));
            repeat_warnings(comparison, side, report);
        }
    }
    return comparison;
}

void comparison_free(struct comparison *comparison)
{
    if (!comparison)
        return;
    g_array_unref(comparison->rows);
    g_ptr_array_unref(comparison->warnings);
    g_ptr_array_unref(comparison->items);
    g_ptr_array_unref(comparison->unchecked);
    g_free(comparison->refusal);
    g_free(comparison);
}

const char *verdict_name(enum verdict verdict)
{
    static const char *const names[] = {NULL, "noise", "tiny", "unclear", "faster", "slower"};

    return names[verdict];
}

const char *compared_row_status(const struct compared_row *row)
{
    if (row->item->subject == SUBJECT_OPERATION && !row->is_on_side[SIDE_OLD])
        return "added";
    if (row->item->subject == SUBJECT_OPERATION && !row->is_on_side[SIDE_NEW])
        return "removed";
    return verdict_name(row->verdict);
}

char *diff_side_title(const struct comparison *comparison, int side)
{
    const GPtrArray *runs = comparison->runs[side];
    g_autofree char *path = text_printable(((const struct diff_run *)runs->pdata[0])->path);

    return runs->len > 1 ? g_strdup_printf("%s and %u more", path, runs->len - 1)
                         : g_steal_pointer(&path);
}

char *diff_title(const struct comparison *comparison)
{
    g_autofree char *old = diff_side_title(comparison, SIDE_OLD);
    g_autofree char *new = diff_side_title(comparison, SIDE_NEW);

    return g_strjoin(" → ", old, new, NULL);
}

bool comparison_has_several_runs(const struct comparison *comparison)
{
    return comparison->runs[SIDE_OLD]->len + comparison->runs[SIDE_NEW]->len > 2;
}
