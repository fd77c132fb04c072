/*
 * What writers get: the model's figures at one moment. A report shares nothing with the model, and
 * needs only the catalog to outlive it. A double that was not measured is NAN. Times of day are
 * counted from the start of tracing. Arrays are never NULL.
 */
#pragma once

#include "event/period.h"
#include "event/shown_stacks.h"
#include "model/stats.h"

/* Recordings store these bits. */
enum split {
    SPLIT_PROCESS = 1,
    SPLIT_THREAD = 2,
    SPLIT_SHAPE = 4,
    SPLIT_TAG = 8,
    SPLIT_DEVICE = 16,
    SPLIT_OPERATOR = 32,
    SPLIT_CALLER = 64,
};

#define SPLIT_ORIGIN (SPLIT_OPERATOR | SPLIT_CALLER)

struct model_options {
    unsigned splits; /* enum split */
    bool detailed;
    bool lines;
    bool no_inline;
    bool interpreter_frames; /* see model/plumbing.h */
    bool is_narrowed;        /* by --name: what is left out would pass for idle or unmarked time */
    uint64_t warmup;
    uint64_t iterations; /* 0: all */
    uint64_t min_duration_ns;
    uint64_t slow_ns;
    uint64_t bottleneck_ns;
};

static inline enum stack_style stack_style_of(const struct model_options *options)
{
    return SHOW_LATER_NAMES | (options->no_inline ? 0 : SHOW_INLINED) |
           (options->lines ? SHOW_LINES : 0);
}

struct counter {
    const char *name;
    int64_t amount;
};

struct memory_use {
    bool is_measured;
    bool is_partial;      /* a warning says what it misses */
    double covered_share; /* only in a report; as in struct partiality */
    uint64_t allocations;
    uint64_t allocated_bytes;
    uint64_t live_bytes;
    uint64_t peak_bytes;
};

/* The waits that had one stack and one reason. */
struct wait {
    uint32_t process; /* as in struct weighted_stack */
    uint32_t tid;     /* with --by thread */
    const char *thread;
    uint32_t stack;
    enum wait_reason reason;
    uint64_t count;
    uint64_t unfinished; /* of those, the ones that had not ended */
    uint64_t total_ns;
    uint64_t delay_ns; /* for which the threads were runnable afterwards */
    char *woken_by;    /* who ended most of that time; NULL if nobody is known to have */
    bool is_by_process;
    bool is_idle;     /* that of threads without work; see model/waits.c */
    bool is_estimate; /* some borrowed their stack */
};

/* The CPU samples of one stack. */
struct sampled_stack {
    uint32_t stack;
    uint64_t samples;
    uint64_t cpu_ns;
};

/* What one of the slowest calls did. It is counted by g_rc_box_acquire. */
struct explanation {
    GArray *waits;    /* struct wait, largest first */
    GArray *samples;  /* struct sampled_stack, largest first */
    bool lacks_start; /* it was so long that its first waits or samples were no longer kept */
};

struct thread_use {
    uint32_t process; /* 0 for all threads, and for those that came after the limit */
    uint32_t tid;
    const char *name; /* NULL if not known */
    struct time_split split;
    uint64_t kernel_ns;
};

/* The thread whose time the run's length most likely depends on; see model/main_thread.h. */
struct main_thread {
    uint32_t process;
    uint32_t tid; /* 0 if there is none */
    const char *name;
    uint64_t span_ns;   /* from its first traced call to its last */
    uint64_t traced_ns; /* inside them */
    struct wait wait;   /* its longest that may be worth shortening; `woken_by` is not its own */
};

