#include "diff/gate.h"

#include <math.h>

static bool has_operations(const struct comparison *comparison)
{
    for (guint i = 0; i < comparison->rows->len; i++)
        if (g_array_index(comparison->rows, struct compared_row, i).item->subject ==
            SUBJECT_OPERATION)
            return true;
    return false;
}

/*
 * The sums of an excerpt grow with its length and with the load, so they count only if they are
 * named. They also stay put when a busy server gets slower, which the mean does not.
 */
static unsigned choose_metrics(const struct comparison *comparison)
{
    unsigned named = comparison->request.fail_on;
    unsigned usual =
        METRIC_BIT(METRIC_MEDIAN) | METRIC_BIT(METRIC_BEST) | METRIC_BIT(METRIC_BANDWIDTH);

    if (named)
        return named |
               (named & METRIC_BIT(METRIC_TOTAL) && !comparison->is_whole ? METRIC_BIT(METRIC_MEAN)
                                                                          : 0);
    if (!comparison->is_whole)
        return usual | METRIC_BIT(METRIC_MEAN);
    if (has_operations(comparison))
        return usual | METRIC_BIT(METRIC_TOTAL);
    return METRIC_BIT(METRIC_CPU) | METRIC_BIT(METRIC_WAIT);
}

char *gate_describe(const struct compared_row *row, enum metric metric)
{
    const struct change *change = &row->changes[metric];
    const char *words = metric_facts[metric].words;

    if (isnan(change->percent))
        return g_strdup_printf("the %s of %s grew from nothing", words, row->item->title);
    return g_strdup_printf("the %s of %s changed by %+.1f%%", words, row->item->title,
                           change->percent);
}

static bool is_beyond_limit(const struct comparison *comparison, const struct compared_row *row,
                            enum metric metric)
{
    return change_worse_by(&row->changes[metric], metric) > comparison->request.fail_above_percent;
}

static const char *why_unsure(const struct comparison *comparison)
{
    return MIN(comparison->runs[SIDE_OLD]->len, comparison->runs[SIDE_NEW]->len) > 1
               ? "but runs of one side differ too much to tell that from noise"
               : "but that cannot be told from noise; give several runs with --old and --new";
}

/* Why the gate cannot vouch for a figure that did not fail; NULL if it can. */
static char *reservation(const struct comparison *comparison, const struct compared_row *row,
                         enum metric metric)
{
    const struct change *change = &row->changes[metric];
    const char *words = metric_facts[metric].words;
    bool is_on_one_side = !isnan(change->values[SIDE_OLD]) != !isnan(change->values[SIDE_NEW]);

    if (is_on_one_side)
        return g_strdup_printf("only the %s side has the %s of %s",
                               isnan(change->values[SIDE_NEW]) ? "old" : "new", words,
                               row->item->title);
    if (change->doubt && (change->verdict != VERDICT_NONE || metric != METRIC_BANDWIDTH))
        return g_strdup_printf("the %s of %s is not fully known: %s", words, row->item->title,
                               change->doubt);
    /* Among hundreds of sampled functions, some always pass the limit by chance. */
    if (!is_beyond_limit(comparison, row, metric) || change->verdict == VERDICT_TINY ||
        (metric == METRIC_CPU && !row->item->is_sum && change->verdict == VERDICT_NOISE))
        return NULL;
    g_autofree char *text = gate_describe(row, metric);

    return g_strconcat(text, ", ", why_unsure(comparison), NULL);
}

/* The first that applies: one is enough to send the reader to the row. */
static char *row_reservation(const struct comparison *comparison, const struct compared_row *row)
{
    enum metric total = total_metric(row->item->subject);
    bool is_matched = row->is_on_side[SIDE_OLD] && row->is_on_side[SIDE_NEW];
    char *text = NULL;

    /* Unless it is named, the best stretch is only a second look at the median. */
    unsigned vouched = (comparison->gated & ~METRIC_BIT(METRIC_BEST)) | comparison->request.fail_on;

    for (int metric = 0; !text && metric < METRIC_COUNT; metric++)
        if (vouched & METRIC_BIT(metric))
            text = reservation(comparison, row, metric);
    if (text && total == METRIC_TOTAL && !is_matched) {
        g_free(text);
        return row->verdict == VERDICT_TINY
                   ? NULL
                   : g_strdup_printf("only the %s side has %s",
                                     row->is_on_side[SIDE_OLD] ? "old" : "new", row->item->title);
    }
    if (text || comparison->request.fail_on || comparison->gated & METRIC_BIT(total) ||
        total != METRIC_TOTAL || row->changes[total].verdict != VERDICT_SLOWER ||
        !is_beyond_limit(comparison, row, total))
        return text;
    g_autofree char *change = gate_describe(row, total);

    return g_strconcat(change,
                       ", but these runs do not cover a program to its end; if they did the same "
                       "work, add --fail-on total",
                       NULL);
}

/* Returns the METRIC_BIT of the figures that both sides have. */
static unsigned check_row(struct comparison *comparison, struct compared_row *row)
{
    unsigned checked = 0;

    for (int metric = 0; metric < METRIC_COUNT; metric++) {
        struct change *change = &row->changes[metric];

        if (!(comparison->gated & METRIC_BIT(metric)) || change->verdict == VERDICT_NONE)
            continue;
        checked |= METRIC_BIT(metric);
        change->fails = change->verdict == VERDICT_SLOWER &&
                        change->sure_share * change_worse_by(change, metric) >
                            comparison->request.fail_above_percent;
        row->fails |= change->fails;
    }
    char *text = row->fails ? NULL : row_reservation(comparison, row);

    if (text)
        g_ptr_array_add(comparison->unchecked, text);
    if (row->fails)
        row->verdict = VERDICT_SLOWER;
    comparison->failures += row->fails;
    return checked;
}

static const char *why_nothing(const struct comparison *comparison)
{
    if (has_operations(comparison) || !comparison->rows->len)
        return "the runs have no operation in common";
    return comparison->request.fail_on
               ? "the runs have only samples or waits; use --fail-on cpu or wait"
               : "the runs have only samples or waits, and do not cover a program to its end; if "
                 "they did the same work, add --fail-on cpu or wait";
}

void gate_apply(struct comparison *comparison)
{
    unsigned checked = 0;

    if (isnan(comparison->request.fail_above_percent))
        return;
    comparison->gated = choose_metrics(comparison);
    for (guint i = 0; i < comparison->rows->len; i++)
        checked |= check_row(comparison, &g_array_index(comparison->rows, struct compared_row, i));
    for (int metric = 0; metric < METRIC_COUNT; metric++) {
        enum subject subject = metric_facts[metric].subject;

        if (!(comparison->request.fail_on & ~checked & METRIC_BIT(metric)))
            continue;
        if (subject != SUBJECT_OPERATION && !comparison->refusal)
            comparison->refusal = g_strdup_printf(
                "--fail-on %s has nothing to check: record both sides with %s",
                metric_facts[metric].name, subject == SUBJECT_CPU ? "--cpu" : "--wall");
        else if (subject == SUBJECT_OPERATION && (checked || comparison->common))
            g_ptr_array_add(
                comparison->unchecked,
                g_strdup_printf("no operation has a %s on both sides", metric_facts[metric].words));
    }
    if (!checked && !comparison->common && !comparison->refusal)
        comparison->refusal =
            g_strconcat("--fail-above has nothing to check: ", why_nothing(comparison), NULL);
}
