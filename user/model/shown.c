#include "model/shown.h"

#include "model/slow_calls.h"
#include "model/waits.h"

struct joined {
    struct key key;
    guint number; /* 1 + its index in the list */
};

/* The list's item of that key; or NULL, and the caller must then append it. */
static void *find_joined(struct keyed_table *table, GArray *list, const struct key *key)
{
    struct joined *joined = keyed_table_get_always(table, key);

    if (joined->number)
        return list->data + (size_t)(joined->number - 1) * g_array_get_element_size(list);
    joined->number = list->len + 1;
    return NULL;
}

static struct keyed_table joined_table(void)
{
    return keyed_table_new(sizeof(struct joined), G_MAXUINT, g_free);
}

static uint32_t shown(const struct report *report, uint32_t stack, uint32_t operation)
{
    return shown_callers(report->catalog, stack, operation, stack_style_of(&report->options));
}

static struct key key_of(const struct weighted_stack *stack)
{
    bool is_wait = stack->blocked_ns || stack->runnable_ns;
    uint32_t kind = stack->is_by_process | stack->is_without_detail << 1 | is_wait << 2 |
                    stack->is_summed << 3 | stack->reason << 4;

    return (struct key){
        {stack->operation, stack->process, stack->stack, stack->parent, stack->tid, kind}};
}

static void add_weights(struct weighted_stack *sum, const struct weighted_stack *stack)
{
    sum->is_estimate |= stack->is_estimate;
    sum->calls += stack->calls;
    sum->self_ns += stack->self_ns;
    sum->device_ns += stack->device_ns;
    sum->bytes += stack->bytes;
    sum->samples += stack->samples;
    sum->cpu_ns += stack->cpu_ns;
    sum->blocked_ns += stack->blocked_ns;
    sum->runnable_ns += stack->runnable_ns;
}

uint32_t *report_shown_indexes(const struct report *report)
{
    struct keyed_table table = joined_table();
    uint32_t *indexes = g_new(uint32_t, report->exact_stacks->len);

    for (guint i = 0; i < report->exact_stacks->len; i++) {
        struct weighted_stack stack = g_array_index(report->exact_stacks, struct weighted_stack, i);

        stack.stack = shown(report, stack.stack, stack.operation);
        struct key key = key_of(&stack);
        struct joined *joined = keyed_table_get_always(&table, &key);

        joined->number = joined->number ?: table.entries->len;
        indexes[i] = joined->number - 1;
    }
    keyed_table_clear(&table);
    return indexes;
}

static void show_weights(struct report *report)
{
    struct keyed_table table = joined_table();
    GArray *exact = report->stacks;

    report->stacks = report->exact_stacks;
    report->exact_stacks = exact;
    for (guint i = 0; i < exact->len; i++) {
        struct weighted_stack stack = g_array_index(exact, struct weighted_stack, i);

        stack.stack = shown(report, stack.stack, stack.operation);
        struct key key = key_of(&stack);
        struct weighted_stack *sum = find_joined(&table, report->stacks, &key);

        if (sum)
            add_weights(sum, &stack);
        else
            g_array_append_val(report->stacks, stack);
    }
    keyed_table_clear(&table);
}

/* Of those that are joined, the largest comes first and names the waker. */
static GArray *shown_waits(const struct report *report, const GArray *exact)
{
    struct keyed_table table = joined_table();
    GArray *waits = wait_array_new();

    for (guint i = 0; i < exact->len; i++) {
        struct wait wait = g_array_index(exact, struct wait, i);

        wait.stack = shown(report, wait.stack, 0);
        struct wait *sum = find_joined(&table, waits, &(struct key){{wait.stack, wait.reason}});

        if (sum) {
            wait_add(sum, &wait);
            continue;
        }
        wait.woken_by = g_strdup(wait.woken_by);
        g_array_append_val(waits, wait);
    }
    g_array_sort(waits, largest_wait_first);
    keyed_table_clear(&table);
    return waits;
}

static GArray *shown_samples(const struct report *report, const GArray *exact)
{
    struct keyed_table table = joined_table();
    GArray *samples = g_array_new(FALSE, FALSE, sizeof(struct sampled_stack));

    for (guint i = 0; i < exact->len; i++) {
        struct sampled_stack sampled = g_array_index(exact, struct sampled_stack, i);

        sampled.stack = shown(report, sampled.stack, 0);
        struct sampled_stack *sum = find_joined(&table, samples, &(struct key){{sampled.stack}});

        if (!sum) {
            g_array_append_val(samples, sampled);
            continue;
        }
        sum->samples += sampled.samples;
        sum->cpu_ns += sampled.cpu_ns;
    }
    g_array_sort(samples, most_sampled_first);
    keyed_table_clear(&table);
    return samples;
}

static void show_calls(const struct report *report, GArray *calls)
{
    for (guint i = 0; i < calls->len; i++) {
        struct single_call *call = &g_array_index(calls, struct single_call, i);
        struct explanation *exact = call->explanation;

        call->stack = shown(report, call->stack, call->operation);
        if (!exact)
            continue;
        struct explanation explanation = {shown_waits(report, exact->waits),
                                          shown_samples(report, exact->samples),
                                          exact->lacks_start};

        call->explanation = g_rc_box_dup(sizeof(explanation), &explanation);
        explanation_release(exact);
    }
}

void report_show_stacks(struct report *report)
{
    show_weights(report);
    show_calls(report, report->slowest_calls);
    show_calls(report, report->recent_calls);
}
