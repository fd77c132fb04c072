/* One traced process: what the providers and the sink know of it, and its probes. */
#include "session/traced_process.h"

#include "base/clock.h"
#include "capture/sampler.h"

/* Most children exec sooner, which rids them of the probes that they inherited. */
#define UNTRACED_CHILD_GRACE_NS (500 * NS_PER_MS)

struct traced_process *traced_process_new(struct targets *targets, pid_t pid, const char *name)
{
    struct traced_process *process = g_new0(struct traced_process, 1);
    GArray *none = g_array_new(FALSE, FALSE, sizeof(struct mapping));

    process->target = (struct target){.pid = pid, .mappings = none};
    process->view = (struct process_view){.name = g_strdup(name),
                                          .space = {g_array_ref(none), g_array_ref(none)},
                                          .plans = plans_new()};
    process->is_newcomer = targets->is_counting;
    process->untraced_children = g_array_new(FALSE, FALSE, sizeof(pid_t));
    if (!targets->detached_ns)
        process->attachments = attachments_new(&targets->context.attach, pid, &process->view);
    return process;
}

void traced_process_free(struct traced_process *process)
{
    attachments_free(process->attachments);
    g_hash_table_unref(process->view.plans);
    address_space_clear(&process->view.space);
    g_free(process->view.name);
    workload_clear(&process->workload);
    g_array_unref(process->target.mappings);
    g_array_unref(process->untraced_children);
    g_free(process);
}

void report_mapped_file(struct targets *targets, const struct traced_process *process,
                        struct object *object)
{
    PROVIDERS_CALL(targets->context.providers, mapped, &process->target, object,
                   !process->view.is_held);
}

void sample_process(struct targets *targets, const struct traced_process *process)
{
    g_autoptr(GError) error = NULL;

    if (targets->sampler && !sampler_add_process(targets->sampler, process->target.pid, &error))
        targets_warn(targets, "%s", error->message);
}

void note_cpu_time(struct targets *targets, struct traced_process *process, uint64_t clock_ns)
{
    if (!process->is_active || clock_ns <= process->cpu_ns)
        return;
    targets->cpu_ns += clock_ns - process->cpu_ns;
    process->cpu_ns = clock_ns;
}

void activate_process(struct targets *targets, struct traced_process *process)
{
    if (process->is_active)
        return;
    workload_update(&process->workload, process->target.pid);
    struct process row = {
        process->view.name, g_get_host_name(),           (uint32_t)process->target.pid,
        monotonic_ns(),     process->workload.container, process->workload.unit};

    process->is_active = true;
    if (!process->is_followed && !process->cpu_ns)
        process->cpu_ns = process_cpu_ns(process->target.pid);
    process->target.process = catalog_add_process(targets->context.attach.host->catalog, &row);
    stacks_set_mappings(targets->context.stacks, process->target.pid, process->target.process,
                        process->target.mappings);
    EACH_ENTRY (process->view.plans, object, value)
        report_mapped_file(targets, process, object);
    sample_process(targets, process);
}

void announce_process(struct targets *targets, struct traced_process *process)
{
    if (process->is_announced)
        return;
    activate_process(targets, process);
    process->is_announced = true;
    sink_send(&targets->context.attach.host->sink,
              &(struct event){.type = EVENT_PROCESS,
                              .process = process->target.process,
                              .time_ns = monotonic_ns()});
}

void mark_late(struct targets *targets, struct traced_process *process)
{
    /* In a wide scope each process has rows of its own, and this one has none. */
    if (targets->context.is_wide && !process->is_active)
        return;
    activate_process(targets, process);
    process->late_ns = monotonic_ns();
    sink_send(&targets->context.attach.host->sink,
              &(struct event){.type = EVENT_LATE_PROBES,
                              .process = process->target.process,
                              .time_ns = process->late_ns});
}

void update_probes(struct targets *targets, struct traced_process *process)
{
    g_autoptr(GPtrArray) newly_probed = g_ptr_array_new();

    if (!process->attachments)
        return;
    attachments_update(process->attachments, newly_probed);
    for (guint i = 0; i < newly_probed->len && targets->is_counting && !process->view.is_held;
         i++) {
        const struct plan *plan = newly_probed->pdata[i];

        if (!plan->misses_calls)
            continue;
        targets_warn(targets,
                     "%s got its probes after it was loaded; its first calls may have been missed",
                     object_name(plan->object));
        mark_late(targets, process);
    }
}

void targets_update_probes(struct targets *targets)
{
    EACH_PROCESS (targets, process)
        update_probes(targets, process);
}

void renew_probes(struct targets *targets, struct traced_process *process, pid_t anchor)
{
    struct kp_process row;

    if (!process->attachments)
        return;
    attachments_renew(process->attachments, anchor);
    if (!tracer_read_process(targets->context.attach.tracer, process->target.pid, &row))
        return;
    row.anchor = (uint32_t)attachments_anchor(process->attachments);
    tracer_change_process(targets->context.attach.tracer, process->target.pid, &row);
}

/*
 * A child that is not traced still traps at the probes that it inherited. Whenever a link is
 * closed, the kernel takes them out of every process that no link asks for.
 */
void unprobe_children(struct targets *targets, struct traced_process *process, uint64_t now_ns)
{
    if (!process->untraced_child_ns ||
        now_ns < process->untraced_child_ns + UNTRACED_CHILD_GRACE_NS)
        return;
    bool is_any_alive = false;

    for (guint i = 0; i < process->untraced_children->len && !is_any_alive; i++)
        is_any_alive = process_live_thread(g_array_index(process->untraced_children, pid_t, i));
    g_array_set_size(process->untraced_children, 0);
    process->untraced_child_ns = 0;
    if (is_any_alive && tracer_uses_uprobe_multi(targets->context.attach.tracer))
        renew_probes(targets, process, process_live_thread(process->target.pid));
}

void end_program(struct targets *targets, struct traced_process *process, uint64_t exited_ns)
{
    const struct targets_context *context = &targets->context;

    context->collect(context->self, process->target.pid, process->has_go);
    if (process->is_active) {
        PROVIDERS_CALL(context->providers, forget, &process->target);
        stacks_forget(context->stacks, process->target.pid);
    }
    if (process->is_announced && exited_ns)
        sink_send(&context->attach.host->sink, &(struct event){.type = EVENT_PROCESS_EXIT,
                                                               .process = process->target.process,
                                                               .time_ns = exited_ns});
    g_hash_table_remove_all(process->view.plans);
    process->is_active = process->is_announced = process->has_go = process->checks_leaks = false;
    process->moving_ns = 0;
    targets->last_sender = NULL;
}
