/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Describes a wait: what the thread asked of the kernel, its stack, and who woke it. */
#pragma once

#include "clock.bpf.h"
#include "stack.bpf.h"

#define TASK_UNINTERRUPTIBLE 2
#define TASK_STOPPED_STATES 0x800c /* by a signal, by a ptracer, or by the freezer */
#define FILE_TYPE_SHIFT 12
#define REGULAR_FILE 8
#define DEVICE_MAJOR_SHIFT 20
#define FUSE_SUPER_MAGIC 0x65735546

#define KNOWN_PLACES 16384
#define STACK_BURST 32
/* Where rules keep missing, a thread spends at most one part in so many on searching its stack. */
#define SCAN_PAUSE 100

/* A thread may take a stack this often, after a burst. The tool raises it while they cost much. */
volatile __u64 stack_interval_ns;

struct kp_wall_costs wall_costs;

struct known_place {
    __u64 check; /* place ^ stack, which a half-written entry fails */
    __u64 stack;
    __u64 rests_until_ns; /* 0 unless the last walk missed a rule */
};

MAP(known_places, ARRAY, KNOWN_PLACES, __u32, struct known_place, 0);

static __always_inline void describe_file(struct task_struct *task, __u64 descriptor,
                                          struct kp_wait_facts *facts)
{
    const struct fdtable *table = task->files->fdt;
    const struct file *file = NULL;

    if (descriptor >= table->max_fds)
        return;
    bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + descriptor);
    if (!file)
        return;
    const struct inode *inode = BPF_CORE_READ(file, f_inode);

    facts->file_type = BPF_CORE_READ(inode, i_mode) >> FILE_TYPE_SHIFT;
    facts->device_major = BPF_CORE_READ(inode, i_rdev) >> DEVICE_MAJOR_SHIFT;
    if (facts->file_type == REGULAR_FILE && BPF_CORE_READ(inode, i_sb, s_magic) == FUSE_SUPER_MAGIC)
        facts->flags |= KP_WAIT_ON_FUSE;
}

static __always_inline void describe_wait(struct task_struct *task, struct kp_wait_facts *facts)
{
    const struct pt_regs *regs = user_registers(task);
    __u32 state = task->__state;
    bool is_stopped = state & TASK_STOPPED_STATES || BPF_CORE_READ_BITFIELD(task, frozen);
    struct system_call call;

    *facts = (struct kp_wait_facts){.system_call = KP_NO_SYSTEM_CALL};
    facts->flags = (BPF_CORE_READ_BITFIELD(task, in_iowait) ? KP_WAIT_FOR_IO : 0) |
                   (state & TASK_UNINTERRUPTIBLE ? KP_WAIT_UNINTERRUPTIBLE : 0) |
                   (is_stopped ? KP_WAIT_STOPPED : 0);
    if (!is_in_system_call(regs))
        return;
    bool is_native = read_system_call(regs, system_call_number(regs), &call);

    facts->system_call = is_native ? (__s32)call.number : KP_FOREIGN_SYSTEM_CALL;
    for (int i = 0; i < 4; i++)
        facts->arguments[i] = call.arguments[i];
    describe_file(task, call.arguments[0], facts);
}

/*
 * The stack of the current thread's new wait. Beyond its ration a wait borrows the last stack that
 * was taken with the same two registers. A place that has none yet may overdraw the ration.
 */
static __always_inline __u64 stack_of_wait(struct thread_clock *clock, struct kp_wait_facts *facts)
{
    const struct pt_regs *regs = user_registers(bpf_get_current_task_btf());
    struct ids ids = {clock->times.header.pid, clock->times.header.tid};
    __u64 place = kp_mix(kp_mix(ids.tid, probed_address(regs)), stack_pointer(regs));
    __u32 index = place % KNOWN_PLACES;
    struct known_place *known = bpf_map_lookup_elem(&known_places, &index);
    struct stack_walk *walk = only_value(&sample_walks);
    if (!known || !walk)
        return 0;
    __u64 stack = *(volatile __u64 *)&known->stack;
    __u64 interval_ns = stack_interval_ns;

    stack = (known->check ^ stack) == place ? stack : 0;
    __u64 rests_until_ns = stack && interval_ns ? known->rests_until_ns : 0;

    if (clock->stacks_paid_ns < clock->left_ns)
        clock->stacks_paid_ns = clock->left_ns;
    /* A debt from a long interval would leave new places without a stack for seconds after it. */
    if (clock->stacks_paid_ns - clock->left_ns > interval_ns * (2 * STACK_BURST + 1))
        clock->stacks_paid_ns = clock->left_ns + interval_ns * 2 * STACK_BURST;
    if (tracing != KP_RUNNING || clock->left_ns < rests_until_ns ||
        clock->stacks_paid_ns - clock->left_ns >
            interval_ns * (stack ? STACK_BURST : 2 * STACK_BURST)) {
        facts->flags |= KP_WAIT_BORROWED_STACK;
        return stack;
    }
    clock->stacks_paid_ns += interval_ns;
    walk->is_wait = true;
    walk->python_thread = clock->python_thread;
    stack = take_interrupted_stack(walk, ids, !is_in_system_call(regs));
    clock->python_thread = walk->python_thread ?: clock->python_thread;
    *known = (struct known_place){place ^ stack, stack, walk->has_missed ? clock->left_ns : 0};
    /* One miss is usual, and the tool answers it with the rules. */
    if (walk->has_missed && rests_until_ns)
        known->rests_until_ns += (bpf_ktime_get_ns() - clock->left_ns) * SCAN_PAUSE;
    return stack;
}

/*
 * An interrupt wakes on behalf of nobody, whichever thread it found on the CPU. It runs on a stack
 * of its own, or else has come from user mode, where the thread was in no system call. A program's
 * context lies on the stack that it runs on.
 */
static __always_inline bool is_in_interrupt(const void *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const struct pt_regs *regs = user_registers(task);

    return !task->pid || context < task->stack || context > (const void *)regs ||
           (task->mm && !is_in_system_call(regs) && !(task->flags & PF_EXITING));
}

static __always_inline void describe_waker(const void *context, struct kp_waker *waker)
{
    if (is_in_interrupt(context)) {
        waker->kind = KP_WAKER_INTERRUPT;
        return;
    }
    waker->kind = KP_WAKER_THREAD;
    waker->tid =
        visible_id((__u64)BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), thread_pid));
    bpf_get_current_comm(waker->name, sizeof(waker->name));
}