struct single_call {
    int64_t start_ns; /* below 0 if it began in an earlier part of the recording */
    uint64_t duration_ns;
    uint64_t device_ns; /* 0 if not measured */
    uint64_t bytes;
    uint32_t operation; /* catalog ids, as in an event */
    uint32_t process;
    uint32_t parent;
    uint32_t stack;
    uint32_t shape;
    uint32_t tags;
    uint32_t tid;
    int32_t error;
    bool has_sampled_stack; /* `stack` and `parent` are those of another call from its place */
    bool has_split;
    struct time_split split;
    /* Only in the slowest calls that have a split. */
    struct explanation *explanation;
    struct time_split typical; /* of a call of median length; zeros if there were too few */
};

/* Each comes from the work and the time of the same calls: device time, if they only queue it. */
struct rates {
    double gbps;
    double gbps_after_first; /* of a transfer's row without its first, which may fault pages in */
    double at_least_gbps;    /* of the transfers that have no device time */
    double read_gbps;
    double write_gbps;
    double gflops;
    double flops_per_byte;
    double share_of_peak_gbps; /* 0 to 1, of what `peak` measured on the device */
    double share_of_peak_gflops;
    double peak_gbps; /* those peaks */
    double peak_gflops;
    const char *peak_device; /* NULL without them */
};

/* What dropped probes did to an operation; see model/partial.h. */
struct partiality {
    double covered_share;    /* the most of the run that its figures cover; NAN if they are whole */
    bool self_holds_partial; /* it called a partial one, whose untraced calls pass for its own */
};

/* Which host time is mostly probe cost. */
enum probe_weight {
    PROBES_MINOR,
    PROBES_FILL_SELF,  /* only the self time */
    PROBES_FILL_TOTAL, /* the durations, and all that follows from them */
};

/* Where work came from; see model/origins.h. Each part may be NULL. */
struct origin {
    char *operator_name;
    const char *pass;
    char *caller;
    const char *caller_file;
};

/* The device time and the CPU samples of one origin, or of the stacks that show none. */
struct origin_use {
    struct origin origin;
    char *title;
    uint64_t device_ns;
    uint64_t samples;
    uint64_t cpu_ns;
    uint64_t total_device_ns; /* these two with the operators that it calls */
    uint64_t total_samples;
    uint64_t total_cpu_ns;
    double device_share;
    double cpu_share;
    bool is_estimate; /* its device time, since stacks were sampled */
};

struct row {
    struct stats host;
    struct stats device; /* of device.count commands, which may be fewer than `count` */
    struct stats queued; /* from the start of the call to the start of the work */

    const struct operation *operation;
    char *title; /* the name, and in brackets what tells it from other rows of that name */
    uint32_t operation_id;
    uint32_t number;         /* counts up from 1 as rows are made, and anew after a reset */
    enum time_source source; /* of device time: the weakest that contributed; 0 without */

    /* What --by split off; 0 or NULL otherwise. */
    const struct process *process;
    uint32_t process_id;
    uint32_t tid;
    const char *thread;
    const char *shape;
    const char *tags;
    char *device_name; /* as in struct device_use */
    struct origin origin;
    bool is_remainder; /* the calls that came after the limit on split rows */

    struct partiality partiality;
    bool partial;
    bool had_late_probes;     /* in one of its processes, whose first calls it may lack */
    bool has_sampled_stacks;  /* its callers' shares are estimates */
    bool is_origin_estimated; /* so is the row, even if its stacks showed no origin */
    bool is_asynchronous;     /* host time is only the time to queue the work */
    int32_t last_error;
    uint64_t count; /* host.count + unfinished + untimed */
    uint64_t unfinished;
    uint64_t untimed;
    uint64_t errors;
    uint64_t slow;
    double ops_per_second;
    double device_share; /* of the device time of all kernels and transfers */

    uint64_t split_count; /* the calls that `split` is of */
    struct time_split split;
    bool is_split_estimated; /* from the threads' waits, since a shim saw the calls */

