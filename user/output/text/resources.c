#include "output/text/sections.h"

#include <inttypes.h>
#include <math.h>

#define CACHES_SHOWN 20U
#define CAUSES_SHOWN 5U
#define FRAMES_SHOWN 4U
#define LEAST_CAUSE_SHARE 0.01
#define NOTABLE_OVERHEAD 0.05

void print_bandwidth(struct page *page, const struct report *report)
{
    static const struct {
        enum direction direction;
        const char *name;
    } lines[] = {
        {DIRECTION_H2D, "to device"},
        {DIRECTION_D2H, "from device"},
        {DIRECTION_D2D, "on device"},
        {DIRECTION_NONE, "total"},
    };
    const struct bandwidth *total = &report->bandwidth[DIRECTION_NONE];
    struct text_table table = text_table_new(page, report, "Bandwidth", TABLE_bandwidth,
                                             "bytes,gbps,at_least_gbps,share_of_peak");

    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++)
        if (report->bandwidth[lines[i].direction].bytes)
            text_table_add(&table, lines[i].name, &report->bandwidth[lines[i].direction]);
    if (text_table_print(&table) && !isnan(total->at_least_gbps))
        page_paragraph(page, STYLE_FAINT, "",
                       "\"At least\" is a lower bound, from enqueue to proven completion, for "
                       "transfers with no device time.");
    if (total->bytes)
        print_partial(page, report, ROWS_TRANSFERS);
    if (total->bytes && report->has_unseen_work)
        page_paragraph(page, STYLE_WARNING, "",
                       "These are the traced transfers only; see the warnings.");
}

static const char *as_idle_cause(struct page *page, const struct report *report,
                                 const struct idle_cause *cause)
{
    const char *stack = as_stack(page, report, cause->stack, cause->parent, FRAMES_SHOWN);
    bool precedes = cause->kind == IDLE_HOST_CODE || cause->kind == IDLE_START_UP;
    bool is_outside = !cause->steady_ns && !precedes && cause->kind != IDLE_ENDING;

    return page_format(page, "%s (%s%s%s): %s%s%s", as_time(page, (double)cause->total_ns),
                       as_percent(page, (double)cause->total_ns / (double)report->duration_ns),
                       cause->is_estimate ? ", estimated" : "",
                       is_outside ? ", outside the steady state" : "", cause->words,
                       !stack     ? ""
                       : precedes ? ", which was queued in "
                                  : ", in ",
                       stack ?: "");
}

static const char *explain_device(struct page *page, const struct report *report,
                                  const struct device_use *device)
{
    g_autoptr(GString) notes = g_string_new(device->verdict);
    double least_ns =
        report->options.detailed ? 0 : LEAST_CAUSE_SHARE * (double)report->duration_ns;

    if (device->gap)
        return page_format(page, "busy at least this long: %s", device->gap);
    if (report->options.is_narrowed)
        return "commands that --name leaves out count as idle time";
    if (!device->idle)
        return "why it was idle is not known: commands came too late, or merged runs overlap";
    for (guint i = 0; i < lines_shown(report, device->idle->len, CAUSES_SHOWN); i++) {
        const struct idle_cause *cause = &g_array_index(device->idle, struct idle_cause, i);

        if ((double)cause->total_ns >= least_ns)
            list_text(notes, "\nidle ", as_idle_cause(page, report, cause));
    }
    uint64_t idle_ns = report->duration_ns - MIN(device->busy_ns, report->duration_ns);

    if ((double)MIN(report->overhead_ns, idle_ns) >= NOTABLE_OVERHEAD * (double)report->duration_ns)
        g_string_append_printf(notes, "\nup to %s of the idle time is this tool's own overhead",
                               as_time(page, (double)MIN(report->overhead_ns, idle_ns)));
    return page_format(page, "%s", notes->str);
}

void print_devices(struct page *page, const struct report *report)
{
    struct text_table table = text_table_new(page, report, "Device", TABLE_device_use,
                                             "commands,busy_ns,busy_share,idle_share");

    for (guint i = 0; i < report->devices->len; i++) {
        const struct device_use *device = &g_array_index(report->devices, struct device_use, i);
        struct grid_line *line = text_table_add(&table, device->name, device);

        line->note = explain_device(page, report, device);
        line->note_style = device->idle ? STYLE_PLAIN : STYLE_WARNING;
    }
    text_table_print(&table);
}

void print_memory(struct page *page, const struct report *report)
{
    static const char *const names[] = {[MEMORY_DEVICE] = "device", [MEMORY_HEAP] = "heap"};
    struct text_table table = text_table_new(page, report, "Memory allocated while traced",
                                             TABLE_memory_use, MEMORY_LAYOUT(""));

    for (int space = 0; space < MEMORY_SPACE_COUNT; space++) {
        const struct memory_use *use = &report->memory[space];
        const char *mark = use->is_partial ? " (partial)" : "";

        if (!use->is_measured)
            continue;
        text_table_add(&table, page_format(page, "%s%s", names[space], mark), use);
        text_table_cover(&table, use->covered_share);
    }
    text_table_print(&table);
}

void print_caches(struct page *page, const struct report *report)
{
    struct text_table table = text_table_new(page, report, "Caches", TABLE_cache,
                                             "lookups,hits,misses,evictions,hit_rate");

    table.most = lines_shown(report, report->caches->len, CACHES_SHOWN);
    for (guint i = 0; i < report->caches->len; i++) {
        const struct cache *cache = &g_array_index(report->caches, struct cache, i);

        text_table_add(&table, cache->name, cache);
        text_table_cover(&table, cache->covered_share);
    }
    text_table_print(&table);
}

void print_counters(struct page *page, const struct report *report)
{
    GArray *grid = grid_new(&(struct grid_line){.cells = {"Counters outside any scope", "Sum"}});

    for (guint i = 0; i < report->counters->len; i++) {
        const struct counter *counter = &g_array_index(report->counters, struct counter, i);

        grid_add(grid, &(struct grid_line){.cells = {counter->name, page_format(page, "%" PRId64,
                                                                                counter->amount)}});
    }
    if (page_grid(page, grid))
        print_partial(page, report, ROWS_MARKERS);
}
