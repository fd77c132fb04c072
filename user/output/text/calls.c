#include "output/text/sections.h"

#include "model/flames.h"
#include "model/slow_calls.h"
#include "model/table.h"

#include <string.h>

#define SLOWEST_CALLS_SHOWN 3U
#define EXPLAINED_CALLS_SHOWN 5U
#define CALLERS_SHOWN 4U
#define CAUSES_SHOWN 2U
#define INLINE_TAGS_WIDTH 24U
#define NOTED_TAGS_WIDTH 400U
#define NOTABLE_SHARE 0.05
#define TIME_OF_DAY_AT 11 /* in RFC 3339 */

static void add_callers(struct page *page, const struct report *report,
                        const struct single_call *call, GString *notes)
{
    const char *stack = as_stack(page, report, call->stack, call->parent, CALLERS_SHOWN);

    if (stack)
        list_text(notes, "\n",
                  page_format(page, "%s %s",
                              call->has_sampled_stack
                                  ? "no stack of its own; calls like it came from"
                                  : "from",
                              stack));
}

static bool is_notable(const struct single_call *call, uint64_t part_ns)
{
    return (double)part_ns >= NOTABLE_SHARE * (double)call->duration_ns;
}

static void add_waits(struct page *page, const struct report *report,
                      const struct single_call *call, GString *notes)
{
    const GArray *waits = call->explanation->waits;

    for (guint i = 0; i < lines_shown(report, waits->len, CAUSES_SHOWN); i++) {
        const struct wait *wait = &g_array_index(waits, struct wait, i);
        const char *stack = as_stack(page, report, wait->stack, 0, CALLERS_SHOWN);

        if (!is_notable(call, wait->total_ns))
            return;
        list_text(notes, "\n",
                  page_format(page, "blocked %s on %s", as_time(page, (double)wait->total_ns),
                              wait_reason_words(wait->reason)));
        if (wait->count > 1)
            g_string_append_printf(notes, " (%s waits)", as_count(page, wait->count));
        if (wait->woken_by)
            g_string_append_printf(notes, ", ended by %s", wait->woken_by);
        if (stack)
            g_string_append_printf(notes, ", %s %s", wait->is_estimate ? "probably in" : "in",
                                   stack);
    }
}

struct sampled_place {
    const char *stack;
    uint64_t samples;
    uint64_t cpu_ns;
};

static int most_samples_first(const void *left, const void *right)
{
    return DESCENDING(((const struct sampled_place *)left)->cpu_ns,
                      ((const struct sampled_place *)right)->cpu_ns);
}

/* Stacks that differ only in what the line leaves out count as one. */
static void add_samples(struct page *page, const struct report *report,
                        const struct single_call *call, GString *notes)
{
    const GArray *stacks = call->explanation->samples;
    g_autoptr(GArray) places = g_array_new(FALSE, FALSE, sizeof(struct sampled_place));
    g_autoptr(GHashTable) numbers = g_hash_table_new(g_str_hash, g_str_equal);
    struct sampled_place all = {0};

    for (guint i = 0; i < stacks->len && is_notable(call, call->split.cpu_ns); i++) {
        const struct sampled_stack *sampled = &g_array_index(stacks, struct sampled_stack, i);
        const char *stack = as_stack(page, report, sampled->stack, 0, CALLERS_SHOWN) ?: "[unknown]";

        if (!g_hash_table_contains(numbers, stack)) {
            g_hash_table_insert(numbers, (void *)stack, GUINT_TO_POINTER(places->len));
            g_array_append_vals(places, &(struct sampled_place){.stack = stack}, 1);
        }
        struct sampled_place *place = &g_array_index(
            places, struct sampled_place, GPOINTER_TO_UINT(g_hash_table_lookup(numbers, stack)));

        place->samples += sampled->samples;
        place->cpu_ns += sampled->cpu_ns;
        all.samples += sampled->samples;
        all.cpu_ns += sampled->cpu_ns;
    }
    g_array_sort(places, most_samples_first);
    for (guint i = 0; i < lines_shown(report, places->len, CAUSES_SHOWN); i++) {
        const struct sampled_place *place = &g_array_index(places, struct sampled_place, i);

        if (!i || (double)place->cpu_ns >= NOTABLE_SHARE * (double)all.cpu_ns)
            list_text(notes, "\n",
                      page_format(page, "%s of %s samples in %s", as_count(page, place->samples),
                                  as_count(page, all.samples), place->stack));
    }
}

static const char *notes_of(struct page *page, const struct report *report,
                            const struct single_call *call, const char *tags)
{
    g_autoptr(GString) notes =
        g_string_new(tags ? page_keep(page, cells_fit(tags, NOTED_TAGS_WIDTH)) : NULL);
    const char *difference = page_keep(page, call_difference(call));

    if (difference)
        list_text(notes, "\n", difference);
    if (call->explanation) {
        add_waits(page, report, call, notes);
        add_samples(page, report, call, notes);
        if (call->explanation->lacks_start)
            list_text(notes, "\n", "its first waits and samples were no longer kept");
    }
    add_callers(page, report, call, notes);
    return notes->len ? page_format(page, "%s", notes->str) : NULL;
}

static guint calls_shown(const struct report *report, const GArray *calls)
{
    guint usual = SLOWEST_CALLS_SHOWN;

    for (guint i = 0; i < calls->len; i++) {
        const struct single_call *call = &g_array_index(calls, struct single_call, i);

        usual = call->explanation || call->tags ? EXPLAINED_CALLS_SHOWN : usual;
    }
    return lines_shown(report, calls->len, usual);
}

static void print_calls(struct page *page, const struct report *report, const char *title,
                        const GArray *calls, bool with_notes)
{
    struct text_table table =
        text_table_new(page, report, title, TABLE_single_call,
                       "duration_ns,split_cpu_ns,split_runnable_ns,"
                       "split_blocked_ns,device_ns,bytes,start_ns=Began (UTC),tid");

    for (guint i = 0; i < calls_shown(report, calls); i++) {
        const struct single_call *call = &g_array_index(calls, struct single_call, i);
        const struct operation *operation = catalog_operation(report->catalog, call->operation);
        const char *name = report_operation_title(report, operation);
        const char *time =
            page_keep(page, report_time_of_day(report, call->start_ns)) + TIME_OF_DAY_AT;
        const char *tags = call->tags ? catalog_label(report->catalog, call->tags) : NULL;

        /* A long text, such as a query, would lose its middle in the line. */
        if (tags && (!with_notes || cells_width(tags) <= INLINE_TAGS_WIDTH))
            name = page_format(page, "%s [%s]", name, g_steal_pointer(&tags));
        name = as_qualified(page, name,
                            column_get(TABLE_single_call, "call_caveat", report, call).text);
        struct grid_line *line = text_table_add(&table, name, call);

        if (!call->duration_ns)
            *text_table_cell(&table, "duration_ns") = "";
        *text_table_cell(&table, "start_ns") =
            page_format(page, "%.*s", (int)strcspn(time, "Z"), time);
        line->note = with_notes ? notes_of(page, report, call, tags) : NULL;
        line->note_style = STYLE_FAINT;
    }
    if (text_table_print(&table))
        print_partial(page, report, ROWS_ALL);
}

void print_slowest_calls(struct page *page, const struct report *report)
{
    print_calls(page, report, "Slowest calls", report->slowest_calls, true);
}

void print_recent_calls(struct page *page, const struct report *report)
{
    print_calls(page, report, "Most recent calls", report->recent_calls, false);
}
