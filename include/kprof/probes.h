/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The tables that user space fills and BPF reads. A probe is data: its attach cookie selects a
 * site (what this instruction means), and the site selects a hook (what to read and report).
 */
#pragma once

#include "types.h"

#define KP_MAX_HOOKS 32768
#define KP_MAX_SITES 131072
#define KP_CHUNK_SITES 8192 /* in one map; they fill whole pages */
#define KP_MAX_FETCH_LISTS 1024
#define KP_MAX_PROCESSES 32768
#define KP_MAX_VALUES 20
#define KP_MAX_HOPS 3
#define KP_MAX_SUMMED 4096
#define KP_PROCESS_ROUTES 2
#define KP_MAX_LINK_GROUPS 65536
#define KP_PROBED_RANGES 128
#define KP_FILE_BUCKETS 16384

#define KP_TEXT_MAX 1024

#define KP_BPF_LICENSE "Dual MIT/GPL"
/* Sleepable uprobe programs, which the tool loads itself (capture/handler_loader.h). */
#define KP_HANDLER_SECTION "kprof_handler"

enum kp_state {
    KP_STOPPED,
    KP_PAUSED,
    KP_RUNNING,
};

enum kp_scope {
    KP_SCOPE_LISTED, /* those with a given id or name, and their children if followed */
    KP_SCOPE_CGROUP,
    KP_SCOPE_EVERYTHING,
};

enum kp_source {
    KP_FROM_ARGUMENT, /* integer argument `index` of the C calling convention */
    KP_FROM_RETURN,   /* the integer result; only with KP_FETCH_AT_EXIT */
    KP_FROM_VALUE,    /* values[index], fetched earlier; the way to an argument at the exit */
    KP_FROM_REGISTER, /* the register at byte `index` of the kernel's register frame */
    KP_FROM_CONSTANT, /* offsets[0] itself */
    /* Value `index` times offsets[1], plus value `count_value`, plus offsets[2]. 1 is the first. */
    KP_FROM_SUM,
};

enum kp_fetch_flags {
    KP_FETCH_AT_EXIT = 1,
    KP_FETCH_SIGNED = 2,
    KP_FETCH_TEXT = 4, /* the result points at a C string; the value is that text's key */
    KP_FETCH_SUM = 8,  /* the result points at values[count_value] 64-bit words; their sum */
    KP_FETCH_TIMES_PREVIOUS = 16, /* multiplied by the value before it */
    KP_FETCH_OR_PREVIOUS = 32,    /* the value before it, where the result is 0 */
    /* With KP_FETCH_TEXT: the key of a KP_PAIR text, of the value before it and the text's key. */
    KP_FETCH_PAIRED = 64,
    /*
     * The kp_hash of the data that the result points at; 0 if it is unreadable or too long. The two
     * values before it are a count and a length, where a length of 0 stands for a C string. With a
     * count, the result and the length point at that many of each, and the pieces are joined.
     */
    KP_FETCH_HASH = 128,
};

/* The text of a tag: the result points at it, and the value is its key. */
enum kp_tag_text {
    KP_TAG_STRING = 1, /* up to its terminator, and at most offsets[0] bytes */
    KP_TAG_BYTES,      /* the same if values[count_value] is negative; else that is its length */
};

/* The bits of the value that kp_fetch_list.tag_notes names. */
#define KP_NOTE_UNREADABLE(index) (1ULL << (index))
#define KP_NOTE_CUT(index) (1ULL << 32 << (index))

/* A call with tags that took this long may use room in the rings that others must leave. */
#define KP_SLOW_TAGGED_NS 1000000

#define KP_PAIR "(%llx,%llx)"

/* FNV-1a, which does not depend on how its input is split. */
#define KP_HASH_START 0xcbf29ce484222325ULL
#define KP_MAX_HASHED (8 << 20)

static inline __u64 kp_hash(__u64 hash, __u8 byte)
{
    return (hash ^ byte) * 0x100000001b3ULL;
}

/* Adds a whole word to a hash. */
KP_INLINE __u64 kp_mix(__u64 hash, __u64 value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
    return hash ^ (hash >> 29);
}

/*
 * How to get one value: start at the source, then `hops` times replace x by the word at
 * x + offsets[i], then cut the result to `size` bytes. A failed read gives 0.
 */
struct kp_fetch {
    __u8 source;
    __u8 index;
    __u8 hops;
    __u8 size; /* 1, 2 or 4; 0 means 8 */
    __u8 flags;
    /*
     * Non-zero: first follow the process's route of that number from the source, for places that
     * are learned per runtime. While that route has no steps the value is 0.
     */
    __u8 route;
    __u8 count_value;
    __u8 tag_text; /* enum kp_tag_text, or 0 */
    __s32 offsets[KP_MAX_HOPS];
};

#define KP_ROUTE_STEPS 6

/* From a handle: add each offset, and after all but the last, follow the pointer that is there. */
struct kp_route {
    __s32 steps; /* 0 if there is no way */
    __s32 offsets[KP_ROUTE_STEPS];
    /* Text that has no terminator: how far from the last pointer its length lies; else 0. */
    __s32 length_at;
    __s32 is_libcxx_string; /* it leads to a std::string of libc++, and not to the text itself */
};

/* Such a string's first byte says whether it holds a pointer to its text, or the text itself. */
#define KP_LIBCXX_IS_LONG 1
#define KP_LIBCXX_SHORT_TEXT_AT 1
#define KP_LIBCXX_POINTER_AT 16

