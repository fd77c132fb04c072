/* The table of traced processes, and what is done to them all. */
#include "base/clock.h"
#include "base/text.h"
#include "capture/sampler.h"
#include "process/comm.h"
#include "process/procfs.h"
#include "session/traced_process.h"

#include <string.h>

/* The last thread's exit can overtake the records of the others. */
#define EXIT_GRACE_NS (100 * NS_PER_MS)
/* After this long without a new library, the program has started, even if one seems missing. */
#define START_TIMEOUT_NS NS_PER_S
#define MOVE_TIMEOUT_NS (2 * NS_PER_S)
/* Nothing reports that a data mapping has gone. */
#define DATA_RECHECK_NS (100 * NS_PER_MS)
/* By then the records of what it did at its start have been handled. */
#define UNREAD_CHILD_NS (50 * NS_PER_MS)

#define THREAD_NAMES_KEPT 16384

static const struct limit process_limit = {"processes", KP_MAX_PROCESSES, "processes at a time",
                                           "the rest are not traced"};

struct targets *targets_new(const struct targets_context *context)
{
    struct targets *targets = g_new0(struct targets, 1);

    targets->context = *context;
    targets->objects = object_cache_new();
    targets->by_pid = g_hash_table_new(NULL, NULL);
    targets->waiting_threads = g_hash_table_new(NULL, NULL);
    targets->thread_names = recent_new(THREAD_NAMES_KEPT, NULL);
    return targets;
}

void targets_free(struct targets *targets)
{
    if (!targets)
        return;
    targets_detach(targets);
    EACH_PROCESS (targets, process)
        traced_process_free(process);
    g_hash_table_unref(targets->by_pid);
    g_hash_table_unref(targets->waiting_threads);
    recent_free(targets->thread_names);
    object_cache_free(targets->objects);
    g_free(targets);
}

struct traced_process *targets_find(const struct targets *targets, pid_t pid)
{
    return g_hash_table_lookup(targets->by_pid, GINT_TO_POINTER(pid));
}

bool targets_has(const struct targets *targets, pid_t pid)
{
    return targets_find(targets, pid) != NULL;
}

bool targets_is_watched(const struct targets *targets, pid_t pid)
{
    return tracer_read_process(targets->context.attach.tracer, pid, &(struct kp_process){0});
}

static void forget(struct targets *targets, struct traced_process *process)
{
    end_program(targets, process, process->exited_ns ?: monotonic_ns());
    if (targets->sampler)
        sampler_remove_process(targets->sampler, process->target.pid);
    g_hash_table_remove(targets->by_pid, GINT_TO_POINTER(process->target.pid));
    traced_process_free(process);
}

struct traced_process *targets_insert(struct targets *targets, pid_t pid, const char *name)
{
    if (targets_find(targets, pid))
        forget(targets, targets_find(targets, pid));
    struct traced_process *process = traced_process_new(targets, pid, name);

    targets->has_had_any = true;
    g_hash_table_insert(targets->by_pid, GINT_TO_POINTER(pid), process);
    if (g_hash_table_size(targets->by_pid) >= KP_MAX_PROCESSES)
        limit_passed(targets->context.attach.host->catalog, &process_limit, 1);
    return process;
}

struct traced_process *targets_insert_running(struct targets *targets, pid_t pid)
{
    g_autofree char *name = procfs_name(pid);

    return targets_insert(targets, pid, name);
}

static bool has_lost_its_name(const struct targets *targets, pid_t pid, uint32_t flags)
{
    const GArray *globs = targets->context.comm_globs;

    return globs->len && !(flags & KP_PROCESS_FOLLOW) && !comm_matches_process(globs, pid);
}

bool targets_add(struct targets *targets, pid_t pid, uint32_t flags, GError **error)
{
    struct traced_process *process = targets_insert_running(targets, pid);
    struct kp_process row = {.flags = flags};

    if (process->attachments)
        row.anchor = (uint32_t)attachments_anchor(process->attachments);
    tracer_add_process(targets->context.attach.tracer, pid, &row);
    process->view.is_held = flags & KP_PROCESS_HELD;
    log_process(process, "%s",
                process->view.is_held
                    ? "will run the command, and is held by ptrace at each piece of new code"
                    : "added");
    if (process->view.is_held)
        return true;
    /* BPF cannot report an exec or an exit that came before it knew the process. */
    if (has_lost_its_name(targets, pid, flags)) {
        tracer_remove_process(targets->context.attach.tracer, pid);
        forget(targets, process);
        return true;
    }
    if (!process_live_thread(pid)) {
        tracer_remove_process(targets->context.attach.tracer, pid);
        process->exited_ns = monotonic_ns();
    }
    if (!refresh_process(targets, process, error))
        return false;
    if (!targets->context.is_wide)
        announce_process(targets, process);
    return true;
}

void targets_refresh(struct targets *targets, pid_t pid)
{
    refresh_process(targets, targets_find(targets, pid), NULL);
}

