/* The report for a person at a terminal. */
#include "output/format.h"

#include "output/text/sections.h"

#include <math.h>

#define PROCESSES_NAMED 3U
#define WARNINGS_SHOWN 20U
#define TITLE_WIDTH 60U

static void print_title(struct page *page, const struct report *report)
{
    g_autoptr(GString) title = g_string_new(NULL);
    guint named = MIN(report->processes->len, PROCESSES_NAMED);

    for (guint i = 0; i < named; i++) {
        const struct process *process =
            catalog_process(report->catalog, g_array_index(report->processes, uint32_t, i));

        g_string_append_printf(title, "%s%s (%u)", i ? ", " : "", process->name, process->pid);
        if (process_workload(process))
            g_string_append_printf(title, " in %s", process_workload(process));
    }
    if (report->processes->len > named)
        g_string_append_printf(title, " and %s more",
                               as_count(page, report->processes->len - named));
    g_string_append_printf(title, "%straced for %s", named ? ", " : "",
                           as_time(page, (double)report->duration_ns));
    if (report->paused_ns)
        g_string_append_printf(title, " (and paused for %s)",
                               as_time(page, (double)report->paused_ns));
    if (!isnan(report->overhead))
        g_string_append_printf(title, ", estimated overhead %s",
                               as_percent(page, report->overhead));
    if (!isnan(report->overhead) && !isnan(report->probe_per_call_ns))
        g_string_append_printf(title, ", %s a call", as_time(page, report->probe_per_call_ns));
    page_paragraph(page, STYLE_STRONG, "", title->str);
}

static void print_losses(struct page *page, const struct report *report)
{
    const char *losses = page_keep(page, report_losses(report));
    const char *estimates = page_keep(page, report_estimates(report));

    if (losses)
        page_paragraph(page, STYLE_WARNING, "Note: ", losses);
    if (estimates)
        page_paragraph(page, STYLE_WARNING, "Note: ", estimates);
    if (!report->rows->len && !report->cpu_samples && !report->threads->len &&
        !report->caches->len && !report->memory[MEMORY_HEAP].is_measured)
        page_paragraph(page, STYLE_PLAIN, "",
                       "No calls were seen. `kprof-bpf list` shows what can be traced.");
}

static const char *with_mean(struct page *page, const struct row *row)
{
    return page_format(page, "%s (%s%s%s)", page_keep(page, cells_fit(row->title, TITLE_WIDTH)),
                       as_time(page, stats_mean(row_stats(row))),
                       row->device.count ? " on the device" : "",
                       row_stats_are_probes(row) ? ", " MOSTLY_PROBES : "");
}

static void print_bottlenecks(struct page *page, const struct report *report)
{
    const GPtrArray *rows = report->summary.bottlenecks;
    g_autoptr(GString) list = g_string_new(NULL);

    if (!rows->len)
        return;
    g_string_printf(list, "mean above %s: ", as_time(page, (double)report->options.bottleneck_ns));
    for (guint i = 0; i < rows->len; i++)
        g_string_append_printf(list, "%s%s", i ? ", " : "", with_mean(page, rows->pdata[i]));
    page_paragraph(page, STYLE_ALERT, "  Bottlenecks  ", list->str);
}

static void print_spread(struct page *page, const struct stats *times)
{
    static const char *const keys[] = {"min_ns", "median_ns", "mean_ns",
                                       "p95_ns", "p99_ns",    "max_ns"};
    g_autoptr(GString) list = g_string_new(NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        const struct column *column = column_find(TABLE_stats, keys[i]);

        list_text(list, ", ",
                  page_format(page, "%s %s", column->title,
                              as_value(page, column->unit, column->get(NULL, times))));
    }
    page_paragraph(page, STYLE_PLAIN, "  Host time    ", g_string_ascii_down(list)->str);
}

static void print_summary(struct page *page, const struct report *report)
{
    const struct summary *summary = &report->summary;
    g_autoptr(GString) calls = g_string_new(as_count(page, summary->total_operations));

    if (!summary->total_operations)
        return;
    page_heading(page, "Summary");
    if (!isnan(summary->ops_per_second))
        g_string_append_printf(calls, " (%s a second)", as_number(page, summary->ops_per_second));
    g_string_append_printf(calls, ", %s slower than %s", as_count(page, summary->slow_operations),
                           as_time(page, (double)report->options.slow_ns));
    page_paragraph(page, STYLE_PLAIN, "  Calls        ", calls->str);
    if (summary->all.histogram.count)
        print_spread(page, &summary->all);
    if (summary->slowest != summary->fastest)
        page_paragraph(page, STYLE_PLAIN, "  By mean      ",
                       page_format(page, "slowest %s, fastest %s",
                                   with_mean(page, summary->slowest),
                                   with_mean(page, summary->fastest)));
    print_bottlenecks(page, report);
    print_partial(page, report, ROWS_ALL);
}

static void print_findings(struct page *page, const struct report *report)
{
    if (report->findings->len)
        page_heading(page, "Findings");
    for (guint i = 0; i < report->findings->len; i++)
        page_paragraph(page, STYLE_PLAIN, "  - ",
                       g_array_index(report->findings, struct finding, i).text);
}

static void print_warnings(struct page *page, const struct report *report)
{
    guint shown = lines_shown(report, report->warnings->len, WARNINGS_SHOWN);

    if (shown)
        page_heading(page, "Warnings");
    for (guint i = 0; i < shown; i++)
        page_paragraph(page, STYLE_WARNING, "  - ", report->warnings->pdata[i]);
    print_lines_left_out(page, report->warnings->len, shown);
}

bool write_text(FILE *out, const struct report *report, const struct write_options *options,
                G_GNUC_UNUSED GError **error)
{
    static section *const sections[] = {
        print_title,        print_losses,        print_threads,       print_origins,
        print_device_times, print_host_times,    print_call_splits,   print_work,
        print_bandwidth,    print_devices,       print_memory,        print_heap_by_operation,
        print_caches,       print_counters,      print_tree,          print_waits,
        print_hot_totals,   print_hot_functions, print_slowest_calls, print_recent_calls,
        print_summary,      print_findings,      print_warnings,
    };
    struct page page = {out, options->colour, g_string_chunk_new(4096)};

    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++)
        sections[i](&page, report);
    g_string_chunk_free(page.texts);
    return true;
}
