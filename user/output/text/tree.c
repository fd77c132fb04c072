#include "output/text/sections.h"

#include "model/table.h"

#define TREE_LINES_SHOWN 40U
#define INDENTS_MAX 12U

static const char *counters_per_call(struct page *page, const struct tree_node *node)
{
    g_autoptr(GString) list = g_string_new(node->count ? "per call: " : "so far: ");

    for (guint i = 0; i < node->counters->len; i++) {
        const struct counter *counter = &g_array_index(node->counters, struct counter, i);

        g_string_append_printf(
            list, "%s%s %s", i ? ", " : "", counter->name,
            as_number(page, (double)counter->amount / (double)MAX(node->count, 1)));
    }
    return page_format(page, "%s", list->str);
}

static void add_node(struct text_table *table, const struct tree_node *node)
{
    struct page *page = table->page;
    struct partiality partiality = partiality_of(table->report, node->operation);
    const char *level = node->depth > INDENTS_MAX ? page_format(page, "[%u] ", node->depth) : "";
    const char *name = as_qualified(
        page, report_operation_title(table->report, node->operation),
        column_get(TABLE_operation, "time_caveat", table->report, node->operation).text);
    struct grid_line *line =
        text_table_add(table,
                       page_format(page, "%*s%s%s%s", 2 * (int)MIN(node->depth, INDENTS_MAX), "",
                                   level, name, node->is_estimate ? " (estimated)" : ""),
                       node);

    line->style = node->operation->kind == KIND_MARKER ? STYLE_STRONG : STYLE_PLAIN;
    line->note = node->counters->len ? counters_per_call(page, node) : NULL;
    line->note_style = STYLE_FAINT;
    text_table_warn(table, partiality.self_holds_partial ? SELF_HOLDS_PARTIAL : NULL);
    text_table_cover(table, partiality.covered_share);
}

static const struct tree_node *node_at(const struct report *report, guint index)
{
    return &g_array_index(report->tree, struct tree_node, index);
}

static int heaviest_first(const void *left, const void *right)
{
    return DESCENDING(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* A tree that is too long loses the branches with the least time, and not its last ones. */
static uint64_t least_weight_shown(const struct report *report, guint shown)
{
    g_autoptr(GArray) weights = g_array_new(FALSE, FALSE, sizeof(uint64_t));

    for (guint i = 0; i < report->tree->len; i++)
        g_array_append_vals(weights, &node_at(report, i)->weight_ns, 1);
    g_array_sort(weights, heaviest_first);
    return g_array_index(weights, uint64_t, shown - 1);
}

/* Without nesting or counters, the tree would only repeat the table of host times. */
static bool tree_says_more(const struct report *report)
{
    for (guint i = 0; i < report->tree->len; i++)
        if (node_at(report, i)->depth || node_at(report, i)->counters->len)
            return true;
    return false;
}

void print_tree(struct page *page, const struct report *report)
{
    if (!tree_says_more(report))
        return;
    struct text_table table = text_table_new(page, report, "Call tree", TABLE_tree_node,
                                             "count,total_ns,self_ns,mean_ns,device_ns");
    guint shown = lines_shown(report, report->tree->len, TREE_LINES_SHOWN);
    uint64_t least_ns = least_weight_shown(report, shown);

    for (guint i = 0; i < report->tree->len && table.lines < shown; i++)
        if (node_at(report, i)->weight_ns >= least_ns)
            add_node(&table, node_at(report, i));
    text_table_print(&table);
    print_lines_left_out(page, report->tree->len, shown);
}
