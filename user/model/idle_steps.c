#include "model/idle_steps.h"

#include "model/own_code.h"

/* A step is named if it has this much of the idle time in the steady state. */
#define NOTABLE_STEP 0.25

static const char *name_at(const struct catalog *catalog, uint32_t stack)
{
    return catalog_frame(catalog, catalog_stack(catalog, stack)->frame)->name;
}

static uint32_t own_caller(const struct catalog *catalog, uint32_t stack)
{
    return stack_in_own_code(catalog, catalog_stack(catalog, stack)->callers);
}

/* The names of the program's own functions under which commands of this kind were queued. */
static GHashTable *feeding_functions(const struct report *report, enum operation_kind kind)
{
    const struct catalog *catalog = report->catalog;
    GHashTable *names = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

    for (guint i = 0; i < report->stacks->len; i++) {
        const struct weighted_stack *stack =
            &g_array_index(report->stacks, struct weighted_stack, i);

        if (!stack->operation || catalog_operation(catalog, stack->operation)->kind != kind)
            continue;
        for (uint32_t own = stack_in_own_code(catalog, stack->stack);
             own && g_hash_table_add(seen, GUINT_TO_POINTER(own)); own = own_caller(catalog, own))
            g_hash_table_add(names, (void *)name_at(catalog, own));
    }
    return names;
}

/*
 * The marker or traced function that it lay in. Else the outermost of the program's own functions
 * that does not feed the device, as `main` does; or if all do, the innermost.
 */
static const char *step_of(const struct idle_cause *cause, const struct catalog *catalog,
                           GHashTable *feeders)
{
    const char *step = NULL;

    /* The other kinds have the stack of the call that followed. */
    if (idle_cause_bound(cause) != BOUND_HOST ||
        (cause->kind != IDLE_WAIT && cause->kind != IDLE_SAMPLED &&
         cause->kind != IDLE_TRACED_CALL && cause->kind != IDLE_API_CALL))
        return NULL;
    if (cause->operation && cause->kind != IDLE_API_CALL)
        return catalog_operation(catalog, cause->operation)->name;
    for (uint32_t own = stack_in_own_code(catalog, cause->stack); own;
         own = own_caller(catalog, own)) {
        if (g_hash_table_contains(feeders, name_at(catalog, own)))
            return step ?: name_at(catalog, own);
        step = name_at(catalog, own);
    }
    return step;
}

static void find_steps(struct device_use *device, const struct catalog *catalog,
                       GHashTable *feeders)
{
    g_autoptr(GHashTable) steps = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);

    for (guint i = 0; i < device->idle->len; i++) {
        struct idle_cause *cause = &g_array_index(device->idle, struct idle_cause, i);

        cause->step = step_of(cause, catalog, feeders);
        if (!cause->step)
            continue;
        if (!g_hash_table_contains(steps, cause->step))
            g_hash_table_insert(steps, (void *)cause->step, g_new0(struct idle_step, 1));
        struct idle_step *step = g_hash_table_lookup(steps, cause->step);

        step->name = cause->step;
        step->steady_ns += cause->steady_ns;
        step->is_estimate |= cause->is_estimate && cause->steady_ns;
        if (step->steady_ns > device->step.steady_ns)
            device->step = *step;
    }
    if ((double)device->step.steady_ns <
        NOTABLE_STEP * (double)device_split_idle_ns(&device->steady))
        device->step = (struct idle_step){0};
}

void idle_steps_report(struct report *report)
{
    if (!report->devices->len)
        return;
    /* A step that loads data may well upload it too. */
    g_autoptr(GHashTable) launchers = feeding_functions(report, KIND_KERNEL);
    g_autoptr(GHashTable) copiers = feeding_functions(report, KIND_TRANSFER);

    for (guint i = 0; i < report->devices->len; i++) {
        struct device_use *device = &g_array_index(report->devices, struct device_use, i);

        if (device->idle)
            find_steps(device, report->catalog, g_hash_table_size(launchers) ? launchers : copiers);
    }
}
