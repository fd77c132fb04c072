/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The kernel types that the BPF programs use. Offsets are relocated at load time (CO-RE), at a
 * cost of over a millisecond for each type.
 */
#ifndef __VMLINUX_H__
#define __VMLINUX_H__

typedef signed char __s8;
typedef unsigned char __u8;
typedef short __s16;
typedef unsigned short __u16;
typedef int __s32;
typedef unsigned int __u32;
typedef long long __s64;
typedef unsigned long long __u64;
typedef __u16 __be16;
typedef __u32 __be32;
typedef __u32 __wsum;
typedef _Bool bool;

enum {
    false,
    true,
};

enum bpf_map_type {
    BPF_MAP_TYPE_HASH = 1,
    BPF_MAP_TYPE_ARRAY = 2,
    BPF_MAP_TYPE_PERCPU_ARRAY = 6,
    BPF_MAP_TYPE_ARRAY_OF_MAPS = 12,
    BPF_MAP_TYPE_LRU_HASH = 9,
    BPF_MAP_TYPE_RINGBUF = 27,
    BPF_MAP_TYPE_TASK_STORAGE = 29,
};

enum {
    BPF_ANY = 0,
    BPF_NOEXIST = 1,
    BPF_F_NO_PREALLOC = 1,
    BPF_F_MMAPABLE = 1024,
    BPF_LOCAL_STORAGE_GET_F_CREATE = 1,
    BPF_RB_NO_WAKEUP = 1,
    BPF_RB_FORCE_WAKEUP = 2,
    BPF_RB_AVAIL_DATA = 0,
};

/* From user/arch: struct pt_regs, and the other types that depend on the processor. */
#include "kernel_types.h"

/* This is part of the kernel's ABI, and so needs no relocation. */
struct bpf_perf_event_data {
    struct pt_regs regs;
    __u64 sample_period;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
    int counter;
} atomic_t;

typedef struct {
    unsigned long sig[1];
} sigset_t;

struct ns_common {
    unsigned int inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct signal_struct {
    atomic_t live;
    unsigned int flags;
    struct task_struct *group_exec_task;
    unsigned long long sum_sched_runtime;
};

struct sched_entity {
    unsigned long long sum_exec_runtime;
};

struct xol_area {
    unsigned long vaddr;
};

struct uprobes_state {
    struct xol_area *xol_area;
};

struct return_instance {
    unsigned long stack;
    unsigned long orig_ret_vaddr;
    struct return_instance *next;
};

struct uprobe_task {
    struct return_instance *return_instances;
    unsigned long vaddr;
    unsigned long xol_vaddr;
};

struct super_block {
    unsigned long s_magic;
};

struct inode {
    struct super_block *i_sb;
    unsigned short i_mode;
    unsigned int i_rdev;
    unsigned long i_ino;
    long long i_size;
};

struct file {
    struct inode *f_inode;
};

struct vm_area_struct {
    unsigned long vm_start;
    unsigned long vm_flags;
    unsigned long vm_pgoff;
    struct file *vm_file;
};

struct fdtable {
    unsigned int max_fds;
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

struct mm_struct {
    unsigned long task_size;
    unsigned long exec_vm;
    unsigned long start_stack;
    struct uprobes_state uprobes_state;
};

struct task_struct {
    unsigned int __state;
    void *stack;
    int on_cpu;
    unsigned int flags;
    unsigned int ptrace;
    unsigned int in_execve : 1;
    unsigned int in_iowait : 1;
    unsigned int frozen : 1;
    __u64 utime;
    __u64 stime;
    int pid;
    int tgid;
    char comm[16];
    struct mm_struct *mm;
    struct task_struct *real_parent;
    struct files_struct *files;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct signal_struct *signal;
    sigset_t blocked;
    struct sched_entity se;
    unsigned long nivcsw;
    unsigned long nvcsw;
    struct bpf_run_ctx *bpf_ctx;
    struct uprobe_task *utask;
    unsigned long sas_ss_sp;
    unsigned long sas_ss_size;
    struct thread_struct thread;
};

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

/* The rest tell which probes share an instruction. */
struct list_head {
    struct list_head *next;
};

struct uprobe {
    long long offset;
    struct arch_uprobe arch;
    struct list_head consumers;
};

struct uprobe_consumer {
    void *ret_handler;
    void *filter;
    struct list_head cons_node;
};

struct bpf_uprobe_multi_link {
    struct task_struct *task;
};

struct bpf_uprobe {
    struct bpf_uprobe_multi_link *link;
    __u64 cookie;
    struct uprobe *uprobe;
    struct uprobe_consumer consumer;
};

/* It starts with the struct bpf_run_ctx that a task points at. */
struct bpf_uprobe_multi_run_ctx {
    struct bpf_uprobe *uprobe;
};

#pragma clang attribute pop

#endif
