/* The traced processes: keeps probes on their files as they load code, fork, exec and exit. */
#pragma once

#include "select/attachments.h"
#include "stack/stacks.h"

struct targets_context {
    struct attach_context attach;
    struct stacks *stacks;
    GArray *providers;
    const GArray *comm_globs; /* the names that are traced, if any */
    bool is_wide;             /* every process in scope is a target, and most are of no interest */
    bool follows;             /* in a scope that is not wide, the children of targets are targets */
    bool expects_hooks;       /* the user has named something to trace */

    /* A process's last records have been handled; collect what else BPF holds for it. */
    void (*collect)(void *self, pid_t pid, bool has_go);
    void *self;
};

struct targets;

struct targets *targets_new(const struct targets_context *context);
void targets_free(struct targets *targets);

/* `flags` are kp_process_flags. A held process is one that has yet to exec its program. */
bool targets_add(struct targets *targets, pid_t pid, uint32_t flags, GError **error);
bool targets_has(const struct targets *targets, pid_t pid);

/* Whether BPF traces it. If it is not yet a target, a record of it is on the way. */
bool targets_is_watched(const struct targets *targets, pid_t pid);

/* Tracing has begun: code that gets its probes from now on may have been missed. */
void targets_begin(struct targets *targets);

/* Reads its mappings again, for code that BPF has not reported. */
void targets_refresh(struct targets *targets, pid_t pid);

void targets_on_lifecycle(struct targets *targets, const struct kp_lifecycle *record);

/* Lifecycle records were lost: finds out by other means who has begun, changed or exited. */
void targets_catch_up(struct targets *targets);

/* The process that a record came from, by now known to the sink; NULL if it is not traced. */
const struct target *targets_sender(struct targets *targets, pid_t pid);

/* Tells the sink the name of the thread that sent the record, unless it knows it. */
void targets_name_thread(struct targets *targets, const struct target *target,
                         const struct kp_header *record, const char name[KP_NAME_BYTES]);

/* Whether it is a command that has yet to run its program. */
bool targets_awaits_exec(const struct targets *targets, pid_t pid);

/* Behind provider_host.first_mapper. */
const struct target *targets_first_mapper(const struct targets *targets);

/* After each drain: takes probes off files that a writer waits for, and out of moved code. */
void targets_step(struct targets *targets);

/* Forgets the processes that have exited, and renews probes where that is due. */
void targets_tick(struct targets *targets, uint64_t now_ns);

/* The CPU time of the processes that are of interest, since the last call. */
uint64_t targets_take_cpu_ns(struct targets *targets);

void targets_detach(struct targets *targets);

/* At the end: lets the providers send what they have held back. */
void targets_finish(struct targets *targets);

unsigned targets_count_running(const struct targets *targets);
bool targets_have_had_any(const struct targets *targets);

/* Whether any file has had a hook. */
bool targets_have_hooks(const struct targets *targets);

/* Samples every process, present and future. Takes over the sampler. */
struct sampler;
void targets_sample(struct targets *targets, struct sampler *sampler);
void targets_adapt_sampling(struct targets *targets, const struct kp_sampling_costs *costs,
                            uint64_t elapsed_ns);
void targets_stop_sampling(struct targets *targets);

/* What a ptracer needs to know of a thread that has stopped. */
struct stopped_thread {
    uint64_t since_ns;  /* when it did what it is held for; 0 if that is not known */
    bool awaits_probes; /* BPF stopped it */
    bool has_started;   /* all the libraries that its program starts with are mapped */
    bool checks_leaks;  /* LeakSanitizer needs to ptrace the process itself */
};

/* It returns once the probes that would harm a held process are gone. */
struct stopped_thread targets_note_stop(struct targets *targets, pid_t tid);
bool targets_has_started(const struct targets *targets, pid_t pid);

/* Whether the thread ran into a breakpoint that it had copied, and which is gone now. */
bool targets_had_copied_breakpoint(struct targets *targets, pid_t tid, uint64_t address);

/* Behind provider_host.set_served. */
void targets_serve(struct targets *targets, pid_t pid, const struct served *served);

/* The process is no longer held while its code gets probes. */
void targets_release(struct targets *targets, pid_t pid);

/* The thread is held on its way out; probes that are tied to it move to another, without a gap. */
void targets_move_anchor(struct targets *targets, pid_t tid);