    uint64_t self_ns;
    double probe_own_ns;      /* estimates of probe time inside self_ns: its own probes', */
    double probe_children_ns; /* and those of the traced calls that it made */
    double probe_nested_ns;   /* the same in the rest of its total */
    double probe_per_call_ns; /* all that its own probes cost a call, in and around its duration */
    enum probe_weight probe_weight;

    uint32_t work_flags; /* CALL_HAS_*: which parts of `work` are known */
    struct work work;    /* `bytes` is read plus written, for other rows than transfers */
    struct rates rates;

    struct memory_use heap;
    GArray *counters; /* struct counter, by name */
    GArray *samples;  /* struct single_call: the latest, oldest first; with --detailed */
};

struct summary {
    uint64_t total_operations;
    double ops_per_second;
    uint64_t slow_operations;
    const struct row *slowest; /* by mean time; NULL if nothing was timed */
    const struct row *fastest;
    GPtrArray *bottlenecks; /* struct row: at most five, slowest first */
    struct stats all;       /* host time */
};

struct bandwidth {
    uint64_t bytes;
    double gbps;
    double at_least_gbps;
    double share_of_peak;
};

/* One step of `report.interval_ns`. */
struct interval {
    double bytes[DIRECTION_COUNT]; /* moved, by direction; [DIRECTION_NONE] is the total */
    uint64_t peak_bytes[MEMORY_SPACE_COUNT]; /* by enum memory_space */
};

enum device_bound {
    BOUND_UNKNOWN,
    BOUND_KERNELS,
    BOUND_TRANSFERS,
    BOUND_LAUNCHES,
    BOUND_BUILDS,
    BOUND_HOST,
};

/* X(name, its word in JSON, the bound that it counts for, in plain words, what leads to a name) */
#define IDLE_KINDS(X)                                                                              \
    X(IDLE_UNKNOWN, "unknown", BOUND_UNKNOWN, "not known", NULL)                                   \
    X(IDLE_FORGOTTEN, "unknown", BOUND_UNKNOWN, "calls that were no longer kept", NULL)            \
    X(IDLE_BUILD, "build", BOUND_BUILDS, "a build", "by")                                          \
    X(IDLE_OTHER_BUILD, "build", BOUND_BUILDS, "a build on another thread", "by")                  \
    X(IDLE_FIRST_LAUNCH, "first-launch", BOUND_BUILDS,                                             \
      "kernels' first launches, at which a runtime may finish their builds", NULL)                 \
    X(IDLE_LAUNCH, "launch", BOUND_LAUNCHES, "the calls that launch kernels and transfers", NULL)  \
    X(IDLE_QUEUED, "queued", BOUND_LAUNCHES, "queued commands that had yet to start", NULL)        \
    X(IDLE_SYNCHRONISATION, "synchronisation", BOUND_LAUNCHES, "synchronisation", "by")            \
    X(IDLE_API_CALL, "api", BOUND_HOST, "GPU API calls", "to")                                     \
    X(IDLE_WAIT, "wait", BOUND_HOST, "blocked on", "inside")                                       \
    X(IDLE_RUNNABLE, "runnable", BOUND_HOST, "waiting for a CPU", NULL)                            \
    X(IDLE_SAMPLED, "cpu", BOUND_HOST, "running on the CPU", "inside")                             \
    X(IDLE_TRACED_CALL, "call", BOUND_HOST, "host code", "inside")                                 \
    X(IDLE_HOST_CODE, "host", BOUND_HOST, "host code", "before")                                   \
    X(IDLE_START_UP, "start", BOUND_HOST, "host code before the first command", NULL)              \
    X(IDLE_ENDING, "end", BOUND_HOST, "the time after the last command", NULL)
#define IDLE_KIND(name, ...) name,
enum idle_kind {
    IDLE_KINDS(IDLE_KIND) IDLE_KIND_COUNT
};

