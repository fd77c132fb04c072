/*
 * Events, and the catalog of names that they refer to, are all that the model, the timeline and a
 * recording ever see, so a live run and its replay give the same report. Events arrive roughly in
 * order of their end, not of their start. contribution.h says what a call adds to the figures.
 */
#pragma once

#include "event/catalog.h"

/* What the reader, the filters of a replay and a reset need to know about a type of event. */
enum event_trait {
    TRAIT_NEEDS_OPERATION = 1, /* a recording in which that id is 0 is damaged */
    TRAIT_NEEDS_PROCESS = 2,
    TRAIT_NEEDS_LABEL = 4,
    TRAIT_BY_OPERATION = 8, /* what --name must match; TRAIT_NEEDS_OPERATION implies this one */
    TRAIT_BY_LABEL = 16,
    TRAIT_BY_STACK = 32,
    TRAIT_MEASUREMENT = 64, /* --from and --to apply to it */
    TRAIT_HAS_START = 128,  /* `time_ns` is when it began, so a later reset leaves it out */
    TRAIT_LASTS = 256, /* it holds from then on, so each later part of a recording repeats it */
};

/* A type that has fields of its own also needs a member in struct event, and a table in store/. */
#define EVENT_TYPES(X)                                                                             \
    X(EVENT_START, 0, 0)                                                                           \
    X(EVENT_STOP, 1, 0)                                                                            \
    X(EVENT_PAUSE, 2, TRAIT_LASTS)                                                                 \
    X(EVENT_RESUME, 3, 0)                                                                          \
    X(EVENT_RESET, 4, 0) /* forget the statistics so far, and calls that began before it */        \
    X(EVENT_PROCESS, 5, TRAIT_NEEDS_PROCESS | TRAIT_LASTS)                                         \
    X(EVENT_PROCESS_EXIT, 6, TRAIT_NEEDS_PROCESS)                                                  \
    X(EVENT_THREAD, 7, TRAIT_NEEDS_LABEL) /* `label` names thread `tid` */                         \
    X(EVENT_CALL, 8, TRAIT_MEASUREMENT | TRAIT_NEEDS_OPERATION | TRAIT_HAS_START)                  \
    X(EVENT_TOTAL, 9, TRAIT_MEASUREMENT | TRAIT_NEEDS_OPERATION)                                   \
    X(EVENT_DEVICE, 10, TRAIT_MEASUREMENT | TRAIT_NEEDS_OPERATION | TRAIT_HAS_START)               \
    X(EVENT_BOUND, 11, TRAIT_MEASUREMENT | TRAIT_NEEDS_OPERATION | TRAIT_HAS_START)                \
    X(EVENT_SAMPLE, 12, TRAIT_MEASUREMENT | TRAIT_BY_STACK | TRAIT_HAS_START)                      \
    X(EVENT_MEMORY, 13, TRAIT_MEASUREMENT | TRAIT_BY_OPERATION)                                    \
    X(EVENT_CACHE, 14, TRAIT_MEASUREMENT | TRAIT_NEEDS_LABEL | TRAIT_BY_LABEL)                     \
    X(EVENT_COUNTER, 15, TRAIT_MEASUREMENT | TRAIT_NEEDS_LABEL | TRAIT_BY_OPERATION)               \
    X(EVENT_PEAK, 16, TRAIT_NEEDS_LABEL | TRAIT_LASTS)                                             \
    X(EVENT_PROBE_COST, 17, TRAIT_MEASUREMENT | TRAIT_NEEDS_OPERATION)                             \
    X(EVENT_OVERHEAD, 18, TRAIT_MEASUREMENT)                                                       \
    X(EVENT_DROPPED, 19, TRAIT_NEEDS_OPERATION | TRAIT_LASTS) /* it lacks its probes at times */   \
    X(EVENT_LOSS, 20, TRAIT_MEASUREMENT)                                                           \
    X(EVENT_WARNING, 21, TRAIT_NEEDS_LABEL | TRAIT_LASTS) /* one label is one warning */           \
    X(EVENT_DEVICE_TOTAL, 22, TRAIT_MEASUREMENT | TRAIT_NEEDS_OPERATION)                           \
    X(EVENT_UNSEEN, 23, TRAIT_NEEDS_LABEL | TRAIT_LASTS) /* a warning of untraced device work */   \
    X(EVENT_LIMIT, 24, TRAIT_NEEDS_LABEL)                                                          \
    X(EVENT_PERIOD, 25, TRAIT_MEASUREMENT | TRAIT_BY_STACK)                                        \
    X(EVENT_INTERVAL, 26, TRAIT_LASTS)                                                             \
    X(EVENT_SUMS, 27, TRAIT_MEASUREMENT | TRAIT_NEEDS_OPERATION)                                   \
    X(EVENT_EXPLANATION, 28, TRAIT_MEASUREMENT | TRAIT_NEEDS_OPERATION | TRAIT_HAS_START)          \
    X(EVENT_LATE_PROBES, 29, TRAIT_MEASUREMENT | TRAIT_NEEDS_PROCESS) /* it ran before them */
