#include "output/text/sections.h"

#include "output/wait_lines.h"

#define THREADS_SHOWN 4U
#define SPLITS_SHOWN 15U
#define WAITS_SHOWN 8U
#define IDLE_WAITS_SHOWN 4U
#define LEAST_WAIT_SHARE 0.005

static const char *thread_title(struct page *page, const struct thread_use *thread)
{
    return thread->tid ? page_format(page, "%s (%u)", thread->name ?: "thread", thread->tid)
                       : "[other]";
}

void print_threads(struct page *page, const struct report *report)
{
    const GArray *threads = report->threads;
    struct text_table table =
        text_table_new(page, report, "Threads", TABLE_thread_use,
                       "total_ns,user_share,kernel_share,runnable_share,blocked_share");
    struct thread_use working = report->all_threads;
    guint usual = report->options.splits & SPLIT_THREAD ? SPLITS_SHOWN : THREADS_SHOWN;

    working.split.blocked_ns -= report->idle_ns;
    if (threads->len > 1)
        text_table_add(&table, page_format(page, "all %s", as_count(page, threads->len)),
                       &report->all_threads)
            ->style = STYLE_STRONG;
    if (threads->len > 1 && report->idle_ns && working.split.cpu_ns)
        text_table_add(&table, "without their idle waits", &working)->style = STYLE_STRONG;
    for (guint i = 0; i < lines_shown(report, threads->len, usual); i++)
        text_table_add(&table, thread_title(page, &g_array_index(threads, struct thread_use, i)),
                       &g_array_index(threads, struct thread_use, i));
    text_table_print(&table);
}

void print_call_splits(struct page *page, const struct report *report)
{
    struct text_table table =
        text_table_new(page, report, "Where the calls' time went", TABLE_row,
                       "split_cpu_ns,cpu_share=Share,split_runnable_ns,"
                       "runnable_share=Share,split_blocked_ns,blocked_share=Share");

    table.most = lines_shown(report, report->rows->len, SPLITS_SHOWN);
    for (guint i = 0; i < report->rows->len; i++) {
        const struct row *row = report->rows->pdata[i];
        const char *caveat = row->is_split_estimated ? "estimated" : NULL;

        if (row->probe_weight == PROBES_FILL_TOTAL)
            caveat = MOSTLY_PROBES;
        if (!row->split_count)
            continue;
        text_table_add(&table, as_qualified(page, row->title, caveat), row);
        text_table_cover(&table, row->partiality.covered_share);
    }
    text_table_print(&table);
}

static const char *wait_title(struct page *page, const struct report *report,
                              const struct wait *wait)
{
    const char *name = as_in_thread(page, wait_reason_words(wait->reason), wait->thread, wait->tid);

    if (!wait->process || wait->tid || report->processes->len < 2)
        return name;
    const struct process *process = catalog_process(report->catalog, wait->process);

    return wait->is_by_process ? page_format(page, "%s [%s %u]", name, process->name, process->pid)
                               : page_format(page, "%s [%s]", name, process->name);
}

static void print_some_waits(struct page *page, const struct report *report, const GPtrArray *lines,
                             bool are_idle)
{
    struct text_table table =
        text_table_new(page, report, are_idle ? "Idle, or stuck, on" : "Blocked on", TABLE_wait,
                       "count,total_ns,threads,woken_by");
    double least_ns = report->options.detailed ? 0 : LEAST_WAIT_SHARE * (double)report->watched_ns;

    table.most = lines_shown(report, lines->len, are_idle ? IDLE_WAITS_SHOWN : WAITS_SHOWN);
    for (guint i = 0; i < lines->len; i++) {
        const struct wait *wait = &((const struct wait_line *)lines->pdata[i])->sum;

        if (wait->is_idle != are_idle || (double)wait->total_ns < least_ns)
            continue;
        struct grid_line *line = text_table_add(&table, wait_title(page, report, wait), wait);
        const char *stack = as_stack(page, report, wait->stack, 0, WAIT_LINE_FRAMES);

        if (wait->unfinished == wait->count)
            *text_table_cell(&table, "woken_by") = "never ended";
        line->note =
            stack ? page_format(page, "%s %s", wait->is_estimate ? "sampled in" : "in", stack)
                  : "with no stack";
        line->note_style = STYLE_FAINT;
    }
    text_table_print(&table);
}

void print_waits(struct page *page, const struct report *report)
{
    g_autoptr(GPtrArray) lines = wait_lines_new(report);

    print_some_waits(page, report, lines, false);
    print_some_waits(page, report, lines, true);
}
