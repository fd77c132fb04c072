#include "model/slow_calls.h"

#include "base/text.h"
#include "model/waits.h"

#include <math.h>

#define FEWEST_CALLS 5U
#define CLEARLY_LONGER 1.5
#define NOTABLE_SHARE 0.1

void slowest_calls_clear(struct slowest_calls *slowest)
{
    for (unsigned i = 0; i < slowest->count; i++)
        explanation_release(slowest->calls[i].explanation);
}

static uint64_t time_of(const struct single_call *call)
{
    return MAX(call->duration_ns, call->device_ns);
}

struct single_call *slowest_calls_add(struct slowest_calls *slowest, const struct single_call *call)
{
    if (time_of(call) <= slowest->threshold_ns)
        return NULL;
    explanation_release(slowest->calls[SLOWEST_CALLS - 1].explanation);
    slowest->count = MIN(slowest->count + 1, SLOWEST_CALLS);
    unsigned at = slowest->count - 1;
    for (; at && time_of(&slowest->calls[at - 1]) < time_of(call); at--)
        slowest->calls[at] = slowest->calls[at - 1];
    slowest->calls[at] = *call;
    if (slowest->count == SLOWEST_CALLS)
        slowest->threshold_ns = time_of(&slowest->calls[SLOWEST_CALLS - 1]);
    return &slowest->calls[at];
}

static void add_period(const struct event *event, void *waits)
{
    waits_add(waits, event, (struct stack_owner){0});
}

struct sample_count {
    struct key key;
    struct sampled_stack sampled;
};

static void add_sample(const struct event *event, void *stacks)
{
    struct sample_count *count = keyed_table_get_always(stacks, &(struct key){{event->stack}});

    count->sampled.stack = event->stack;
    count->sampled.samples++;
    count->sampled.cpu_ns += event->sample.period_ns;
}

int most_sampled_first(const void *left, const void *right)
{
    return DESCENDING(((const struct sampled_stack *)left)->cpu_ns,
                      ((const struct sampled_stack *)right)->cpu_ns);
}

struct explanation *explain_call(const struct catalog *catalog, const struct activity *activity,
                                 const struct event *call)
{
    uint64_t end_ns = call->time_ns + call->call.duration_ns;
    struct waits waits = waits_new(catalog);
    struct keyed_table stacks = keyed_table_new(sizeof(struct sample_count), G_MAXUINT, g_free);

    activity_each_period(activity, call->tid, call->time_ns, end_ns, add_period, &waits);
    activity_each_sample(activity, call->tid, call->time_ns, end_ns, add_sample, &stacks);
    struct explanation explanation = {waits_list(&waits),
                                      g_array_new(FALSE, FALSE, sizeof(struct sampled_stack)),
                                      activity_has_forgotten(activity, call->tid, call->time_ns)};

    for (guint i = 0; i < stacks.entries->len; i++)
        g_array_append_val(explanation.samples,
                           ((struct sample_count *)stacks.entries->pdata[i])->sampled);
    g_array_sort(explanation.samples, most_sampled_first);
    waits_clear(&waits);
    keyed_table_clear(&stacks);
    return g_rc_box_dup(sizeof(explanation), &explanation);
}

struct explanation *explanation_new(void)
{
    struct explanation empty = {wait_array_new(),
                                g_array_new(FALSE, FALSE, sizeof(struct sampled_stack)), false};

    return g_rc_box_dup(sizeof(empty), &empty);
}

void explanation_add(struct explanation **explanation, const struct event *event)
{
    const struct explanation_event *part = &event->explanation;

    *explanation = *explanation ?: explanation_new();
    if (part->is_on_cpu) {
        g_array_append_vals((*explanation)->samples,
                            &(struct sampled_stack){event->stack, part->count, part->total_ns}, 1);
        return;
    }
    struct wait wait = {
        .stack = event->stack,
        .reason = part->reason,
        .count = part->count,
        .unfinished = part->unfinished,
        .total_ns = part->total_ns,
        .delay_ns = part->delay_ns,
        .woken_by = part->woken_by ? text_printable(part->woken_by) : NULL,
        .is_estimate = part->is_estimate,
    };

    g_array_append_val((*explanation)->waits, wait);
}

static double median_ns(const struct report *report, uint32_t operation)
{
    struct stats all = {0};

    for (guint i = 0; i < report->rows->len; i++) {
        const struct row *row = report->rows->pdata[i];

        if (row->operation_id == operation)
            stats_merge(&all, &row->host);
    }
    double median = stats_percentile(&all, 50);

    stats_clear(&all);
    return median;
}

/* The median's length, in the shares that the calls of about that length have. */
void find_typical_call(const struct split_bands *bands, const struct report *report,
                       struct single_call *call)
{
    double length_ns = median_ns(report, call->operation);
    uint64_t count = 0;
    size_t middle = 0;

    for (size_t band = 0; band < G_N_ELEMENTS(bands->bands); band++)
        count += bands->bands[band].count;
    if (count < FEWEST_CALLS || !(length_ns >= 1))
        return;
    for (uint64_t below = bands->bands[0].count; 2 * below < count;)
        below += bands->bands[++middle].count;
    const struct time_split *split = &bands->bands[middle].split;
    double scale = length_ns / (double)MAX(split_total_ns(split), 1);

    call->typical = (struct time_split){(uint64_t)(scale * (double)split->cpu_ns),
                                        (uint64_t)(scale * (double)split->runnable_ns),
                                        (uint64_t)(scale * (double)split->blocked_ns)};
}

char *call_difference(const struct single_call *call)
{
    double typical_ns = (double)split_total_ns(&call->typical);
    const struct {
        double more_ns;
        const char *words;
    } parts[] = {
        {(double)call->split.blocked_ns - (double)call->typical.blocked_ns, "blocked"},
        {(double)call->split.cpu_ns - (double)call->typical.cpu_ns, "on the CPU"},
        {(double)call->split.runnable_ns - (double)call->typical.runnable_ns, "waiting for a CPU"},
    };

    if (!(typical_ns > 0))
        return NULL;
    double times = (double)call->duration_ns / typical_ns;
    g_autofree char *typical = text_duration(typical_ns);
    g_autofree char *many = text_count((uint64_t)round(times));
    GString *text = g_string_new(NULL);
    const char *separator = ":";

    if (times < 1 / CLEARLY_LONGER)
        g_string_printf(text, "shorter than the typical call (%s)", typical);
    else if (times < CLEARLY_LONGER)
        g_string_printf(text, "about as long as the typical call (%s)", typical);
    else if (times < 10)
        g_string_printf(text, "%.1f times the typical call (%s)", times, typical);
    else
        g_string_printf(text, "%s times the typical call (%s)", many, typical);
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        if (parts[i].more_ns < NOTABLE_SHARE * (double)call->duration_ns)
            continue;
        g_autofree char *more = text_duration(parts[i].more_ns);

        g_string_append_printf(text, "%s %s more %s", separator, more, parts[i].words);
        separator = ",";
    }
    return g_string_free(text, FALSE);
}
