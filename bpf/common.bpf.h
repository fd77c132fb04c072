/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What every program needs: the ring, the counts of passed limits, and who is traced. */
#pragma once

#include "vmlinux.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "kprof/limits.h"
#include "kprof/records.h"

#define MAX_PID_NAMESPACE_DEPTH 32
#define MAX_CGROUP_DEPTH 32
#define STORAGE_ATTEMPTS 64
#define PF_EXITING 4

#define UNUSED __attribute__((unused))

#define MAP(name, kind, entries, key_type, value_type, flags)                                      \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_##kind);                                                         \
        __uint(max_entries, entries);                                                              \
        __uint(map_flags, flags);                                                                  \
        __type(key, key_type);                                                                     \
        __type(value, value_type);                                                                 \
    } name SEC(".maps")

/* An array of `count` such maps, which user space fills as need be (user/capture/late_maps.h). */
#define LATE_MAPS(name, count, kind, entries, key_type, value_type, flags)                         \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);                                                  \
        __uint(max_entries, count);                                                                \
        __type(key, __u32);                                                                        \
        __array(                                                                                   \
            values, struct {                                                                       \
                __uint(type, BPF_MAP_TYPE_##kind);                                                 \
                __uint(max_entries, entries);                                                      \
                __uint(map_flags, flags);                                                          \
                __uint(key_size, sizeof(key_type));                                                \
                __uint(value_size, sizeof(value_type));                                            \
            });                                                                                    \
    } name SEC(".maps")

/* Fixed before the programs are loaded. */
const volatile __u32 own_pid;
const volatile __u32 own_pid_namespace;
const volatile __u32 scope;
const volatile __u64 cgroup_id;
const volatile __u64 ring_bytes;
const volatile bool never;

volatile __u32 tracing; /* enum kp_state */
volatile __u32 reader_sleeps;

/*
 * From Linux 6.13 a program gets one stack for each CPU. A uprobe's program can sleep or be
 * preempted, and the next thread on that CPU would then overwrite its variables. The kernel leaves
 * a program on the thread's own stack if it has a tail call, even one that is never reached.
 */
static __always_inline void stay_on_threads_stack(void *context)
{
    if (never)
        bpf_tail_call(context, NULL, 0);
}

/*
 * The current thread's value, made if need be. From Linux 6.19 that fails whenever another CPU
 * holds one of the allocator's locks, which is never for long.
 */
static __always_inline void *own_storage(void *map)
{
    struct task_struct *task = bpf_get_current_task_btf();
    void *value = NULL;

#pragma nounroll
    for (int attempt = 0; attempt < STORAGE_ATTEMPTS && !value; attempt++)
        value = bpf_task_storage_get(map, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    return value;
}

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");

MAP(processes, HASH, KP_MAX_PROCESSES, __u32, struct kp_process, BPF_F_NO_PREALLOC);

__u64 limits_passed[KP_LIMIT_COUNT];

static __always_inline void pass_limit(enum kp_limit limit)
{
    __sync_fetch_and_add(&limits_passed[limit], 1);
}

/* The reader wakes on a timer; a wakeup per record would cost more than the record. */
static __always_inline __u64 ring_flags_at(__u64 fill)
{
    if (fill < ring_bytes / 4 || !reader_sleeps)
        return BPF_RB_NO_WAKEUP;
    reader_sleeps = 0;
    return BPF_RB_FORCE_WAKEUP;
}

static __always_inline __u64 ring_flags(void)
{
    return ring_flags_at(bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA));
}

static __always_inline __u64 user_word(__u64 address)
{
    __u64 word = 0;

    bpf_probe_read_user(&word, sizeof(word), (void *)address);
    return word;
}

/* The number of a struct pid in the tool's namespace; 0 if it is not visible there. */
__noinline int visible_id(__u64 address)
{
    struct pid *pid = (struct pid *)address;
    struct upid *numbers = __builtin_preserve_access_index(&pid->numbers[0]);
    __u32 levels = BPF_CORE_READ(pid, level);

    for (__u32 level = 0; level <= levels && level <= MAX_PID_NAMESPACE_DEPTH; level++) {
        struct upid *number = (void *)numbers + (__u64)level * bpf_core_type_size(struct upid);

        if (BPF_CORE_READ(number, ns, ns.inum) == own_pid_namespace)
            return BPF_CORE_READ(number, nr);
    }
    return 0;
}

struct ids {
    __u32 pid;
    __u32 tid;
};

static __always_inline struct ids ids_of(struct task_struct *task)
{
    return (struct ids){visible_id((__u64)BPF_CORE_READ(task, group_leader, thread_pid)),
                        visible_id((__u64)BPF_CORE_READ(task, thread_pid))};
}

static __always_inline struct ids current_ids(void)
{
    return ids_of((struct task_struct *)bpf_get_current_task());
}

__noinline int is_inside_cgroup(void)
{
    for (int level = 0; level < MAX_CGROUP_DEPTH; level++) {
        __u64 ancestor = bpf_get_current_ancestor_cgroup_id(level);

        if (!ancestor || ancestor == cgroup_id)
            return ancestor != 0;
    }
    return false;
}

static __always_inline bool is_outside_cgroup(void)
{
    return scope == KP_SCOPE_CGROUP && !is_inside_cgroup();
}

/* Under a wide scope the tool starts nothing but helpers, which join their target's cgroup. */
static __always_inline bool is_our_child(void)
{
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();

    return ids_of(BPF_CORE_READ(task, real_parent)).pid == own_pid;
}

/* The current process, whose id is given, if it is traced. A wide scope adopts it at once. */
static __always_inline struct kp_process *traced_process(__u32 pid)
{
    if (is_outside_cgroup())
        return NULL;
    struct kp_process *process = bpf_map_lookup_elem(&processes, &pid);
    if (process || scope == KP_SCOPE_LISTED || !pid || pid == own_pid || is_our_child())
        return process;
    struct kp_process adopted = {.anchor = pid};
    bpf_map_update_elem(&processes, &pid, &adopted, BPF_NOEXIST);
    return bpf_map_lookup_elem(&processes, &pid);
}

/* The same, or one that has left the cgroup: it still has its probes, which must stay safe. */
static __always_inline struct kp_process *probed_process(__u32 pid)
{
    return bpf_map_lookup_elem(&processes, &pid) ?: traced_process(pid);
}