enum event_type {
    EVENT_TYPES(ENUM_VALUE)
};

/* Recordings store these bits. */
enum call_flags {
    CALL_UNFINISHED = 1, /* counts, but was not seen to return, and so has no time */
    CALL_UNTIMED = 2,    /* counts, but has no time, as after a jump that was not followed */
    CALL_RESUMED = 4,    /* the end of a call that is also sent as unfinished */
    CALL_FAILED = 8,     /* a GPU call that returned `error` */
    CALL_BLOCKING = 16,  /* a transfer that waited for its queue */
    CALL_HAS_BYTES = 32,
    CALL_HAS_FLOPS = 64,
    CALL_HAS_TRAFFIC = 128, /* read_bytes and write_bytes */
    /* It only queued its work, so a rate may come from device time alone. */
    CALL_ASYNCHRONOUS = 256,
    /* With CALL_HAS_TRAFFIC: that half of it was not given, and stands as 0. */
    CALL_READS_UNKNOWN = 512,
    CALL_WRITES_UNKNOWN = 1024,
    /*
     * Its stack and parent were not taken at this call, but borrowed from a sampled call from the
     * same place. Counts, bytes and times are exact all the same. Also on totals and executions.
     */
    CALL_SAMPLED_STACK = 2048,
    CALL_HAS_SPLIT = 4096,       /* runnable_ns and blocked_ns; the rest of its time was on a CPU */
    CALL_ESTIMATED_SPLIT = 8192, /* from its thread's periods, since a shim saw it */
    CALL_EXPLAINED = 16384,      /* the EVENT_EXPLANATION just before it say what it did */
    CALL_LACKS_START = 32768,    /* they lack its first waits or samples */
};

#define WORK_FLAGS                                                                                 \
    (CALL_HAS_BYTES | CALL_HAS_FLOPS | CALL_HAS_TRAFFIC | CALL_READS_UNKNOWN | CALL_WRITES_UNKNOWN)

static inline bool knows_reads(uint32_t flags)
{
    return flags & CALL_HAS_TRAFFIC && !(flags & CALL_READS_UNKNOWN);
}

static inline bool knows_writes(uint32_t flags)
{
    return flags & CALL_HAS_TRAFFIC && !(flags & CALL_WRITES_UNKNOWN);
}

struct work {
    uint64_t bytes; /* a transfer's size */
    uint64_t read_bytes;
    uint64_t write_bytes;
    double flops;
};

/* A call or span on the host. `time_ns` is its start. */
struct call_event {
    uint64_t duration_ns;
    uint64_t self_ns;
    struct work work;
    uint64_t command; /* ties a launch or transfer to its EVENT_DEVICE; never reused; 0: none */
    uint32_t flags;
    int32_t error;
    uint32_t shape; /* label: a work size such as "1024x1024/16x16", or a transfer's size */
    uint32_t tags;  /* label: "key=value,key=value" */
    uint32_t queue; /* of a launch or transfer; 0: none, or not known */
    uint64_t runnable_ns;
    uint64_t blocked_ns;
};