/* What the threads that feed a device did while it was idle. */
struct idle_cause {
    enum idle_kind kind;
    char *words;
    uint32_t stack; /* for host code outside any traced call, that of the call which followed */
    uint32_t parent;
    enum wait_reason reason;
    bool is_estimate;
    bool may_hold_waits; /* the thread's waits were not known for all of that time */
    uint64_t total_ns;
    uint64_t steady_ns; /* the part of that in the steady state */
    uint32_t operation; /* that `words` names, or 0 */
    const char *step;   /* NULL if not known; see model/idle_steps.h */
};

struct idle_step {
    const char *name; /* NULL if none stands out */
    uint64_t steady_ns;
    bool is_estimate;
};

/* The four add up to the time that they split. */
struct device_split {
    uint64_t kernels_ns;
    uint64_t transfers_ns; /* while no kernel ran */
    uint64_t builds_ns;    /* idle for them */
    uint64_t idle_ns;      /* for any other cause */
    enum device_bound bound_by;
};

static inline uint64_t device_split_total_ns(const struct device_split *split)
{
    return split->kernels_ns + split->transfers_ns + split->builds_ns + split->idle_ns;
}

static inline uint64_t device_split_idle_ns(const struct device_split *split)
{
    return split->builds_ns + split->idle_ns;
}

struct device_use {
    char *name;       /* with what tells it from other devices of its model */
    const char *host; /* these two are NULL if unknown */
    const char *id;
    uint64_t commands;
    uint64_t busy_ns;  /* while at least one traced command ran */
    double busy_share; /* 0 to 1, of the traced time; the rest is idle */
    const char *gap;   /* NULL, or why it may have been busy for longer, and has no idle time */
    struct peak_event *peak; /* NULL before `peak` has run */

    /* struct idle_cause, largest first. If it is NULL, the rest is not known either. */
    GArray *idle;
    struct device_split whole;
    struct device_split steady;
    uint64_t start_up_ns; /* when the steady state began */
    uint64_t steady_commands;
    char *verdict;
    struct idle_step step; /* that kept it idle for longest in the steady state */
};

#define SMALL_TRANSFER_BYTES 65536U

/* Evidence for findings. */
struct gpu_patterns {
    uint64_t launches;
    uint64_t lone_launches; /* the only one between two waits of its thread */
    uint64_t transfers;     /* to or from a device */
    uint64_t small_transfers;
    uint64_t small_bytes;
    uint64_t small_host_ns; /* of those that did not wait for the queue */
    uint64_t small_device_ns;
    uint64_t small_blocking;
    uint64_t quickest_blocking_ns;
    uint64_t building_processes;
};

struct cache {
    const char *name;
    uint64_t lookups;
    uint64_t hits;
    uint64_t misses;
    uint64_t evictions;
    bool counts_evictions;
    double hit_rate;      /* 0 to 1 */
    double covered_share; /* as in struct partiality */
};

/* An operation at one place among the traced operations around it. */
struct tree_node {
    const struct operation *operation;
    unsigned depth;   /* 0 for a root */
    bool is_estimate; /* the share of the operation's calls that were made here */
    uint64_t count;
    uint64_t timed; /* the calls that total_ns and self_ns cover */
    uint64_t total_ns;
    uint64_t self_ns;
    uint64_t device_ns;
    uint64_t weight_ns; /* the longest host or device total in it or below it */
    GArray *counters;   /* struct counter: sums */
};

/* One operation under one stack; or, with no operation, a stack's CPU samples, or its waits. */
struct weighted_stack {
    uint32_t process; /* the first of those with its name, unless `is_by_process` */
    bool is_by_process;
    bool is_without_detail; /* calls that met a full ring */
    bool is_summed;         /* quick calls whose stacks --only-slow did not keep */
    bool is_partial;
    bool is_estimate; /* the operation's stacks were sampled */
    uint32_t stack;
    uint32_t parent; /* only if there is no stack: the path then stands in for it */
    uint32_t operation;
    uint64_t calls;
    uint64_t self_ns;
    uint64_t device_ns;
    uint64_t bytes;
    uint64_t samples;
    uint64_t cpu_ns;
    /* These two only for samples and waits under --by thread. */
    uint32_t tid;
    const char *thread;
    uint64_t blocked_ns;
    uint64_t runnable_ns; /* after those waits; with no stack, after a preemption */
    enum wait_reason reason;
    bool is_idle;
};

