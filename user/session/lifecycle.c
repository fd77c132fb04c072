/* Keeps the targets in step with their forks, execs, loads and exits. */
#include "base/clock.h"
#include "capture/sampler.h"
#include "session/traced_process.h"

/*
 * Reading a child's mappings takes longer than placing its probes, and its first calls are lost
 * meanwhile. So soon after the fork, its parent's are as up to date as a reading would be.
 */
#define FRESH_FORK_NS (2 * NS_PER_MS)

/* For a process that may have new code, and does not wait for its probes. */
static void refresh_in_time(struct targets *targets, struct traced_process *process)
{
    if (!refresh_process(targets, process, NULL) && !process->view.is_held &&
        targets->is_counting && (targets->context.is_wide || process->is_newcomer) &&
        (targets->has_hooks || targets->context.expects_hooks)) {
        targets_warn(targets, "some processes ended before they could get their probes, so their "
                              "calls are not counted; `-- CMD` loses none");
        mark_late(targets, process);
    }
}

static void mention_new_child(struct targets *targets)
{
    targets_warn(targets, "child processes that began during the run are not traced; --children "
                          "adds them");
}

/* A running child does not wait for its probes, but is often slower than they are. */
static void review_start(struct targets *targets, struct traced_process *child,
                         const struct traced_process *parent)
{
    struct child_starts *starts = &targets->child_starts;
    uint64_t delay_ns = monotonic_ns() - child->forked_ns;
    bool has_probes = false;
    bool was_late = false;

    EACH_ENTRY (parent->view.plans, object, plan) {
        if (!((struct plan *)plan)->misses_calls)
            continue;
        has_probes = true;
        was_late |= !child->attachments || !attachments_were_in_time(child->attachments, plan);
    }
    if (!has_probes)
        return;
    log_process(child, "%s", was_late ? "may have missed calls" : "has missed no call");
    starts->all++;
    if (!was_late)
        return;
    mark_late(targets, child);
    starts->delay_ns += delay_ns;
    starts->longest_delay_ns = MAX(starts->longest_delay_ns, delay_ns);
    if (!starts->late++)
        targets_warn(targets,
                     "a followed child may have made its first calls before it had probes, so "
                     "counts may be too low; to lose none, start the program with `-- CMD`");
}

static void on_fork(struct targets *targets, const struct kp_lifecycle *record, const char *name)
{
    pid_t pid = (pid_t)record->header.pid;
    struct traced_process *parent = targets_find(targets, (pid_t)record->parent_pid);

    /* It may live on as a program that is not traced, whose mappings are not known. */
    if (parent && parent->exited_ns && !parent->view.is_held)
        parent = NULL;
    if (parent && parent->attachments)
        attachments_note_fork(parent->attachments);
    if (!(record->header.flags & KP_FORK_TRACED)) {
        if (parent)
            log_process(parent, "forked pid %d, which is not followed", pid);
        if (parent && !targets->context.is_wide && !targets->context.follows)
            mention_new_child(targets);
        if (parent && targets->has_hooks) {
            parent->untraced_child_ns = parent->untraced_child_ns ?: record->header.time_ns;
            g_array_append_val(parent->untraced_children, pid);
        }
        return;
    }
    struct traced_process *child = targets_insert(targets, pid, parent ? parent->view.name : name);
    bool inherits_probes =
        parent && parent->attachments && !attachments_are_empty(parent->attachments);

    log_process(child, "forked by pid %u%s", record->parent_pid,
                inherits_probes ? ", with copies of its probes" : "");
    child->is_followed = true;
    child->forked_ns = child->held_since_ns = record->header.time_ns;
    if (parent)
        inherit_mappings(targets, child, parent);
    /* A daemon's first process has gone before it can be read. */
    bool is_known = parent && !parent->was_unreadable && parent->view.read_ns < child->forked_ns;

    child->is_unread =
        is_known && inherits_probes && monotonic_ns() < child->forked_ns + FRESH_FORK_NS;
    if (child->is_unread)
        update_probes(targets, child);
    else if (inherits_probes || !is_known)
        refresh_process(targets, child, NULL);
    if (parent && !child->view.is_held && targets->is_counting &&
        child->forked_ns < (targets->detached_ns ?: UINT64_MAX))
        review_start(targets, child, parent);
}

