/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Follows the traced threads through the scheduler: running, runnable or blocked. A wait is sent
 * when its thread runs again. Brief waits that borrowed the same stack are sent together.
 */
#pragma once

#include "waits.bpf.h"

#include <bpf/bpf_tracing.h>

/* A time off the CPU from this length on gets its own record, and so its place on the timeline. */
#define BRIEF_NS 1000000
#define TIMED_HITS 16 /* one in so many */
#define TASK_WAKING 0x200
#define TASK_DEAD 0x80

static __always_inline void finish_record(struct kp_thread_times *times, struct task_struct *task)
{
    times->user_ticks_ns = task->utime;
    times->kernel_ticks_ns = task->stime;
    BPF_CORE_READ_INTO(&times->name, task, comm);
}

/* How often the first or the last record of a thread was lost, which no other makes up for. */
__u64 lost_thread_ends;

static __always_inline void send_times(struct thread_clock *clock, struct task_struct *task,
                                       __u64 time_ns, __u64 delay_ns, __u8 flags)
{
    struct kp_thread_times *times = &clock->times;
    bool is_end = !clock->sent_ns || flags & KP_TIMES_EXIT;

    times->header.time_ns = time_ns;
    times->header.flags = flags;
    times->delay_ns = delay_ns;
    finish_record(times, task);
    if (tracing == KP_PAUSED)
        return;
    if (send_leaving_room(times, sizeof(*times), is_end ? STACKS_LEAVE * 2 : STACKS_LEAVE, false)) {
        clock->sent_ns = time_ns;
        clock->sent_wakeups = times->wakeups;
    } else if (is_end) {
        __sync_fetch_and_add(&lost_thread_ends, 1);
    }
}

/* The record ends where the thread last left the CPU. */
static __always_inline void send_brief_waits(struct thread_clock *clock, struct task_struct *task)
{
    if (clock->sent_wakeups != clock->times.wakeups)
        send_times(clock, task, clock->left_ns, 0, 0);
}

static __always_inline void stop_watching(struct thread_clock *clock, struct task_struct *task)
{
    /* From now on the scheduler leaves it alone, so nothing changes under the record. */
    clock->state = THREAD_UNWATCHED;
    barrier();
    send_times(clock, task, bpf_ktime_get_ns(), 0, KP_TIMES_EXIT);
}

static __always_inline void begin_wait(struct thread_clock *clock, struct task_struct *task)
{
    struct kp_thread_times *times = &clock->times;
    struct kp_waits waits = {.blocked_before_ns = times->off_cpu.blocked_ns,
                             .wakeups_before = times->wakeups};

    describe_wait(task, &waits.facts);
    waits.stack = stack_of_wait(clock, &waits.facts);
    if (waits.facts.flags & KP_WAIT_BORROWED_STACK && waits.stack == times->waits.stack &&
        waits.facts.bits == times->waits.facts.bits)
        return;
    send_brief_waits(clock, task);
    times->waits = waits;
}

static __always_inline bool has_own_stack(const struct thread_clock *clock)
{
    return !(clock->times.waits.facts.flags & KP_WAIT_BORROWED_STACK);
}

static __always_inline bool is_wait_to_be_sent(const struct thread_clock *clock, __u64 now_ns)
{
    return has_own_stack(clock) || now_ns - clock->sent_ns >= BRIEF_NS;
}

/* A waker may come while the thread is still on its way out. One that was missed counts as late. */
static __always_inline __u64 wait_end_ns(const struct thread_clock *clock, __u64 now_ns)
{
    __u64 woken_ns = clock->woken_ns;

    if (clock->state != THREAD_BLOCKED)
        return clock->left_ns;
    if (woken_ns <= clock->entered_ns || woken_ns > now_ns)
        return now_ns;
    return woken_ns > clock->left_ns ? woken_ns : clock->left_ns;
}

static __always_inline void count_cost(__u64 start_ns, __u64 hits)
{
    __sync_fetch_and_add(&wall_costs.handler_ns, (bpf_ktime_get_ns() - start_ns) * hits);
    __sync_fetch_and_add(&wall_costs.hits, hits);
}

/* Multiples of the golden ratio keep in step with no rhythm of the thread's. */
static __always_inline bool is_timed_hit(struct thread_clock *clock)
{
    return (__u32)(++clock->hits * 0x9e3779b9U) < ~0U / TIMED_HITS;
}

