/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Follows processes as they fork, exec, take a name and exit, and counts the calls left open. */
#pragma once

#include "entries.bpf.h"
#include "stack.bpf.h"

#include "kprof/comm.h"

#include <bpf/bpf_tracing.h>

#define SIGNAL_GROUP_EXIT 4
#define PF_FORKNOEXEC 0x40

const volatile __u32 comm_glob_count;
const volatile __u32 named_flags; /* of a process that is traced for its name */

struct kp_comm_glob comm_globs[KP_MAX_COMM_GLOBS];

__noinline int matches_glob(__u64 index, const struct kp_comm *name)
{
    return name && index < KP_MAX_COMM_GLOBS && kp_comm_matches(&comm_globs[index], name);
}

static __always_inline bool is_traced_name(const char *text)
{
    struct kp_comm name = {};

    bpf_probe_read_kernel_str(name.text, sizeof(name.text), text);
    for (__u32 i = 0; i < comm_glob_count; i++)
        if (matches_glob(i, &name))
            return true;
    return false;
}

/* Adds the current process, or the child that it has just made, if that name is traced. */
static __always_inline bool adopt_by_name(__u32 pid, const char *name)
{
    if (!comm_glob_count || !pid || !is_traced_name(name) || !bpf_get_current_task_btf()->mm ||
        current_ids().pid == own_pid || is_our_child())
        return false;
    struct kp_process adopted = {.flags = named_flags, .anchor = pid};

    return bpf_map_update_elem(&processes, &pid, &adopted, BPF_NOEXIST) == 0;
}

static long flush_next(__u32 index UNUSED, struct thread **owner)
{
    struct thread *thread = *owner;
    bool is_call = thread->nest.calls != 0;
    struct open_frame *frame = is_call ? top_call(thread) : top_span(thread);

    if (!frame)
        return 1;
    send_unfinished(frame);
    if (is_call)
        pop_call(thread);
    else
        pop_span(thread);
    return 0;
}

static __always_inline void flush_task(struct task_struct *task)
{
    struct thread *thread = bpf_task_storage_get(&threads, task, NULL, 0);

    if (!thread)
        return;
    bpf_loop(MAX_OPEN_CALLS + KP_MAX_OPEN_SPANS, flush_next, &thread, 0);
    bpf_task_storage_delete(&threads, task);
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork, struct task_struct *parent, struct task_struct *child)
{
    (void)ctx;
    if (child->pid != child->tgid)
        return 0;
    __u32 parent_pid = ids_of(parent).pid;
    const struct kp_process *process = traced_process(parent_pid);
    if (!process && !comm_glob_count)
        return 0;
    __u32 pid = ids_of(child).pid;
    bool is_traced = false;

    if (process && (scope != KP_SCOPE_LISTED || process->flags & KP_PROCESS_FOLLOW)) {
        struct kp_process inherited = *process;

        inherited.served = 0;
        inherited.anchor = pid;
        is_traced = bpf_map_update_elem(&processes, &pid, &inherited, BPF_ANY) == 0;
    } else {
        is_traced = adopt_by_name(pid, child->comm);
    }
    if (process || is_traced)
        send_lifecycle(KP_RECORD_FORK, is_traced ? KP_FORK_TRACED : 0, pid, pid, parent_pid);
    return 0;
}

/* An exec renames too, but before the program is there. */
SEC("tp_btf/task_rename")
int BPF_PROG(on_rename, struct task_struct *task, const char *name)
{
    (void)ctx;
    if (task->pid != task->tgid || task->tgid != bpf_get_current_task_btf()->tgid ||
        BPF_CORE_READ_BITFIELD_PROBED(task, in_execve))
        return 0;
    __u32 pid = ids_of(task).pid;

    if (!adopt_by_name(pid, name))
        return 0;
    /* The task still has its old name. */
    struct kp_lifecycle record = {
        .header = {KP_RECORD_NAMED, .pid = pid, .tid = pid, .time_ns = bpf_ktime_get_ns()}};

    bpf_probe_read_kernel_str(record.name, sizeof(record.name), name);
    bpf_ringbuf_output(&ring, &record, sizeof(record), BPF_RB_FORCE_WAKEUP);
    return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task, int old_pid)
{
    __u32 pid = ids_of(task).pid;
    struct kp_process *process = probed_process(pid);

    (void)ctx;
    if (!process) {
        if (adopt_by_name(pid, task->comm))
            send_lifecycle(KP_RECORD_NAMED, 0, pid, pid, 0);
        return 0;
    }
    flush_task(task);
    forget_unwind_rules(pid);
    if (comm_glob_count && !(process->flags & KP_PROCESS_FOLLOW) && !is_traced_name(task->comm)) {
        bpf_map_delete_elem(&processes, &pid);
        send_lifecycle(KP_RECORD_EXIT, KP_EXIT_PROCESS | KP_EXIT_BY_NAME, pid, pid, 0);
        return 0;
    }
    process->served = 0;
    process->code_pages = 0;
    __builtin_memset(process->routes, 0, sizeof(process->routes));
    send_lifecycle(KP_RECORD_EXEC, old_pid == task->pid ? 0 : KP_EXEC_BY_WORKER, pid, pid, 0);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_task_exit, struct task_struct *task)
{
    struct ids ids = ids_of(task);
    const struct kp_process *process = bpf_map_lookup_elem(&processes, &ids.pid);

    (void)ctx;
    flush_task(task);
    if (!process)
        return 0;
    /* Two threads may both see none left alive, but only one can delete the entry. */
    if (task->signal->live.counter == 0) {
        if (bpf_map_delete_elem(&processes, &ids.pid) == 0)
            send_lifecycle(KP_RECORD_EXIT, KP_EXIT_PROCESS, ids.pid, ids.tid, 0);
    } else if (process->anchor == ids.tid && !(task->signal->flags & SIGNAL_GROUP_EXIT) &&
               !task->signal->group_exec_task) {
        send_lifecycle(KP_RECORD_EXIT, 0, ids.pid, ids.tid, 0);
    }
    return 0;
}

/*
 * Writes for each thread whether it may have reached a breakpoint. At the first, the kernel gives
 * it a `utask`, whether or not a probe is meant for it, and takes that back at an exec or exit.
 */
SEC("iter/task")
int find_trapped_threads(struct bpf_iter__task *iterator)
{
    struct task_struct *task = iterator->task;

    if (!task)
        return 0;
    bool may_have = task->utask != NULL;

    barrier_var(may_have);
    barrier();
    may_have |= BPF_CORE_READ_BITFIELD_PROBED(task, in_execve) != 0;
    barrier();
    may_have |= (task->flags & (PF_FORKNOEXEC | PF_EXITING)) != PF_FORKNOEXEC ||
                task->signal->sum_sched_runtime; /* of threads that have exited */
    bpf_seq_write(iterator->meta->seq, &may_have, sizeof(may_have));
    return 0;
}

/* Run once tracing has stopped, for the calls that are still in flight. */
SEC("iter/task")
int flush_open_calls(struct bpf_iter__task *iterator)
{
    struct task_struct *task = iterator->task;

    if (task)
        flush_task(task);
    return 0;
}