/* Calls that met a full ring: exact sums, and no other detail. `flags` holds for all of them. */
struct total_event {
    uint64_t count;
    uint64_t total_ns;
    uint64_t self_ns;
    uint64_t min_ns;
    uint64_t max_ns;
    uint64_t bytes;
    uint32_t flags;
    uint32_t queue; /* as in a call */
    uint64_t runnable_ns;
    uint64_t blocked_ns;
};

#define TIME_SOURCES(X)                                                                            \
    X(SOURCE_RUNTIME, 1, "runtime") /* seen inside a CPU runtime */                                \
    X(SOURCE_DEVICE, 2, "device")   /* the device's own timestamps */
enum time_source {
    TIME_SOURCES(ENUM_VALUE)
};

/*
 * One command's execution, sent once, from the best source that saw it, after its EVENT_CALL if it
 * has one: the call may be part of a total, or unseen, and `command` is then 0 or matches nothing.
 * `time_ns` is its start on the host's clock; tid, parent and stack are those of the launch.
 */
struct device_event {
    uint64_t duration_ns;
    uint64_t enqueued_ns; /* start of the call that queued it; 0 if that was not seen */
    struct work work;
    uint64_t command;
    uint32_t flags; /* the CALL_HAS_* flags and CALL_SAMPLED_STACK */
    uint32_t queue;
    uint32_t shape;
    enum time_source source;
};

/*
 * Executions that met a shim's full ring: exact sums, and no other detail. Their calls may have
 * come singly or in a total. `flags` holds for all of them.
 */
struct device_total_event {
    uint64_t count;
    uint64_t total_ns;
    uint64_t min_ns;
    uint64_t max_ns;
    uint64_t bytes;
    uint32_t flags; /* CALL_HAS_BYTES and CALL_SAMPLED_STACK */
    uint32_t queue;
    enum time_source source;
};

/*
 * Transfers of `operation` with no device time, known to have ended within `duration_ns` of
 * `time_ns`. It yields `at_least_gbps` and nothing else. Bounds of one operation may overlap.
 * `label` is their shape.
 */
struct bound_event {
    uint64_t duration_ns;
    uint64_t bytes;
    uint64_t count;
    uint32_t queue; /* as in a call */
};

/* An on-CPU sample of `stack`. */
struct sample_event {
    uint64_t period_ns;
    uint64_t summed; /* 0, or how many samples of an interval `period_ns` is the sum of */
};

struct time_split {
    uint64_t cpu_ns;
    uint64_t runnable_ns; /* waiting for a CPU */
    uint64_t blocked_ns;
};

/* X(name, number, its word in JSON, in plain words, whether threads without work wait so) */
#define WAIT_REASONS(X)                                                                            \
    X(WAIT_OTHER, 0, "other", "something else", false)                                             \
    X(WAIT_SLEEP, 1, "sleep", "sleep", true)                                                       \
    X(WAIT_LOCK, 2, "lock", "a lock", false)                                                       \
    X(WAIT_CONDITION, 3, "lock", "a lock or condition", true)                                      \
    X(WAIT_GIL, 4, "lock", "Python's GIL", false)                                                  \
    X(WAIT_POLL, 5, "poll", "poll", true)                                                          \
    X(WAIT_SOCKET, 6, "network", "a socket", false)                                                \
    X(WAIT_CONNECTION, 7, "network", "a new connection", true)                                     \
    X(WAIT_DISK, 8, "disk", "the disk", false)                                                     \
    X(WAIT_PIPE, 9, "pipe", "a pipe", false)                                                       \
    X(WAIT_CHILD, 10, "child", "a child process", true)                                            \
    X(WAIT_JOIN, 11, "child", "a thread's end", true)                                              \
    X(WAIT_PAGE_FAULT, 12, "page-fault", "a page fault", false)                                    \
    X(WAIT_DEVICE, 13, "device", "a device", false)                                                \
    X(WAIT_TERMINAL, 14, "device", "the terminal", true)                                           \
    X(WAIT_SIGNAL, 15, "sleep", "a signal", true)                                                  \
    X(WAIT_STOPPED, 16, "other", "a stop by a tracer or signal", false)                            \
    X(WAIT_UNKNOWN, 17, "other", "something that was not recorded", false)                         \
    X(WAIT_NO_WORK, 18, "other", "a goroutine to run", true)                                       \
    X(WAIT_PYTHON_PAUSE, 19, "lock", "a pause of all Python threads", false)
