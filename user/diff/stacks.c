#include "diff/stacks.h"

static void add_weight(const struct flame_line *line, void *total)
{
    *(double *)total += line->source->is_idle ? 0 : (double)line->weight;
}

/* The mean of the side's runs. Idle waits would drown the rest, and are not drawn to scale. */
static double total_weight(const struct comparison *comparison, int side, enum weight weight)
{
    double total = 0;

    for (guint i = 0; i < comparison->runs[side]->len; i++)
        flames_walk(comparison_report(comparison, side, i), weight, add_weight, &total);
    return total / comparison->runs[side]->len;
}

char *diff_why_empty(const struct comparison *comparison, enum weight weight)
{
    for (int side = SIDE_OLD; side <= SIDE_NEW; side++) {
        for (guint i = 0; i < comparison->runs[side]->len; i++) {
            const struct report *report = comparison_report(comparison, side, i);
            const char *reason = flames_why_empty(report, weight);

            if (!reason && weight == WEIGHT_CPU && !subject_is_measured(SUBJECT_CPU, report))
                reason = "no samples were recorded, so the weight cpu is empty; record with --cpu";
            if (reason)
                return g_strconcat(side == SIDE_OLD ? "old: " : "new: ", reason, NULL);
        }
    }
    return NULL;
}

static void add_side(struct flame_tree *tree, const struct comparison *comparison, int side,
                     enum weight weight, int column, double scale)
{
    guint runs = comparison->runs[side]->len;

    for (guint i = 0; i < runs; i++)
        flame_tree_add_side(tree, comparison_report(comparison, side, i), weight, column,
                            scale / runs);
}

enum weight diff_weight(const struct comparison *comparison, const struct diff_style *style)
{
    return flames_choose_weight(comparison_report(comparison, SIDE_NEW, 0), style->weight);
}

bool diff_add_stacks(struct flame_tree *tree, int pair, const struct comparison *comparison,
                     enum weight weight, bool normalize)
{
    double old_total = normalize ? total_weight(comparison, SIDE_OLD, weight) : 0;
    double new_total = normalize ? total_weight(comparison, SIDE_NEW, weight) : 0;
    bool is_scaled = old_total > 0 && new_total > 0;

    add_side(tree, comparison, SIDE_OLD, weight, 2 * pair + FLAME_BEFORE,
             is_scaled ? new_total / old_total : 1);
    add_side(tree, comparison, SIDE_NEW, weight, 2 * pair + FLAME_AFTER, 1);
    return is_scaled;
}

char *diff_stacks_note(const struct comparison *comparison, bool is_scaled)
{
    return g_strconcat(comparison_has_several_runs(comparison) ? "; the mean of each side's runs"
                                                               : "",
                       is_scaled ? "; the old run is scaled to the new total" : "", NULL);
}
