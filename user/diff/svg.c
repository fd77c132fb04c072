#include "diff/stacks.h"

void diff_write_svg(FILE *out, const struct comparison *comparison, const struct diff_style *style)
{
    enum weight weight = diff_weight(comparison, style);
    const struct flame_unit *unit = flame_unit(weight);
    g_autoptr(FlameTree) tree = flame_tree_new();
    g_autofree char *title = diff_title(comparison);
    g_autofree char *gap = diff_why_empty(comparison, weight);
    bool is_scaled = !gap && diff_add_stacks(tree, 0, comparison, weight, style->normalize);
    g_autofree char *note = diff_stacks_note(comparison, is_scaled);
    g_autofree char *subtitle = g_strconcat(unit->meaning, note, NULL);

    flame_svg_write(
        out, tree,
        &(struct flame_style){.title = title,
                              .subtitle = subtitle,
                              .notes = gap ? (const char *const[]){gap, NULL}
                                           : (const char *const *)comparison->warnings->pdata,
                              .describe = unit->describe,
                              .is_differential = true,
                              .traced_ns = comparison_duration_ns(comparison, SIDE_OLD) +
                                           comparison_duration_ns(comparison, SIDE_NEW)});
}
