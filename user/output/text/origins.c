/* The tables of --by operator and --by caller. */
#include "output/text/sections.h"

#define ORIGINS_SHOWN 20U

static void print_uses(struct page *page, const struct report *report, const char *title,
                       const GArray *uses)
{
    struct text_table table = text_table_new(
        page, report, title, TABLE_origin_use,
        uses == report->operators
            ? "device_ns,device_share,total_device_ns,samples,cpu_ns,cpu_share,total_samples"
            : "device_ns,device_share,samples,cpu_ns,cpu_share");

    table.most = lines_shown(report, uses->len, ORIGINS_SHOWN);
    for (guint i = 0; i < uses->len; i++) {
        const struct origin_use *use = &g_array_index(uses, struct origin_use, i);

        text_table_add(&table,
                       as_qualified(page, use->title, use->is_estimate ? "estimated" : NULL), use);
    }
    if (text_table_print(&table))
        print_partial(page, report, ROWS_COMMANDS);
}

void print_origins(struct page *page, const struct report *report)
{
    print_uses(page, report, "By operator", report->operators);
    print_uses(page, report, "By caller", report->callers);
}