static void on_exec(struct targets *targets, struct traced_process *process,
                    const struct kp_lifecycle *record, const char *name)
{
    end_program(targets, process, record->header.time_ns);
    log_process(process, "execs %s", name);
    g_free(process->view.name);
    process->view.name = g_strdup(name);
    process->view.is_starting = true;
    process->held_since_ns = record->header.time_ns;
    if (process->attachments)
        attachments_start_over(process->attachments);
    if (record->header.flags & KP_EXEC_BY_WORKER) {
        renew_probes(targets, process, process_live_thread(process->target.pid));
        if (targets->sampler)
            sampler_remove_process(targets->sampler, process->target.pid);
    }
    refresh_in_time(targets, process);
    /* The new program has rows of its own, and may keep probes that came after it began. */
    if (process->late_ns > record->header.time_ns)
        mark_late(targets, process);
    if (!targets->context.is_wide)
        announce_process(targets, process);
}

static void on_named(struct targets *targets, const struct kp_lifecycle *record, const char *name)
{
    struct traced_process *process = targets_insert(targets, (pid_t)record->header.pid, name);

    log_process(process, "added for its name");
    refresh_in_time(targets, process);
    announce_process(targets, process);
}

/* Its probes could reach the new program, so writers of their files still wait for them. */
static void on_other_name(struct targets *targets, struct traced_process *process,
                          const struct kp_lifecycle *record, const char *name)
{
    process->exited_ns = record->header.time_ns;
    g_clear_pointer(&process->attachments, attachments_free);
    log_process(process, "execs %s, which is not traced", name);
    if (process->is_followed)
        mention_new_child(targets);
}

static void on_process_exit(struct traced_process *process, uint64_t time_ns)
{
    process->exited_ns = time_ns;
    if (process->attachments)
        attachments_unguard(process->attachments);
    g_clear_pointer(&process->attachments, attachments_free);
    if (process->held_ns)
        log_process(process, "exited, after being held for %.1f ms in all",
                    (double)process->held_ns / NS_PER_MS);
    else
        log_process(process, "exited");
}

static void on_anchor_exit(struct targets *targets, struct traced_process *process)
{
    /* A uprobe_multi link goes on working meanwhile; a perf event ends with its thread. */
    bool has_gap = process->attachments && !attachments_are_empty(process->attachments) &&
                   (!tracer_uses_uprobe_multi(targets->context.attach.tracer) ||
                    attachments_anchor(process->attachments) != process->target.pid);

    renew_probes(targets, process, process_live_thread(process->target.pid));
    log_process(process, "the thread that its links were tied to has exited, so they are renewed");
    if (has_gap)
        targets_warn(targets,
                     "the thread that held the probes exited; calls made while they moved to "
                     "another may have been missed");
}

static bool has_code_of_file(const struct traced_process *process, const struct kp_change *change)
{
    const GArray *code = process->view.space.code;

    for (guint i = 0; i < code->len; i++) {
        const struct mapping *mapping = &g_array_index(code, struct mapping, i);

        if (mapping->object && mapping->start < change->start + change->length &&
            change->start < mapping->end)
            return true;
    }
    return false;
}

/* Each kind is told once for a process, since a program may repeat it without end. */
static void log_change(struct traced_process *process, const struct kp_lifecycle *record)
{
    uint8_t kinds = record->header.flags & ~process->logged_changes &
                    (KP_CHANGE_DATA | KP_CHANGE_WRITABLE | KP_CHANGE_DISCARDED);

    /* The loader makes parts of each image read-only, which is no mapping for reading. */
    if (images_hold(process->view.space.code, NULL, &record->change))
        kinds &= ~KP_CHANGE_DATA;
    process->logged_changes |= kinds;
    if (kinds)
        log_process(process, "%s at 0x%llx, so its probes were checked",
                    kinds & KP_CHANGE_WRITABLE    ? "made probed code writable"
                    : kinds & KP_CHANGE_DISCARDED ? "discarded pages of probed code"
                                                  : "mapped a probed file for reading",
                    record->change.start);
}

