#include "diff/tables.h"

#include "diff/gate.h"

#include <math.h>

#define UNCHANGED_SHOWN 10U

static const char *as_change(struct page *page, double percent)
{
    if (isnan(percent))
        return "";
    if (percent >= 899.5)
        return page_format(page, "×%s", as_number(page, 1 + percent / 100));
    return fabs(percent) < 0.5 ? "0%" : page_format(page, "%+.0f%%", percent);
}

static const char *as_judged_change(struct page *page, const struct change *change)
{
    bool is_new = change->values[SIDE_OLD] == 0 && change->values[SIDE_NEW] > 0;
    const char *text = is_new ? "new" : as_change(page, change->percent);

    if (change->verdict == VERDICT_UNCLEAR)
        return page_format(page, "?%s", text);
    return change->verdict == VERDICT_NOISE || change->verdict == VERDICT_TINY
               ? page_format(page, "~%s", text)
               : text;
}

static const char *as_time_change(struct page *page, double ns)
{
    if (isnan(ns) || ns == 0)
        return isnan(ns) ? "" : "0";
    return page_format(page, "%c%s", ns > 0 ? '+' : '-', as_time(page, fabs(ns)));
}

/* The new side's, or else the old one's. */
static double latest(const struct compared_row *row, enum metric metric)
{
    return row->changes[metric].values[row->is_on_side[SIDE_NEW] ? SIDE_NEW : SIDE_OLD];
}

static const char *probe_mark(const struct compared_row *row)
{
    return row->is_mostly_probes ? " [" MOSTLY_PROBES "]" : "";
}

static const char *row_name(struct page *page, const struct compared_row *row)
{
    const struct row *first = row->item->rows->pdata[0];
    bool only_queues = row->timing == TIMING_HOST && first->is_asynchronous;

    return page_format(page, "%s%s%s%s", row->item->title, only_queues ? " [enqueue]" : "",
                       row->is_partial ? " [partial]" : "", probe_mark(row));
}

/* What the columns do not show: real changes that the median does not share, and gaps. */
static const char *row_note(struct page *page, const struct compared_row *row)
{
    static const enum metric unshown[] = {METRIC_MEAN, METRIC_BEST, METRIC_P99};
    const char *doubt = row->changes[METRIC_MEDIAN].doubt ?: row->changes[METRIC_TOTAL].doubt;
    GString *note = g_string_new(NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(unshown); i++) {
        const struct change *change = &row->changes[unshown[i]];

        if (change->verdict >= VERDICT_FASTER &&
            change->verdict != row->changes[METRIC_MEDIAN].verdict)
            list_text(note, "; ",
                      page_format(page, "%s %s → %s", metric_facts[unshown[i]].words,
                                  as_time(page, change->values[SIDE_OLD]),
                                  as_time(page, change->values[SIDE_NEW])));
    }
    if (doubt)
        list_text(note, "; ", doubt);
    return page_keep(page, g_string_free(note, !note->len));
}

static const char *row_reason(struct page *page, const struct compared_row *row)
{
    enum metric total = total_metric(row->item->subject);

    if (row->verdict < VERDICT_FASTER)
        return NULL;
    if (row->changes[total].verdict == row->verdict)
        return page_format(page, "%s: %s", page_keep(page, gate_describe(row, total)),
                           as_time_change(page, row->change_ns));
    for (int metric = 0; metric < METRIC_COUNT; metric++)
        if (row->changes[metric].verdict == row->verdict)
            return page_keep(page, gate_describe(row, metric));
    return NULL;
}

/* The rows of one table. */
static GPtrArray *rows_shown(const struct comparison *comparison, enum subject subject,
                             enum timing timing, unsigned *left_out)
{
    GPtrArray *shown = g_ptr_array_new();
    unsigned unchanged = 0;

    for (guint i = 0; i < comparison->rows->len; i++) {
        struct compared_row *row = &g_array_index(comparison->rows, struct compared_row, i);

        if (row->item->subject != subject || row->timing != timing)
            continue;
        unchanged += row->verdict == VERDICT_NOISE;
        if (!left_out || comparison->request.tiny_ns == 0 || row->item->is_sum ||
            row->verdict > VERDICT_TINY ||
            (row->verdict == VERDICT_NOISE && unchanged <= UNCHANGED_SHOWN))
            g_ptr_array_add(shown, row);
        else
            ++*left_out;
    }
    return shown;
}

static struct diff_cell time_cell(struct page *page, double ns)
{
    return (struct diff_cell){as_time(page, ns), ns};
}

static struct diff_cell gap_cell(struct page *page, const struct compared_row *row)
{
    return (struct diff_cell){as_time_change(page, row->change_ns), row->change_ns};
}

static struct diff_cell change_cell(struct page *page, const struct change *change)
{
    return (struct diff_cell){as_judged_change(page, change), change->percent};
}

static struct diff_cell spread_cell(struct page *page, const struct change *change)
{
    double percent = change->spread_percent;

    return (struct diff_cell){isnan(percent) ? "" : page_format(page, "%.0f%%", percent), percent};
}

static struct diff_cell number_cell(struct page *page, double number)
{
    return (struct diff_cell){as_number(page, number), number};
}

static struct diff_cell words_cell(const char *text)
{
    return (struct diff_cell){text, NAN};
}

static GArray *lines_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct diff_line));
}