void targets_begin(struct targets *targets)
{
    targets->is_counting = true;
}

const struct target *targets_sender(struct targets *targets, pid_t pid)
{
    struct traced_process *process = targets->last_sender;

    if (!process || process->target.pid != pid) {
        process = targets_find(targets, pid);
        if (!process && !targets->context.is_wide)
            return NULL;
        if (!process) {
            targets_add(targets, pid, 0, NULL);
            process = targets_find(targets, pid);
        }
        announce_process(targets, process);
        targets->last_sender = process;
    }
    return &process->target;
}

void targets_name_thread(struct targets *targets, const struct target *target,
                         const struct kp_header *record, const char name[KP_NAME_BYTES])
{
    const struct provider_host *host = targets->context.attach.host;
    char text[KP_NAME_BYTES + 1] = "";

    memcpy(text, name, KP_NAME_BYTES);
    uint64_t key = kp_mix((uint64_t)target->process << 32, record->tid);
    void *hash = GUINT_TO_POINTER(g_str_hash(text) | 1);

    if (recent_find(targets->thread_names, key) == hash)
        return;
    recent_age(targets->thread_names);
    recent_add(targets->thread_names, key, hash);
    sink_send(&host->sink, &(struct event){.type = EVENT_THREAD,
                                           .process = target->process,
                                           .tid = record->tid,
                                           .time_ns = record->time_ns,
                                           .label = catalog_add_thread_name(host->catalog, text)});
}

bool targets_awaits_exec(const struct targets *targets, pid_t pid)
{
    const struct traced_process *process = targets_find(targets, pid);

    return process && process->view.is_held && !process->is_followed && !process->is_announced;
}

const struct target *targets_first_mapper(const struct targets *targets)
{
    return &targets->first_mapper->target;
}

void targets_step(struct targets *targets)
{
    uint64_t now_ns = monotonic_ns();

    targets_review_writers(targets);
    if (!targets->needs_step)
        return;
    targets->needs_step = false;
    EACH_PROCESS (targets, process) {
        if (!process->attachments)
            continue;
        if (process->needs_refresh)
            refresh_process(targets, process, NULL);
        if (process->moving_ns && now_ns < process->moving_ns + MOVE_TIMEOUT_NS) {
            attachments_restore_copies(process->attachments);
            targets->needs_step = true;
        }
    }
}

static void tick_process(struct targets *targets, struct traced_process *process, uint64_t now_ns)
{
    struct process_view *view = &process->view;

    unprobe_children(targets, process, now_ns);
    /* Another thread of its parent may have been changing the mappings that it was given. */
    if (process->attachments && process->is_unread && now_ns > process->forked_ns + UNREAD_CHILD_NS)
        refresh_process(targets, process, NULL);
    if (!process->attachments || !view->is_held)
        return;
    if (view->is_starting && now_ns > view->read_ns + START_TIMEOUT_NS) {
        view->is_starting = false;
        update_probes(targets, process);
    }
    if (view->space.data->len && !attachments_are_empty(process->attachments) &&
        now_ns > view->read_ns + DATA_RECHECK_NS)
        refresh_process(targets, process, NULL);
}

void targets_tick(struct targets *targets, uint64_t now_ns)
{
    g_autoptr(GPtrArray) gone = g_ptr_array_new();

    EACH_PROCESS (targets, process) {
        if (process->exited_ns && now_ns > process->exited_ns + EXIT_GRACE_NS)
            g_ptr_array_add(gone, process);
        else
            tick_process(targets, process, now_ns);
    }
    for (guint i = 0; i < gone->len; i++)
        forget(targets, gone->pdata[i]);
    planner_sweep(targets->context.attach.planner, now_ns);
    object_cache_trim(targets->objects);
}

uint64_t targets_take_cpu_ns(struct targets *targets)
{
    EACH_PROCESS (targets, process)
        if (process->is_active && !process->exited_ns)
            note_cpu_time(targets, process, process_cpu_ns(process->target.pid));
    uint64_t cpu_ns = targets->cpu_ns;

    targets->cpu_ns = 0;
    return cpu_ns;
}

void targets_detach(struct targets *targets)
{
    targets->detached_ns = monotonic_ns();
    targets_stop_sampling(targets);
    EACH_PROCESS (targets, process) {
        if (process->attachments && process->moving_ns)
            attachments_restore_copies(process->attachments);
        g_clear_pointer(&process->attachments, attachments_free);
    }
}

static void warn_of_late_children(const struct targets *targets)
{
    const struct child_starts *starts = &targets->child_starts;

    if (!starts->late)
        return;
    g_autofree char *late = text_count(starts->late);
    g_autofree char *all = text_count(starts->all);
    g_autofree char *mean = text_duration((double)starts->delay_ns / (double)starts->late);
    g_autofree char *longest = text_duration((double)starts->longest_delay_ns);

    targets_warn(targets,
                 "%s of %s followed children may have missed calls, in their first %s on average "
                 "and %s at most",
                 late, all, mean, longest);
}