enum wait_reason {
    WAIT_REASONS(ENUM_VALUE)
};

/* Recordings store these bits. */
enum period_flags {
    PERIOD_STILL_BLOCKED = 1, /* the wait goes on */
    PERIOD_MERGED = 2,        /* it stands for brief waits, whose places in it are not known */
    PERIOD_SAMPLED_STACK = 4, /* borrowed from an earlier wait at the same place */
    PERIOD_LAST = 8,          /* the thread has exited, or is watched no longer */
    PERIOD_BY_INTERRUPT = 16, /* the waker is no thread */
    PERIOD_SUMMED = 32,       /* merged from all over an interval; a thread's are laid end to end */
};

/*
 * A stretch of a thread's time from `time_ns`, which begins where its last one ended. The thread
 * ran, with brief preemptions. Then it was blocked at `stack`, and then runnable for `delay_ns`.
 * Any of the three may be empty. `label` names the thread that woke it. See event/period.h.
 */
struct period_event {
    struct time_split split;
    uint64_t kernel_ns; /* a part of cpu_ns, estimated from the scheduler's ticks */
    uint64_t delay_ns;  /* a part of runnable_ns */
    uint32_t wakeups;   /* the waits that ended in it */
    uint32_t waker_tid; /* 0 if not known */
    uint32_t flags;
    enum wait_reason reason;
};

#define MEMORY_SPACES(X)                                                                           \
    X(MEMORY_DEVICE, 0)                                                                            \
    X(MEMORY_HEAP, 1)
enum memory_space {
    MEMORY_SPACES(ENUM_VALUE)
};
#define MEMORY_SPACE_COUNT ENUM_END(MEMORY_SPACES)

/*
 * Allocations made, and blocks freed that were allocated while tracing. `operation` is the
 * innermost traced one at the allocation (also for its later release), or 0. A `label` is the
 * first warning of something that the figures miss.
 */
struct memory_event {
    uint64_t allocations;
    uint64_t allocated_bytes;
    uint64_t freed_bytes;
    enum memory_space space;
};

/* `label` names the cache. */
struct cache_event {
    uint64_t hits;
    uint64_t misses;
    uint64_t evictions;
    bool counts_evictions;
};

/* `label` names a counter of `operation`, the span that it was counted in, or 0 outside any. */
struct counter_event {
    int64_t amount;
};

/* What `peak` measured for the device that `label` names. */
struct peak_event {
    double h2d_gbps;
    double d2h_gbps;
    double d2d_gbps;
    double gflops;
};

/*
 * Estimated probe time of `operation`, since the last such event. The first two lie in its self
 * time, and the first three in its total. Recordings before version 3 have only the first two.
 */
struct probe_cost_event {
    uint64_t own_ns;
    uint64_t children_ns;
    uint64_t nested_ns;  /* inside the traced calls that it made */
    uint64_t outside_ns; /* the rest of its own probes' time, which lies around its durations */
    uint64_t calls;      /* those that own_ns and outside_ns are for */
};

/* Estimated time that probes took from the targets, out of `elapsed_ns`, since the last one. */
struct overhead_event {
    uint64_t probes_ns;
    uint64_t elapsed_ns; /* the targets' CPU time, and the time for which a command was held */
};