static void on_mappings(struct targets *targets, struct traced_process *process,
                        const struct kp_lifecycle *record)
{
    const struct kp_header *header = &record->header;

    if (header->flags & KP_CHANGE_WAITS) {
        g_hash_table_insert(targets->waiting_threads, GUINT_TO_POINTER(header->tid),
                            GUINT_TO_POINTER(header->pid));
        process->held_since_ns = header->time_ns;
    }
    if (header->flags == KP_CHANGE_LESS_CODE && !has_code_of_file(process, &record->change))
        return;
    /* The mappings were read after this code had gone, and show other code in its place. */
    if (header->flags & KP_CHANGE_LESS_CODE && header->time_ns < process->view.read_ns &&
        has_code_of_file(process, &record->change))
        targets_warn(targets, "a library took the address of another before the tool had seen that "
                              "one go, so some frames may have the wrong library's names; "
                              "`-- CMD` keeps them apart");
    if (process->attachments)
        attachments_note_change(process->attachments, record);
    /* It may be reading our breakpoints even now, so they go before anything slow is done. */
    if (!(header->flags & KP_CHANGE_WAITS) && header->flags & (KP_CHANGE_DATA | KP_CHANGE_WRITABLE))
        update_probes(targets, process);
    if (header->time_ns < process->view.read_ns)
        update_probes(targets, process);
    else if (header->flags & KP_CHANGE_NEW_CODE)
        refresh_in_time(targets, process);
    else
        refresh_process(targets, process, NULL);
}

void targets_on_lifecycle(struct targets *targets, const struct kp_lifecycle *record)
{
    const struct kp_header *header = &record->header;
    g_autofree char *name = g_strndup(record->name, sizeof(record->name));
    struct traced_process *process = targets_find(targets, (pid_t)header->pid);

    if (header->type == KP_RECORD_FORK) {
        on_fork(targets, record, name);
        return;
    }
    if (header->type == KP_RECORD_NAMED) {
        on_named(targets, record, name);
        return;
    }
    if (!process && (!targets->context.is_wide || header->type == KP_RECORD_EXIT))
        return;
    if (!process) {
        process = targets_insert(targets, (pid_t)header->pid, name);
        log_process(process, "added at its first record");
        refresh_process(targets, process, NULL);
    }
    if (header->type == KP_RECORD_THREAD) {
        if (process->is_active)
            targets_name_thread(targets, &process->target, header, record->name);
    } else if (header->type == KP_RECORD_EXEC) {
        on_exec(targets, process, record, name);
    } else if (header->type == KP_RECORD_MAPPINGS) {
        on_mappings(targets, process, record);
        log_change(process, record);
    } else if (header->flags & KP_EXIT_PROCESS) {
        note_cpu_time(targets, process, record->cpu_ns);
        if (header->flags & KP_EXIT_BY_NAME)
            on_other_name(targets, process, record, name);
        else
            on_process_exit(process, header->time_ns);
    } else {
        on_anchor_exit(targets, process);
    }
}

static void catch_up_with(struct targets *targets, struct traced_process *process)
{
    struct kp_process row;

    if (!tracer_read_process(targets->context.attach.tracer, process->target.pid, &row)) {
        on_process_exit(process, monotonic_ns());
        return;
    }
    pid_t anchor = (pid_t)row.anchor;

    process->view.is_held = row.flags & KP_PROCESS_HELD;
    if (anchor && process_live_thread(anchor) != anchor)
        on_anchor_exit(targets, process);
    refresh_process(targets, process, NULL);
}

void targets_catch_up(struct targets *targets)
{
    g_autoptr(GArray) pids = tracer_process_ids(targets->context.attach.tracer);

    targets_warn(targets,
                 "the buffer overflowed, so processes that began and libraries that were loaded "
                 "meanwhile may have been missed; a larger --buffer helps");
    for (guint i = 0; i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        const struct traced_process *known = targets_find(targets, pid);

        if (!known || known->exited_ns)
            targets_insert_running(targets, pid);
    }
    EACH_PROCESS (targets, process)
        if (!process->exited_ns)
            catch_up_with(targets, process);
}
