/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What BPF sends to user space. Times are CLOCK_MONOTONIC; ids are of the tool's PID namespace. */
#pragma once

#include "probes.h"

#define KP_NAME_BYTES 16 /* of a thread */

enum kp_record_type {
    KP_RECORD_CALL,
    KP_RECORD_THREAD, /* a thread's first probe hit; a kp_lifecycle, like the next five */
    KP_RECORD_FORK,   /* `pid` is the child */
    KP_RECORD_EXEC,
    KP_RECORD_MAPPINGS,
    KP_RECORD_EXIT,
    KP_RECORD_NAMED,        /* it has come by a name that is traced, with an exec or by itself */
    KP_RECORD_THREAD_TIMES, /* see wall.h */
    KP_RECORD_FIRST_STACK = 32, /* this and later types belong to the unwinder */
};

struct kp_header {
    __u8 type;
    __u8 flags;
    __u16 hook;
    __u32 pid;
    __u32 tid;
    __u32 unused;
    __u64 time_ns; /* a call's start */
};

enum kp_call_flags {
    KP_CALL_UNFINISHED = 1, /* not seen to return: thrown, jumped out, suspended or in flight */
    KP_CALL_UNTIMED = 2,    /* left by a jump that could not be followed */
    KP_CALL_RESUMED = 4,    /* was sent as unfinished before, and has now returned */
    KP_CALL_HAS_SPLIT = 8,  /* `off_cpu` was measured */
};

struct kp_off_cpu {
    __u64 runnable_ns;
    __u64 blocked_ns;
};

/* Sent without the values that its fetch list does not fill. */
struct kp_call {
    struct kp_header header;
    __u64 duration_ns;
    __u64 self_ns;
    struct kp_off_cpu off_cpu;
    __u64 stack;          /* the unwinder's key, or 0 */
    __u64 parent;         /* key of the kp_path of the traced calls and spans around it, or 0 */
    __u64 scope_start_ns; /* start of the innermost open span on this thread, or 0 */
    __u64 values[KP_MAX_VALUES];
};

enum kp_lifecycle_flags {
    KP_EXIT_PROCESS = 1, /* the last thread; without it, the anchor thread */
    KP_FORK_TRACED = 2,
    KP_EXEC_BY_WORKER = 4, /* a thread other than the main one has taken its place */
    KP_EXIT_BY_NAME = 8,   /* with KP_EXIT_PROCESS: it lives on, as a program that is not traced */
};

/* The flags of a KP_RECORD_MAPPINGS. */
enum kp_change_flags {
    KP_CHANGE_NEW_CODE = 1,
    KP_CHANGE_LESS_CODE = 2,
    KP_CHANGE_DATA = 4,         /* a file that may have probes was mapped to be read */
    KP_CHANGE_WRITABLE = 8,     /* probed code was made writable */
    KP_CHANGE_PROBED_CODE = 16, /* anything else happened to its mapping */
    KP_CHANGE_DISCARDED = 32,   /* its pages were thrown away, and the breakpoints with them */
    KP_CHANGE_WAITS = 64,       /* the thread has been sent a signal, for its ptracer */
};

struct kp_change {
    __u64 start;
    __u64 length;
    __u64 offset; /* these three only with KP_CHANGE_DATA */
    __u64 inode;
    __u64 file_size;
};

struct kp_lifecycle {
    struct kp_header header;
    __u32 parent_pid;
    __u32 unused;
    char name[KP_NAME_BYTES];
    union {
        struct kp_change change;
        __u64 cpu_ns; /* with KP_EXIT_PROCESS: of all its threads */
    };
};

/* One level of nesting. Sent once (names.h); records carry its key. */
struct kp_path {
    __u64 parent;
    __u64 key;   /* the fetch list's key value */
    __u64 stack; /* where a span began; 0 for a call */
    __u32 hook;
    __u32 pid;
};

/* Calls that found the ring full are added up under this key instead. */
struct kp_total_key {
    __u64 key;
    __u64 parent;
    __u32 pid;
    __u16 hook;
    __u8 flags;   /* kp_call_flags */
    __u8 outcome; /* 1 if the fetch list's outcome value was not zero */
    __u64 resets; /* so that extremes from before a reset do not return */
};

struct kp_total {
    __u64 count;
    __u64 total_ns;
    __u64 self_ns;
    __u64 min_ns;
    __u64 max_ns;
    __u64 amount;
    struct kp_off_cpu off_cpu;
};

/* Names an open call that does not fit in its thread's own storage. */
struct kp_spill_key {
    __u64 owner; /* a thread or a goroutine */
    __u32 pid;
    __u32 index;
};