void targets_finish(struct targets *targets)
{
    g_autoptr(GList) all = g_hash_table_get_values(targets->by_pid);

    for (const GList *each = all; each; each = each->next) {
        struct traced_process *process = each->data;

        end_program(targets, process, process->exited_ns);
    }
    warn_of_late_children(targets);
}

unsigned targets_count_running(const struct targets *targets)
{
    unsigned count = 0;

    EACH_PROCESS (targets, process)
        count += !process->exited_ns;
    return count;
}

bool targets_have_had_any(const struct targets *targets)
{
    return targets->has_had_any;
}

bool targets_have_hooks(const struct targets *targets)
{
    return targets->has_hooks;
}

void targets_sample(struct targets *targets, struct sampler *sampler)
{
    g_autoptr(GError) error = NULL;

    targets->sampler = sampler;
    if (targets->context.is_wide && !sampler_add_everything(sampler, &error))
        targets_warn(targets, "%s", error->message);
    EACH_PROCESS (targets, process)
        if (process->is_active && !process->exited_ns)
            sample_process(targets, process);
}

void targets_adapt_sampling(struct targets *targets, const struct kp_sampling_costs *costs,
                            uint64_t elapsed_ns)
{
    g_autoptr(GError) error = NULL;

    if (targets->sampler && !sampler_adapt(targets->sampler, costs, elapsed_ns, &error))
        targets_warn(targets, "%s", error->message);
}

void targets_stop_sampling(struct targets *targets)
{
    g_clear_pointer(&targets->sampler, sampler_free);
}

bool targets_has_started(const struct targets *targets, pid_t pid)
{
    const struct traced_process *process = targets_find(targets, pid);

    return process && process->is_announced && !process->view.is_starting;
}

static struct traced_process *find_by_thread(const struct targets *targets, pid_t tid)
{
    struct traced_process *process = targets_find(targets, tid);
    g_autofree char *status = process ? NULL : process_status_text(tid);

    return process ?: targets_find(targets, (pid_t)status_integer(status, "Tgid"));
}

struct stopped_thread targets_note_stop(struct targets *targets, pid_t tid)
{
    gpointer pid = g_hash_table_lookup(targets->waiting_threads, GINT_TO_POINTER(tid));
    struct traced_process *process = targets_find(targets, pid ? GPOINTER_TO_INT(pid) : tid);
    struct stopped_thread stop = {
        .awaits_probes = g_hash_table_remove(targets->waiting_threads, GINT_TO_POINTER(tid)),
        .has_started = targets_has_started(targets, tid),
    };

    if (targets->detached_ns)
        linker_await_removal(targets->context.attach.linker, NULL, 0, UINT64_MAX);
    else if (process && process->attachments)
        attachments_await_removal(process->attachments);
    if (!process)
        return stop;
    stop.checks_leaks = stop.has_started && process->checks_leaks;
    stop.since_ns = process->held_since_ns;
    process->held_ns += stop.since_ns ? monotonic_ns() - stop.since_ns : 0;
    process->held_since_ns = 0;
    return stop;
}

bool targets_had_copied_breakpoint(struct targets *targets, pid_t tid, uint64_t address)
{
    struct traced_process *process = find_by_thread(targets, tid);

    if (!process || !process->attachments || !process->moving_ns)
        return false;
    attachments_restore_copies(process->attachments);
    return attachments_had_copied_breakpoint(process->attachments, address);
}

void targets_serve(struct targets *targets, pid_t pid, const struct served *served)
{
    const struct traced_process *process = targets_find(targets, pid);
    struct kp_process row;

    if (!tracer_read_process(targets->context.attach.tracer, pid, &row))
        return;
    row.served = (row.served & ~served->among) | served->by_thread;
    tracer_change_process(targets->context.attach.tracer, pid, &row);
    if (process->attachments)
        attachments_serve(process->attachments, served);
}

void targets_release(struct targets *targets, pid_t pid)
{
    struct traced_process *process = targets_find(targets, pid);
    struct kp_process row;

    if (!process || !tracer_read_process(targets->context.attach.tracer, pid, &row))
        return;
    process->view.is_held = false;
    row.flags &= ~KP_PROCESS_HELD;
    tracer_change_process(targets->context.attach.tracer, pid, &row);
    update_probes(targets, process);
    log_process(process, "no longer held, since %s",
                targets->detached_ns    ? "tracing has ended"
                : process->checks_leaks ? "LeakSanitizer needs ptrace itself"
                                        : "--no-ptrace was given");
}

void targets_move_anchor(struct targets *targets, pid_t tid)
{
    EACH_PROCESS (targets, process) {
        pid_t successor = process->attachments && attachments_anchor(process->attachments) == tid
                              ? procfs_surviving_thread(process->target.pid, tid)
                              : 0;

        if (successor)
            renew_probes(targets, process, successor);
    }
}
