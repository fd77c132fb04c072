/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The kernel types that only the unwinder uses. */
#ifndef KPROF_VMLINUX_UNWIND_H
#define KPROF_VMLINUX_UNWIND_H

#include "vmlinux.h"

/* Part of the kernel's ABI. */
struct bpf_perf_event_data {
    struct pt_regs regs;
    __u64 sample_period;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct return_instance___unwind {
    unsigned long stack;
    unsigned long orig_ret_vaddr;
    struct return_instance___unwind *next;
};

struct uprobe_task___unwind {
    struct return_instance___unwind *return_instances;
    unsigned long vaddr;
    unsigned long xol_vaddr;
};

struct thread_struct___unwind {
    unsigned long fsbase;
};

struct mm_struct___unwind {
    unsigned long start_stack;
};

struct task_struct___unwind {
    struct mm_struct___unwind *mm;
    struct uprobe_task___unwind *utask;
    unsigned long sas_ss_sp;
    unsigned long sas_ss_size;
    struct thread_struct___unwind thread;
};

#pragma clang attribute pop

#endif