/* Fetch i fills values[i]. */
struct kp_fetch_list {
    __u8 count;
    /* The next four hold a value's index plus one, or 0 for none. */
    __u8 key;       /* tells operations behind one hook apart: a kernel handle, a marker's name */
    __u8 amount;    /* summed when a call can only be added to a total: bytes, an increment */
    __u8 outcome;   /* such calls are counted apart where this value is not zero: errors, hits */
    __u8 tag_notes; /* says which of the later values could not be read, or were cut */
    __u8 has_span_id;
    __u16 unused; /* the kernel pads an array's elements to whole words */
    struct kp_fetch fetches[KP_MAX_VALUES];
};

/*
 * A span may carry an identity, so that its end is not taken for that of another: its begin puts
 * that in values[KP_SPAN_ID], and its end in values[0]. Any other fetch list of an end takes the
 * place of the begin's, to add the values at the exit.
 */
#define KP_SPAN_ID 1

enum kp_hook_kind {
    KP_HOOK_CALL,        /* a function, from entry to exit */
    KP_HOOK_INSTANT,     /* one record at the entry or USDT probe, and no exit */
    KP_HOOK_SCOPE_BEGIN, /* opens a span on this thread */
    KP_HOOK_SCOPE_END,   /* closes the innermost span of its family, if there is one */
    KP_HOOK_SHIM_THREAD, /* a shim takes over the thread: its kp_shim_clock, and which shim */
};

enum kp_hook_flags {
    KP_HOOK_STACK = 1,        /* take the stack at the entry */
    KP_HOOK_QUIET = 2,        /* bookkeeping: nobody's parent or child, and runs during a pause */
    KP_HOOK_OUTERMOST = 4,    /* ignored inside an open call of the same family */
    KP_HOOK_RETURN_PROBE = 8, /* the exit is seen by a kernel return probe */
    KP_HOOK_DROPPED = 16,
    KP_HOOK_USDT = 32,         /* in the middle of a function, not at its entry */
    KP_HOOK_CALLER_SITES = 64, /* its exit is seen after each of its calls in its own file */
    KP_HOOK_IN_FRAME = 128,    /* a span that cannot outlast the stack frame in which it begins */
};

/* From here on, families are spans between a program's own probes, which need not balance. */
#define KP_FIRST_USDT_FAMILY 32

struct kp_hook {
    __u8 kind;
    __u8 flags;
    __u16 fetch_list; /* 0 reads nothing */
    __u16 family;
    __u16 shim; /* a bit: not wanted on a thread where that shim sends the calls itself; or 0 */
};

#define KP_MAX_SHIMS 2

/* A tail call through the PLT to the same file is both a TAIL_CALL and an UNKNOWN_JUMP. */
enum kp_site_roles {
    KP_SITE_ENTRY = 1,
    KP_SITE_RETURN = 2,        /* a return instruction, or a branch whose condition leads to one */
    KP_SITE_LOOP = 4,          /* a jump to the function's own entry, which is no new call */
    KP_SITE_TAIL_CALL = 8,     /* a jump to code whose exits are probed too */
    KP_SITE_UNKNOWN_JUMP = 16, /* a jump that may leave for code whose exits are not probed */
    KP_SITE_GOROUTINE = 32,    /* Go code: calls belong to a goroutine, whose stack moves */
    KP_SITE_AFTER_CALL = 64,   /* in a caller, where a call has just returned */
    KP_SITE_EXPORTED = 128,    /* an entry that callers without such a site may reach too */
    KP_SITE_BYPASS = 256,      /* in a caller, a jump to where a call returns */
};

#define KP_ALWAYS 0xff

/* A site's first hits are all timed. After this many, only a sample is. */
#define KP_TIMED_HITS 64

/* A handler starts the same way at every hit, so that part's time shows how cold the caches are. */
struct kp_handler_starts {
    __u64 hits; /* those that were timed */
    __u64 ns;
    __u64 longest_ns; /* the most that one hit counts for, or 0; a longer one was interrupted */
};

struct kp_site {
    __u16 hook;        /* the hook whose function holds this instruction, or 0 */
    __u16 tail_callee; /* the hook that a tail call enters */
    __u16 roles;
    __u16 frame_words; /* at an exit, from the stack pointer up to the return address */
    __u8 condition;    /* of a jump: the architecture's condition code, or KP_ALWAYS */
    /* How far the instruction and the stack pointer have moved since the entry, or the return. */
    __u8 distance;
    __s8 stack_words;
    __u8 can_carry_out; /* BPF may try to, in place of the kernel's single step */
    /* What it has cost. */
    __u32 hits;
    __u64 handler_ns; /* in our programs: measured at first, and then estimated from a sample */
};

/*
 * An attach cookie. Links come and go one at a time, so a set of them counts only while its group
 * is enabled. While a newer set replaces an older one, both fire, and the generation picks one.
 */
union kp_cookie {
    __u64 bits;
    struct {
        __u64 site : 18;
        __u64 group : 16;
        __u64 generation : 30;
    };
};

enum kp_process_flags {
    KP_PROCESS_FOLLOW = 1, /* its children are traced too */
    KP_PROCESS_HELD = 2,   /* we are its ptracer, so it can wait while new code gets its probes */
};

/* Keyed by the process id as the tool's PID namespace sees it. */
struct kp_process {
    __u32 flags;
    __u32 anchor;     /* the thread that its links are tied to, whose exit must be reported */
    __u32 served;     /* the kp_hook.shim bits of the shims that this tool listens to */
    __u32 code_pages; /* as BPF last saw it, to notice an unloading */
    struct kp_route routes[KP_PROCESS_ROUTES]; /* see kp_fetch.route */
};

/* Where a process has the code of files with probes. The list ends with an empty range. */
struct kp_probed_code {
    struct {
        __u64 start;
        __u64 end;
    } ranges[KP_PROBED_RANGES];
};