struct hot_function {
    const struct frame *frame;
    uint32_t
        line; /* of Python, or with --lines: the one that ranks highest in the same way; else 0 */
    uint32_t tid; /* with --by thread */
    const char *thread;
    uint64_t cpu_ns;     /* these two with what it calls */
    uint64_t blocked_ns; /* only in report.hot_totals, and without idle waits */
    uint64_t self_ns;
    uint64_t self_samples;
    uint64_t total_samples; /* with what it calls */
    char *pattern;          /* what to give -f to time it; NULL if that cannot be done */
};

struct finding {
    const char *topic;  /* a fixed word such as "small-transfers" */
    char *text;         /* the evidence, then what to try, then the saving */
    uint64_t saving_ns; /* the most that it could save; 0 if unknown, or no matter of time */
    const char *title;  /* the topic in plain words */
    /* An item of the report: a row, device, idle cause, cache, thread, wait, slowest call or hot
     * function. It may be NULL. */
    const void *evidence;
};

/* See model/answer.h. */
struct answer {
    char *headline;
    char *text;
    const void *evidence; /* as in a finding */
};

struct passed_limit {
    const char *name;
    uint64_t times;
    char *warning;
};

struct report {
    const struct catalog *catalog;
    struct model_options options;
    uint64_t wall_clock_ns; /* the start, since 1970 */
    uint64_t duration_ns;   /* since the last reset, without pauses */
    uint64_t paused_ns;
    uint64_t watched_ns; /* the part of duration_ns that --wall covers */

    GArray *processes;          /* uint32_t catalog ids */
    GPtrArray *rows;            /* struct row, by row_time_ns(), largest first */
    GHashTable *variant_titles; /* see report_operation_title */
    GHashTable *probe_weights;  /* see report_probe_weight */
    GHashTable *partialities;   /* see partiality_of */
    struct summary summary;

    struct bandwidth bandwidth[DIRECTION_COUNT]; /* [DIRECTION_NONE] is the total */
    GArray *intervals; /* struct interval: at most 512; none without transfers or allocations */
    uint64_t interval_ns;
    GArray *devices; /* struct device_use */
    struct gpu_patterns patterns;

    struct memory_use memory[MEMORY_SPACE_COUNT]; /* by enum memory_space */
    GArray *caches;                               /* struct cache, most used first */
    GArray *counters;                             /* struct counter: those outside any span */

    GArray *tree;         /* struct tree_node, each followed by its children, largest first */
    GArray *stacks;       /* struct weighted_stack; see model/flames.h */
    GArray *exact_stacks; /* the same with their addresses, so that several may look alike */
    uint64_t cpu_samples;
    uint64_t sampled_ns;   /* theirs. Shares are of this, since the rate can change during a run */
    GArray *hot_functions; /* struct hot_function: at most 50, by self_ns */
    GArray *hot_python;    /* the same among Python frames alone, with the native code they call */
    GArray *hot_lines;     /* the same by line */
    GArray *hot_kernel;    /* the same among the frames of Linux, which the others leave out */
    GArray *hot_totals;    /* by cpu_ns plus blocked_ns, without those that only pass a call on */
    GArray *operators;     /* struct origin_use, largest first; with --by operator */
    GArray *callers;       /* the same with --by caller */
    GArray *slowest_calls; /* struct single_call: at most 10, slowest first */
    GArray *recent_calls;  /* struct single_call: at most 20, oldest first; with --detailed */