static __always_inline void leave_cpu(struct thread_clock *clock, struct task_struct *task,
                                      bool is_preempted, __u64 now_ns)
{
    clock->version++;
    clock->left_ns = now_ns;
    clock->state = !is_preempted && task->__state ? THREAD_BLOCKED : THREAD_RUNNABLE;
    if (clock->state == THREAD_BLOCKED && is_outside_cgroup())
        stop_watching(clock, task);
    else if (clock->state == THREAD_BLOCKED)
        begin_wait(clock, task);
    barrier();
    clock->version++;
}

static __always_inline void enter_cpu(struct thread_clock *clock, struct task_struct *task,
                                      __u64 now_ns)
{
    struct kp_thread_times *times = &clock->times;
    bool was_blocked = clock->state == THREAD_BLOCKED;

    /* The thread was first watched just now, or a switch was missed. */
    if (clock->state == THREAD_RUNNING || now_ns < clock->left_ns)
        clock->left_ns = now_ns;
    __u64 woken_ns = wait_end_ns(clock, now_ns);
    bool is_long = now_ns - clock->left_ns >= BRIEF_NS;

    clock->version++;
    barrier();
    if (is_long)
        send_brief_waits(clock, task);
    times->off_cpu.blocked_ns += woken_ns - clock->left_ns;
    times->off_cpu.runnable_ns += now_ns - woken_ns;
    times->wakeups += was_blocked;
    if (is_long || !clock->sent_ns || (was_blocked && is_wait_to_be_sent(clock, now_ns)))
        send_times(clock, task, now_ns, now_ns - woken_ns, was_blocked ? KP_TIMES_WOKEN : 0);
    times->waker.kind = KP_WAKER_UNKNOWN;
    clock->entered_ns = now_ns;
    clock->state = THREAD_RUNNING;
    barrier();
    clock->version++;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(wall_on_switch, bool is_preempted, struct task_struct *previous,
             struct task_struct *next)
{
    struct thread_clock *leaving = clock_of(previous);
    struct thread_clock *coming = clock_of(next);
    struct thread_clock *either = leaving ?: coming;

    (void)ctx;
    if (!either)
        return 0;
    __u64 now_ns = bpf_ktime_get_ns();
    bool is_timed = is_timed_hit(either);

    if (coming)
        enter_cpu(coming, next, now_ns);
    if (leaving)
        leave_cpu(leaving, previous, is_preempted, now_ns);
    if (leaving && leaving->state == THREAD_BLOCKED && has_own_stack(leaving))
        __sync_fetch_and_add(&wall_costs.stack_ns, bpf_ktime_get_ns() - now_ns);
    else if (is_timed)
        count_cost(now_ns, TIMED_HITS);
    return 0;
}

/* Unlike sched_wakeup, this runs on the waker's CPU. */
SEC("tp_btf/sched_waking")
int BPF_PROG(wall_on_waking, struct task_struct *task)
{
    struct thread_clock *clock = clock_of(task);
    if (!clock)
        return 0;
    __u64 now_ns = bpf_ktime_get_ns();

    clock->woken_ns = now_ns;
    if (is_wait_to_be_sent(clock, now_ns))
        describe_waker(ctx, &clock->times.waker);
    if (is_timed_hit(clock))
        count_cost(now_ns, TIMED_HITS);
    return 0;
}

/* The state comes last, since it makes the scheduler's programs take the thread up. */
static __always_inline struct thread_clock *start_watching(struct task_struct *task,
                                                           enum thread_state state)
{
    struct ids ids = ids_of(task);

    if (!task->mm || task->flags & PF_EXITING || !bpf_map_lookup_elem(&processes, &ids.pid))
        return NULL;
    struct thread_clock *clock =
        bpf_task_storage_get(&thread_clocks, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (!clock)
        return NULL;
    __u64 now_ns = bpf_ktime_get_ns();

    __builtin_memset(clock, 0, sizeof(*clock));
    clock->left_ns = clock->entered_ns = clock->times.watched_since_ns = now_ns;
    clock->times.header =
        (struct kp_header){KP_RECORD_THREAD_TIMES, .pid = ids.pid, .tid = ids.tid};
    if (state == THREAD_BLOCKED)
        describe_wait(task, &clock->times.waits.facts);
    clock->times.waits.facts.flags |= KP_WAIT_BORROWED_STACK;
    /* User space counts from a thread's first record. */
    send_times(clock, task, now_ns, 0, 0);
    barrier();
    clock->state = state;
    return clock;
}

/* It was attached after on_fork, and so finds a followed child among the processes. */
SEC("tp_btf/sched_process_fork")
int BPF_PROG(wall_on_fork, struct task_struct *parent, struct task_struct *child)
{
    (void)ctx, (void)parent;
    start_watching(child, THREAD_RUNNABLE);
    return 0;
}

/* A thread other than the main one takes that one's id. With -n, an exec begins or ends tracing. */
SEC("tp_btf/sched_process_exec")
int BPF_PROG(wall_on_exec, struct task_struct *task, int old_pid)
{
    struct thread_clock *clock = clock_of(task);

    (void)ctx;
    if (clock) {
        __u32 pid = ids_of(task).pid;

        if (old_pid == task->pid && bpf_map_lookup_elem(&processes, &pid))
            return 0;
        stop_watching(clock, task);
    }
    start_watching(task, THREAD_RUNNING);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(wall_on_exit, struct task_struct *task)
{
    struct thread_clock *clock = clock_of(task);

    (void)ctx;
    if (clock)
        stop_watching(clock, task);
    return 0;
}

/* The field's size differs between kernels. */
static __always_inline bool is_on_cpu(const struct task_struct *task)
{
    return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
}

static __always_inline bool is_asleep(const struct task_struct *task)
{
    return task->__state && !(task->__state & (TASK_WAKING | TASK_DEAD));
}

/* Brings a copy of the thread's sums up to now. False if the thread changed them meanwhile. */
static __always_inline bool read_times(const struct thread_clock *clock,
                                       const struct task_struct *task,
                                       struct kp_thread_times *times)
{
    __u32 version = clock->version;
    __u64 now_ns = bpf_ktime_get_ns();

    *times = clock->times;
    times->header.time_ns = now_ns;
    times->header.flags = 0;
    times->delay_ns = 0;
    if (clock->state != THREAD_RUNNING && !is_on_cpu(task)) {
        bool is_blocked = clock->state == THREAD_BLOCKED && is_asleep(task);
        __u64 woken_ns = is_blocked ? now_ns : wait_end_ns(clock, now_ns);

        times->header.flags = clock->state == THREAD_BLOCKED ? KP_TIMES_BLOCKED : 0;
        times->delay_ns = now_ns - woken_ns;
        times->off_cpu.blocked_ns += woken_ns - clock->left_ns;
        times->off_cpu.runnable_ns += times->delay_ns;
    }
    barrier();
    return version % 2 == 0 && clock->version == version;
}

/* It may have left the CPU while it was being taken up, or while the kernel hid its storage. */
static __always_inline bool has_missed_switch(const struct thread_clock *clock,
                                              const struct task_struct *task)
{
    __u32 version = clock->version;
    bool is_amiss = clock->state == THREAD_RUNNING && is_asleep(task) && !is_on_cpu(task) &&
                    bpf_ktime_get_ns() - clock->entered_ns > BRIEF_NS;

    barrier();
    return is_amiss && version % 2 == 0 && clock->version == version;
}

/*
 * Takes up the threads that are not yet watched, and sends everyone's times. Without it, a thread
 * that never wakes, or never stops running, would not be heard of.
 */
SEC("iter/task")
int wall_visit_threads(struct bpf_iter__task *iterator)
{
    struct task_struct *task = iterator->task;
    if (!task)
        return 0;
    struct thread_clock *clock = bpf_task_storage_get(&thread_clocks, task, NULL, 0);
    struct kp_visited_thread record = {};

    if (!clock || clock->times.watched_since_ns < watching_since_ns ||
        has_missed_switch(clock, task))
        clock = start_watching(task, is_asleep(task)   ? THREAD_BLOCKED
                                     : is_on_cpu(task) ? THREAD_RUNNING
                                                       : THREAD_RUNNABLE);
    if (!clock || !clock->state)
        return 0;
    /* A thread that is in the midst of a switch has mostly just sent its times itself. */
    if (!read_times(clock, task, &record.times))
        return 0;
    finish_record(&record.times, task);
    start_cursor_in_kernel(&record.registers, user_registers(task));
    record.thread_pointer = thread_pointer_of(task);
    /* The ring keeps it in order with the thread's own records, but must not lose it. */
    if (!send_stack_record(&record, sizeof(record), false))
        bpf_seq_write(iterator->meta->seq, &record, sizeof(record));
    return 0;
}
