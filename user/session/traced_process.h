/*
 * What the files that implement targets.h share. Each calls only those after it: lifecycle.c,
 * targets.c, refresh.c, rewrites.c, traced_process.c.
 */
#pragma once

#include "base/log.h"
#include "base/recent.h"
#include "process/workload.h"
#include "session/targets.h"

struct traced_process {
    struct target target;
    struct process_view view;
    struct workload workload;
    struct attachments *attachments; /* NULL once it has exited, or tracing has ended */
    /* In a wide scope most processes map nothing of interest, and cost no more than this entry. */
    bool is_active;
    bool is_announced;
    bool is_followed; /* it was forked during the run */
    bool is_newcomer; /* it became a target during the run, in that way or another */
    bool has_go;
    bool checks_leaks;
    bool needs_refresh;
    bool is_unread; /* its probes were placed by its parent's mappings */
    bool was_unreadable;
    uint64_t moving_ns; /* when it was last seen to move code, which may not be all copied yet */
    uint64_t held_since_ns; /* of the fork, exec or change that it still waits at, or 0 */
    uint64_t held_ns;       /* in all, for the debug log */
    uint8_t logged_changes; /* the KP_CHANGE_* flags that the debug log has told of */
    uint64_t forked_ns;     /* with is_followed */
    uint64_t late_ns;       /* until when it may have missed calls, or 0 */
    uint64_t exited_ns;
    GArray *untraced_children;  /* pid_t: may still have the probes that they inherited */
    uint64_t untraced_child_ns; /* when the first of them began */
    uint64_t cpu_ns;            /* its clock, as far as that is accounted for */
};

/* Of the children that were forked with copies of probes, and were not held. */
struct child_starts {
    uint64_t all;
    uint64_t late;     /* not known to have missed nothing */
    uint64_t delay_ns; /* of their probes, in all */
    uint64_t longest_delay_ns;
};

struct targets {
    struct targets_context context;
    struct object_cache *objects;
    struct sampler *sampler;
    GHashTable *by_pid;
    GHashTable *waiting_threads; /* those that BPF has stopped, to their processes */
    struct recent *thread_names; /* a hash of each that the sink has been told */
    struct traced_process *last_sender;
    const struct traced_process *first_mapper;
    uint64_t cpu_ns; /* used since it was last taken */
    struct child_starts child_starts;
    bool has_had_any;
    bool has_hooks;
    bool needs_step;      /* some process needs a refresh, or is moving code */
    bool is_counting;     /* so code that gets its probes now may have been missed */
    uint64_t detached_ns; /* or 0 */
};

#define EACH_PROCESS(targets, process)                                                             \
    GHashTableIter each_;                                                                          \
    g_hash_table_iter_init(&each_, (targets)->by_pid);                                             \
    for (struct traced_process * (process) = NULL;                                                 \
         g_hash_table_iter_next(&each_, NULL, (void **)&(process));)

struct traced_process *targets_find(const struct targets *targets, pid_t pid);

/* Each forgets an earlier process with the same id. */
struct traced_process *targets_insert(struct targets *targets, pid_t pid, const char *name);
struct traced_process *targets_insert_running(struct targets *targets, pid_t pid);

#define targets_warn(targets, ...) host_warn((targets)->context.attach.host, __VA_ARGS__)

#define log_process(process, format, ...)                                                          \
    log_debug(LOG_PROCESSES, "pid %d (%s): " format, (process)->target.pid, (process)->view.name,  \
              ##__VA_ARGS__)

/* For process_view.plans. */
static inline GHashTable *plans_new(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)plan_release);
}

struct traced_process *traced_process_new(struct targets *targets, pid_t pid, const char *name);
void traced_process_free(struct traced_process *process);

/* Reads its mappings, plans what is new among them, and brings its probes in line. */
bool refresh_process(struct targets *targets, struct traced_process *process, GError **error);

/* Gives a forked child its parent's mappings, for the case that it is gone before it is read. */
void inherit_mappings(struct targets *targets, struct traced_process *child,
                      const struct traced_process *parent);

/* It may have made calls before it had their probes. */
void mark_late(struct targets *targets, struct traced_process *process);

void update_probes(struct targets *targets, struct traced_process *process);
void targets_update_probes(struct targets *targets);

/* Replaces its links with new ones, tied to that thread. */
void renew_probes(struct targets *targets, struct traced_process *process, pid_t anchor);
void unprobe_children(struct targets *targets, struct traced_process *process, uint64_t now_ns);

void note_cpu_time(struct targets *targets, struct traced_process *process, uint64_t clock_ns);

/* The first makes it known to the catalog, the stacks and the providers; the second to the sink. */
void activate_process(struct targets *targets, struct traced_process *process);
void announce_process(struct targets *targets, struct traced_process *process);
void report_mapped_file(struct targets *targets, const struct traced_process *process,
                        struct object *object);
void sample_process(struct targets *targets, const struct traced_process *process);

/* Its program has ended, by an exit or an exec, or else tracing has. */
void end_program(struct targets *targets, struct traced_process *process, uint64_t exited_ns);

/* Takes the probes off files that a writer waits for, and plans those anew once it is done. */
void targets_review_writers(struct targets *targets);

/* Before a new plan gets probes: takes off those that were made for the file's earlier content. */
void targets_retire_older_plans(struct targets *targets, const struct traced_process *mapper,
                                const struct plan *plan);