    GArray *threads; /* struct thread_use, by CPU time; none without --wall */
    struct thread_use all_threads;
    GArray *waits;    /* struct wait, largest first */
    uint64_t idle_ns; /* in the idle ones */

    struct main_thread main_thread;
    struct answer answer;
    GArray *findings;    /* struct finding */
    GPtrArray *warnings; /* char */
    GArray *limits;      /* struct passed_limit; each has a warning too */
    struct loss_event lost;
    uint64_t lost_executions; /* that are in the sums, and have no other detail */
    bool has_unseen_work;
    bool has_only_slow;          /* of single calls: the others were recorded as sums */
    bool has_partial_commands;   /* a kernel or a transfer is among the partial operations */
    uint64_t dropped_operations; /* the partial ones */
    double overhead; /* 0 to 1: the estimated share of the targets' CPU time that probes took */
    uint64_t overhead_ns;     /* that time itself, with the time for which a command was held */
    double probe_per_call_ns; /* the mean over the calls of all rows */
};

struct report *report_new(const struct catalog *catalog, const struct model_options *options);
void report_free(struct report *report);
typedef struct report Report;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Report, report_free)

void report_warn(struct report *report, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Both add to the count under that name, and do nothing for 0 times. */
void report_limit(struct report *report, const struct limit *limit, uint64_t times);
void report_limit_named(struct report *report, const char *name, const char *warning,
                        uint64_t times);

/* The last steps in making a report. */
void hot_functions_report(struct report *report); /* from report.stacks */
void summary_report(struct report *report);       /* also titles the rows, and sorts them */
void findings_report(struct report *report);      /* advice with its evidence, from all the rest */

/* An empty array of struct wait, which frees what its elements hold. */
GArray *wait_array_new(void);
GArray *idle_cause_array_new(void);
void explanation_release(struct explanation *explanation);

void origin_clear(struct origin *origin);
void row_clear(struct row *row);
void loss_add(struct loss_event *sum, const struct loss_event *loss);

/* The time that characterises a row: the device's where that was measured, else the host's. */
const struct stats *row_stats(const struct row *row);
/* Whether that time is mostly probe cost. */
bool row_stats_are_probes(const struct row *row);
/* The larger of its total host and device time. */
uint64_t row_time_ns(const struct row *row);

/* Its name, which for a kernel that has namesakes ends in "[variant N]". */
const char *report_operation_title(const struct report *report, const struct operation *operation);

/* Of all the operation's rows together, for the views that do not split it. */
enum probe_weight report_probe_weight(const struct report *report,
                                      const struct operation *operation);
#define MOSTLY_PROBES "mostly probe cost"
/* How every output words it; NULL for PROBES_MINOR. */
const char *probe_weight_words(enum probe_weight weight);

/* One sentence on what was lost or dropped, which every output must carry; NULL if nothing was. */
char *report_losses(const struct report *report);
/* One sentence that names the rows whose time is mostly probe cost; NULL if there are none. */
char *report_probe_note(const struct report *report);
/* One sentence for every output that shows callers; NULL if no stacks were sampled. */
char *report_estimates(const struct report *report);
/* Those of the three that apply: losses, estimates, probes. */
GStrv report_notes(const struct report *report);

/* Both add an item to a list in words. A count of 0 adds nothing. */
void list_text(GString *list, const char *separator, const char *text);
void list_count(GString *list, const char *separator, uint64_t count, const char *what);

/* RFC 3339, in UTC. */
char *report_timestamp(const struct report *report);
/* The same to the microsecond, for a time since the start of tracing. */
char *report_time_of_day(const struct report *report, int64_t since_start_ns);
/* "device" or "runtime". */
const char *time_source_name(enum time_source source);

/* The words of JSON; NULL for BOUND_UNKNOWN. */
const char *device_bound_name(enum device_bound bound);
const char *idle_kind_name(enum idle_kind kind);
enum device_bound idle_cause_bound(const struct idle_cause *cause);
