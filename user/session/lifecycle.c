/* Keeps the targets in step with their forks, execs, loads and exits. */
#include "base/clock.h"
#include "capture/sampler.h"
#include "session/traced.h"

/* Most children exec sooner, which rids them of the probes that they inherited. */
#define UNTRACED_CHILD_GRACE_NS (500 * NS_PER_MS)

static void on_fork(struct targets *targets, const struct kp_lifecycle *record, const char *name)
{
    pid_t pid = (pid_t)record->header.pid;
    struct traced *parent = targets_find(targets, (pid_t)record->parent_pid);

    if (!(record->header.flags & KP_FORK_TRACED)) {
        if (parent && targets->has_hooks) {
            parent->untraced_child_ns = parent->untraced_child_ns ?: record->header.time_ns;
            g_array_append_val(parent->untraced_children, pid);
        }
        return;
    }
    struct traced *child = targets_insert(targets, pid, parent ? parent->name : name);
    if (!parent) {
        traced_refresh(targets, child, NULL);
        return;
    }
    /* One warning stands for all its files. */
    bool was_counting = targets->is_counting;
    child->is_held = parent->is_held;
    targets->is_counting = false;
    traced_set_mappings(targets, child, parent->target.mappings);
    targets->is_counting = was_counting;
    if (!child->is_held && !targets->tools.is_wide && targets->has_hooks)
        targets_warn(targets,
                     "a followed child gets its probes after it has started, so its first calls "
                     "may have been missed; to lose none, start the program with `-- CMD`");
}

static void on_exec(struct targets *targets, struct traced *traced,
                    const struct kp_lifecycle *record, const char *name)
{
    traced_end_program(targets, traced, record->header.time_ns);
    g_free(traced->name);
    traced->name = g_strdup(name);
    if (record->header.flags & KP_EXEC_BY_WORKER) {
        traced_renew_probes(targets, traced, process_live_thread(traced->target.pid));
        if (targets->sampler)
            sampler_remove_process(targets->sampler, traced->target.pid);
    }
    traced_refresh(targets, traced, NULL);
    if (!targets->tools.is_wide)
        traced_announce(targets, traced);
}

static void on_process_exit(struct traced *traced, uint64_t time_ns)
{
    traced->exited_ns = time_ns;
    g_clear_pointer(&traced->attachments, attachments_free);
}

static void on_anchor_exit(struct targets *targets, struct traced *traced)
{
    /* A uprobe_multi link goes on working meanwhile; a perf event ends with its thread. */
    bool has_gap = traced->attachments && targets->has_hooks &&
                   (!tracer_uses_uprobe_multi(targets->tools.tracer) ||
                    attachments_anchor(traced->attachments) != traced->target.pid);

    traced_renew_probes(targets, traced, process_live_thread(traced->target.pid));
    if (has_gap)
        targets_warn(targets,
                     "the thread that held the probes exited; calls made while they moved to "
                     "another may have been missed");
}

static void on_thread(struct targets *targets, const struct traced *traced,
                      const struct kp_header *record, const char *name)
{
    const struct provider_host *host = targets->tools.attach.host;

    if (traced->is_active)
        sink_send(&host->sink, &(struct event){.type = EVENT_THREAD,
                                               .process = traced->target.process,
                                               .tid = record->tid,
                                               .time_ns = record->time_ns,
                                               .label = catalog_add_label(host->catalog, name)});
}

void targets_on_lifecycle(struct targets *targets, const struct kp_lifecycle *record)
{
    const struct kp_header *header = &record->header;
    g_autofree char *name = g_strndup(record->name, sizeof(record->name));
    struct traced *traced = targets_find(targets, (pid_t)header->pid);

    if (header->type == KP_RECORD_FORK) {
        on_fork(targets, record, name);
        return;
    }
    if (!traced && (!targets->tools.is_wide || header->type == KP_RECORD_EXIT))
        return;
    if (!traced) {
        traced = targets_insert(targets, (pid_t)header->pid, name);
        traced_refresh(targets, traced, NULL);
    }
    if (header->type == KP_RECORD_THREAD) {
        on_thread(targets, traced, header, name);
    } else if (header->type == KP_RECORD_EXEC) {
        on_exec(targets, traced, record, name);
    } else if (header->type == KP_RECORD_MAPPINGS) {
        traced->loader_hits++;
        if (traced->is_held)
            g_hash_table_insert(targets->stopped_loaders, GUINT_TO_POINTER(header->tid),
                                GUINT_TO_POINTER(header->pid));
        traced_refresh(targets, traced, NULL);
    } else if (header->flags & KP_EXIT_PROCESS) {
        on_process_exit(traced, header->time_ns);
    } else {
        on_anchor_exit(targets, traced);
    }
}

static void catch_up_with(struct targets *targets, struct traced *traced)
{
    struct kp_process process;

    if (!tracer_read_process(targets->tools.tracer, traced->target.pid, &process)) {
        on_process_exit(traced, monotonic_ns());
        return;
    }
    pid_t anchor = (pid_t)process.anchor;

    traced->is_held = process.flags & KP_PROCESS_HELD;
    if (anchor && process_live_thread(anchor) != anchor)
        on_anchor_exit(targets, traced);
    traced_refresh(targets, traced, NULL);
}

void targets_catch_up(struct targets *targets)
{
    g_autoptr(GArray) pids = tracer_process_ids(targets->tools.tracer);

    targets_warn(targets,
                 "the buffer overflowed, so processes that began and libraries that were loaded "
                 "meanwhile may have been missed; a larger --buffer helps");
    for (guint i = 0; i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        const struct traced *known = targets_find(targets, pid);

        if (!known || known->exited_ns)
            targets_insert_running(targets, pid);
    }
    EACH_TRACED (targets, traced)
        if (!traced->exited_ns)
            catch_up_with(targets, traced);
}

/*
 * A child that is not traced still traps at the probes that it inherited. Whenever a link is
 * closed, the kernel takes them out of every process that no link asks for.
 */
void traced_relieve_children(struct targets *targets, struct traced *traced, uint64_t now_ns)
{
    if (!traced->untraced_child_ns || now_ns < traced->untraced_child_ns + UNTRACED_CHILD_GRACE_NS)
        return;
    bool is_any_alive = false;

    for (guint i = 0; i < traced->untraced_children->len && !is_any_alive; i++)
        is_any_alive = process_live_thread(g_array_index(traced->untraced_children, pid_t, i));
    g_array_set_size(traced->untraced_children, 0);
    traced->untraced_child_ns = 0;
    if (is_any_alive && tracer_uses_uprobe_multi(targets->tools.tracer))
        traced_renew_probes(targets, traced, process_live_thread(traced->target.pid));
}