struct loss_event {
    uint64_t events;     /* calls in an EVENT_TOTAL; an EVENT_DEVICE_TOTAL needs no loss event */
    uint64_t uncounted;  /* not even counted */
    uint64_t stacks;     /* not taken or not delivered */
    uint64_t cut_stacks; /* delivered without their outermost frames */
    uint64_t names;      /* counted, but without their own name or that of a call around them */
};

/* The limit that `label` names was passed so often since the last such event. */
struct limit_event {
    uint64_t times;
    uint32_t warning; /* label: the text of an EVENT_WARNING that came before */
};

/*
 * With --only-slow: one interval of the run ends, and the next begins. Quick calls and executions
 * come as EVENT_SUMS. Most other measurements are added up too, into events of their own types. All
 * these come at the end of their interval, and have the time of its start, except periods.
 */
struct interval_event {
    uint64_t slow_ns; /* longer calls come singly */
    uint32_t splits;  /* the enum split that sums keep apart, beside process and device */
};

/* An interval's quick calls, or with a `source`, its quick executions. */
struct sums_event {
    struct total_event total;
    uint64_t read_bytes;
    uint64_t write_bytes;
    double flops;
    uint64_t span_ns;      /* the interval's length */
    uint64_t squares_high; /* the sum of the durations' squares, in two halves */
    uint64_t squares_low;
    const char *histogram; /* see histogram_text; it lasts only while the event is being sent */
    uint32_t shape;
    uint32_t tags;
    int32_t error; /* the last */
    enum time_source source;
};

/*
 * With --only-slow: the waits or the CPU samples that the next call had at `stack`. The interval's
 * sums count them too. All else is as in that call's event.
 */
struct explanation_event {
    uint64_t count;
    uint64_t unfinished;
    uint64_t total_ns;
    uint64_t delay_ns;
    const char *woken_by; /* or NULL; it lasts only while the event is being sent */
    enum wait_reason reason;
    bool is_on_cpu;
    bool is_estimate;
};

struct start_event {
    uint64_t wall_clock_ns; /* since 1970, at `time_ns` */
    uint64_t skipped_ns;    /* how much earlier the run began, if its start is left out */
    uint64_t part;          /* with --rotate, the number in the file's name; else 0 */
};

struct event {
    enum event_type type;
    uint32_t process; /* this and the next four are catalog ids, 0 where they do not apply */
    uint32_t operation;
    uint32_t parent; /* the path of the traced operations around it */
    uint32_t stack;  /* its callers, without the operation itself */
    uint32_t label;
    uint32_t tid;
    uint64_t time_ns;
    union {
        struct call_event call; /* first and zeroed by an initialiser that names no member */
        struct total_event total;
        struct device_event device;
        struct device_total_event device_total;
        struct bound_event bound;
        struct sample_event sample;
        struct period_event period;
        struct memory_event memory;
        struct cache_event cache;
        struct counter_event counter;
        struct peak_event peak;
        struct probe_cost_event probe_cost;
        struct overhead_event overhead;
        struct loss_event loss;
        struct limit_event limit;
        struct start_event start;
        struct interval_event interval;
        struct sums_event sums;
        struct explanation_event explanation;
    };
};

struct sink {
    void (*accept)(void *self, const struct event *event);
    void *self;
};

static inline void sink_send(const struct sink *sink, const struct event *event)
{
    sink->accept(sink->self, event);
}

/* Sends an EVENT_WARNING. */
void sink_warn(const struct sink *sink, struct catalog *catalog, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* Sends an EVENT_UNSEEN. The text says what work goes untraced, and is shown as a warning. */
void sink_unseen(const struct sink *sink, struct catalog *catalog, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* Turns the catalog's counts of passed limits into events. */
void sink_limits(const struct sink *sink, struct catalog *catalog);

/* Whether its type has any of these enum event_trait. */
static inline bool event_has_trait(const struct event *event, unsigned traits)
{
    static const unsigned by_type[] = ENUM_ARRAY(EVENT_TYPES);

    return by_type[event->type] & traits;
}

static inline bool event_is_warning(const struct event *event)
{
    return event->type == EVENT_WARNING || event->type == EVENT_UNSEEN;
}
