#include "output/text/sections.h"

#include "model/table.h"

#include <math.h>

#define ROWS_SHOWN 40U
#define NOTABLE_SPEEDUP 1.05

struct row_table {
    const char *title;
    const char *layout;
    const char *order; /* the column to sort by, largest first; NULL keeps the report's order */
    void (*add)(struct text_table *table, const struct row *row); /* if the row belongs there */
};

static int largest_first(const void *left, const void *right, void *by)
{
    const struct column *column = by;
    uint64_t one = column->get(NULL, *(void *const *)left).whole;
    uint64_t other = column->get(NULL, *(void *const *)right).whole;

    return DESCENDING(one, other);
}

static bool print_rows(struct page *page, const struct report *report, struct row_table kind)
{
    struct text_table table = text_table_new(page, report, kind.title, TABLE_row, kind.layout);
    g_autoptr(GPtrArray) rows = g_ptr_array_new();

    g_ptr_array_extend(rows, report->rows, NULL, NULL);
    if (kind.order)
        g_ptr_array_sort_with_data(rows, largest_first, (void *)column_find(TABLE_row, kind.order));
    table.most = lines_shown(report, rows->len, ROWS_SHOWN);
    for (guint i = 0; i < rows->len; i++)
        kind.add(&table, rows->pdata[i]);
    return text_table_print(&table);
}

static enum text_style style_for(const struct report *report, const struct stats *times)
{
    return stats_mean(times) > (double)report->options.bottleneck_ns ? STYLE_ALERT : STYLE_PLAIN;
}

static struct grid_line *add_row(struct text_table *table, const struct row *row)
{
    struct grid_line *line = text_table_add(table, row->title, row);

    text_table_cover(table, row->partiality.covered_share);
    return line;
}

static void add_device_times(struct text_table *table, const struct row *row)
{
    if (!row->device.count)
        return;
    add_row(table, row)->style = style_for(table->report, &row->device);
    if (row->device.histogram.count < row->device.count)
        text_table_warn(table, page_format(table->page,
                                           "percentiles of %s of these; the rest lost their detail",
                                           as_count(table->page, row->device.histogram.count)));
}

static void add_device_spread(struct text_table *table, const struct row *row)
{
    if (row->device.count)
        add_row(table, row);
}

static void add_host_spread(struct text_table *table, const struct row *row)
{
    const char *mark = row->probe_weight == PROBES_FILL_TOTAL ? " (" MOSTLY_PROBES ")" : "";

    if (!row->count)
        return;
    text_table_add(table, page_format(table->page, "%s%s", row->title, mark), row);
    text_table_cover(table, row->partiality.covered_share);
}

static const char *sources_of(const GPtrArray *rows)
{
    bool has[ENUM_END(TIME_SOURCES)] = {0};

    for (guint i = 0; i < rows->len; i++)
        has[((const struct row *)rows->pdata[i])->source] = true;
    if (has[SOURCE_DEVICE] && has[SOURCE_RUNTIME])
        return "Source: partly the device's own timestamps, partly the host's clock in the CPU "
               "runtime.";
    return has[SOURCE_DEVICE] ? "Source: the device's own timestamps."
                              : "Source: the host's clock, in the CPU runtime.";
}

void print_device_times(struct page *page, const struct report *report)
{
    static const struct row_table times = {"Device time",
                                           "device_count=Runs,device_total_ns,device_share,device_"
                                           "mean_ns,device_median_ns,device_p99_ns,"
                                           "device_max_ns,queued_mean_ns=Queued",
                                           "device_total_ns", add_device_times};
    static const struct row_table spread = {
        "Device time, spread", "device_min_ns,device_p95_ns,device_stddev_ns,ops_per_second",
        "device_total_ns", add_device_spread};

    if (print_rows(page, report, times))
        page_paragraph(page, STYLE_FAINT, "", sources_of(report->rows));
    if (report->options.detailed)
        print_rows(page, report, spread);
}

static void add_host_times(struct text_table *table, const struct row *row)
{
    if (!row->count)
        return;
    struct grid_line *line = text_table_add(table, row->title, row);
    double probes = column_get(TABLE_row, "probe_share", NULL, row).number;

    if (!isnan(probes))
        *text_table_cell(table, "probe_share") = page_format(table->page, "~%.0f%%", 100 * probes);
    if (!row->device.count && !row_stats_are_probes(row))
        line->style = style_for(table->report, &row->host);
    line->note = page_keep(table->page, row_caveats(row));
    line->note_style = STYLE_WARNING;
}

/* Gives the column's meaning, if any row has a value there. */
static void explain(struct page *page, const struct report *report, const char *key)
{
    const struct column *column = column_find(TABLE_row, key);
    bool is_shown = false;

    for (guint i = 0; i < report->rows->len; i++)
        is_shown |= column->get(report, report->rows->pdata[i]).type != NOT_MEASURED;
    if (is_shown)
        page_paragraph(page, STYLE_FAINT, "",
                       page_format(page, "%s: %s.", column->brief, column->meaning));
}