static struct diff_table of_operations(struct page *page, const struct comparison *comparison,
                                       enum timing timing, unsigned *left_out)
{
    g_autoptr(GPtrArray) rows = rows_shown(comparison, SUBJECT_OPERATION, timing, left_out);
    struct diff_table table = {{timing == TIMING_DEVICE ? "Device time" : "Host time", "Calls",
                                "Change", "Total", "Gap", "Change", "Spread", "Median", "Change",
                                "Verdict"},
                               lines_new()};
    bool counts_differ = false;

    for (guint i = 0; i < rows->len; i++)
        counts_differ |=
            ((struct compared_row *)rows->pdata[i])->changes[METRIC_CALLS].percent != 0;
    for (guint i = 0; i < rows->len; i++) {
        const struct compared_row *row = rows->pdata[i];
        const struct change *changes = row->changes;
        double calls = round(latest(row, METRIC_CALLS));
        double more_calls = changes[METRIC_CALLS].percent;
        struct diff_line line = {{words_cell(row_name(page, row)),
                                  {as_count(page, (uint64_t)calls), calls},
                                  {counts_differ ? as_change(page, more_calls) : "", more_calls},
                                  time_cell(page, latest(row, METRIC_TOTAL)),
                                  gap_cell(page, row),
                                  change_cell(page, &changes[METRIC_TOTAL]),
                                  spread_cell(page, &changes[METRIC_TOTAL]),
                                  time_cell(page, latest(row, METRIC_MEDIAN)),
                                  change_cell(page, &changes[METRIC_MEDIAN]),
                                  words_cell(compared_row_status(row))},
                                 row->verdict,
                                 row_reason(page, row),
                                 row_note(page, row)};

        g_array_append_val(table.lines, line);
    }
    return table;
}

static struct diff_table of_bandwidth(struct page *page, const GArray *rows)
{
    struct diff_table table = {{"Bandwidth", "Old GB/s", "New GB/s", "Change", "Spread", "Verdict"},
                               lines_new()};

    for (guint i = 0; i < rows->len; i++) {
        const struct compared_row *row = &g_array_index(rows, struct compared_row, i);
        const struct change *change = &row->changes[METRIC_BANDWIDTH];

        if (row->verdict == VERDICT_TINY ||
            (isnan(change->values[SIDE_OLD]) && isnan(change->values[SIDE_NEW])))
            continue;
        struct diff_line line = {
            .cells = {words_cell(page_format(page, "%s%s", row->item->title, probe_mark(row))),
                      number_cell(page, change->values[SIDE_OLD]),
                      number_cell(page, change->values[SIDE_NEW]), change_cell(page, change),
                      spread_cell(page, change), words_cell(verdict_name(change->verdict))},
            .verdict = change->verdict};

        g_array_append_val(table.lines, line);
    }
    return table;
}

static struct diff_table of_threads(struct page *page, const struct comparison *comparison,
                                    enum subject subject, unsigned *left_out)
{
    g_autoptr(GPtrArray) rows = rows_shown(comparison, subject, TIMING_HOST, left_out);
    struct diff_table table = {{subject == SUBJECT_CPU ? "On CPU, from samples" : "Blocked on",
                                "Old", "New", "Gap", "Change", "Spread", "Verdict"},
                               lines_new()};

    for (guint i = 0; i < rows->len; i++) {
        const struct compared_row *row = rows->pdata[i];
        const struct change *change = &row->changes[total_metric(subject)];
        struct diff_line line = {
            .cells = {words_cell(row->item->title), time_cell(page, change->values[SIDE_OLD]),
                      time_cell(page, change->values[SIDE_NEW]), gap_cell(page, row),
                      change_cell(page, change), spread_cell(page, change),
                      words_cell(compared_row_status(row))},
            .verdict = row->verdict,
            .reason = row_reason(page, row)};

        g_array_append_val(table.lines, line);
    }
    return table;
}

static void clear_table(void *table)
{
    g_array_unref(((struct diff_table *)table)->lines);
}

GArray *diff_tables(struct page *page, const struct comparison *comparison, unsigned *left_out)
{
    GArray *tables = g_array_new(FALSE, FALSE, sizeof(struct diff_table));
    const struct diff_table all[] = {
        of_operations(page, comparison, TIMING_DEVICE, left_out),
        of_operations(page, comparison, TIMING_HOST, left_out),
        of_bandwidth(page, comparison->rows),
        of_threads(page, comparison, SUBJECT_CPU, left_out),
        of_threads(page, comparison, SUBJECT_WAIT, left_out),
    };

    g_array_set_clear_func(tables, clear_table);
    return g_array_append_vals(tables, all, G_N_ELEMENTS(all));
}

const char *diff_side_line(struct page *page, const struct comparison *comparison, int side)
{
    return page_format(page, "%s, %s%s from %s", page_keep(page, diff_side_title(comparison, side)),
                       comparison->runs[side]->len > 1 ? "typically " : "",
                       as_time(page, comparison_duration_ns(comparison, side)),
                       page_keep(page, report_timestamp(comparison_report(comparison, side, 0))));
}

const char *diff_legend(struct page *page, const struct comparison *comparison)
{
    return page_format(page, "~ under %g%%, tiny, or %s.   ? too little evidence to tell.",
                       comparison->thresholds.noise_percent,
                       comparison_has_several_runs(comparison) ? "within the spread between runs"
                                                               : "not steady through the run");
}