static bool has_device_time(const GPtrArray *rows, const struct operation *operation)
{
    for (guint i = 0; i < rows->len; i++) {
        const struct row *row = rows->pdata[i];

        if (row->operation == operation && row->device.count)
            return true;
    }
    return false;
}

static const char *launch_note(const GPtrArray *rows)
{
    const char *note = NULL;

    for (guint i = 0; i < rows->len; i++) {
        const struct row *row = rows->pdata[i];

        if (row->operation->kind != KIND_KERNEL || !row->host.count)
            continue;
        if (!row->device.count && !has_device_time(rows, row->operation))
            return "A kernel's host time is only the time to queue it. Those missing from a "
                   "\"Device time\" table have no measured device time. `kprof-bpf -- CMD` "
                   "measures it, and so does --inject for a running process.";
        note = "A kernel's host time is only the time to queue it.";
    }
    return note;
}

void print_host_times(struct page *page, const struct report *report)
{
    static const struct row_table times = {
        "Host time",
        "count,host_total_ns,self_ns,host_mean_ns,host_median_ns,host_p99_ns,host_max_ns,"
        "probe_share,probe_per_call_ns",
        "host_total_ns", add_host_times};
    static const struct row_table spread = {"Host time, spread",
                                            "host_min_ns,host_p95_ns,host_stddev_ns,ops_per_second",
                                            "host_total_ns", add_host_spread};

    print_rows(page, report, times);
    explain(page, report, "probe_share");
    explain(page, report, "probe_per_call_ns");
    if (launch_note(report->rows))
        page_paragraph(page, STYLE_FAINT, "", launch_note(report->rows));
    if (report->options.detailed)
        print_rows(page, report, spread);
}

static void add_transfer(struct text_table *table, const struct row *row)
{
    const struct rates *rates = &row->rates;

    if (row->operation->kind != KIND_TRANSFER ||
        (!(row->work_flags & CALL_HAS_BYTES) && isnan(rates->gbps) && isnan(rates->at_least_gbps)))
        return;
    struct grid_line *line = text_table_add(table, row->title, row);

    line->note_style = STYLE_FAINT;
    if (rates->gbps_after_first > NOTABLE_SPEEDUP * rates->gbps)
        line->note = page_format(table->page, "%s GB/s without the first, which was slower",
                                 as_number(table->page, rates->gbps_after_first));
    text_table_cover(table, row->partiality.covered_share);
}

static void list_share(struct page *page, GString *list, const char *unit, double share)
{
    if (!isnan(share))
        list_text(list, ", ", page_format(page, "%s of peak %s", as_percent(page, share), unit));
}

static void clear_cells(struct text_table *table, const char *const *keys)
{
    for (; *keys; keys++)
        *text_table_cell(table, *keys) = "";
}

static void add_work(struct text_table *table, const struct row *row)
{
    struct page *page = table->page;
    const struct rates *rates = &row->rates;
    bool has_traffic = (row->work_flags & CALL_HAS_TRAFFIC) && row->work.bytes;
    bool has_flops = (row->work_flags & CALL_HAS_FLOPS) && row->work.flops > 0;

    if (row->operation->kind == KIND_TRANSFER || !(has_traffic || has_flops))
        return;
    struct grid_line *line = text_table_add(table, row->title, row);
    g_autoptr(GString) note = g_string_new(NULL);

    /* A marker gives 0 for the kind of work that it does not count. */
    if (!has_flops)
        clear_cells(table, (const char *[]){"gflop", "gflops", "flops_per_byte", NULL});
    if (!has_traffic)
        clear_cells(table, (const char *[]){"bytes", "read_gbps", "write_gbps", "gbps", NULL});
    if (row_stats_are_probes(row))
        g_string_assign(note, "rates too low, since its time is " MOSTLY_PROBES);
    list_share(page, note, "GFLOP/s", rates->share_of_peak_gflops);
    list_share(page, note, "GB/s", rates->share_of_peak_gbps);
    if (isnan(rates->gflops) && isnan(rates->gbps))
        g_string_assign(note, "no rate, since the time of this work was not measured");
    line->note = note->len ? page_format(page, "%s", note->str) : NULL;
    text_table_cover(table, row->partiality.covered_share);
}

void print_work(struct page *page, const struct report *report)
{
    static const struct row_table work = {
        "Work", "gflop,gflops,bytes,read_gbps,write_gbps,gbps,flops_per_byte", NULL, add_work};
    static const struct row_table transfers = {
        "Transfers", "direction,bytes,gbps,at_least_gbps,share_of_peak_gbps", NULL, add_transfer};

    print_rows(page, report, work);
    print_rows(page, report, transfers);
}

static void add_heap(struct text_table *table, const struct row *row)
{
    if (!row->heap.allocations)
        return;
    text_table_add(table, row->title, row);
    text_table_cover(table, row->heap.covered_share);
    if (row->partiality.self_holds_partial)
        text_table_warn(table, HEAP_HOLDS_PARTIAL);
}

void print_heap_by_operation(struct page *page, const struct report *report)
{
    print_rows(page, report,
               (struct row_table){"Heap by operation", MEMORY_LAYOUT("heap_"),
                                  "heap_allocated_bytes", add_heap});
}
