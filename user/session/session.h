/*
 * A session is one run of the tracer, from the targets to a stream of events. It builds the parts
 * of the earlier folders (open.c) and routes records between them (session.c). Processes fork, exec
 * and load code all the time, so it keeps their probes in step (targets.h), and holds a command
 * that it has started until its new code has them (launch.h).
 */
#pragma once

#include "select/budget.h"
#include "session/launch.h"

struct session_options {
    struct trace_request request;
    struct tracer_options tracer;
    struct budget_options budget;
    GArray *pids; /* pid_t; with KP_SCOPE_LISTED, these, names or a command */
    char **names; /* the texts of tracer.comm_globs, or NULL */
    struct launch_command command;
    bool follows;        /* the children that begin from now on */
    bool takes_children; /* the descendants that run already */
    bool no_stacks;
    bool no_ptrace; /* a command is let go once its program has started */
    bool fast_returns;
    bool probes_mapped_data;
    uint64_t duration_ns; /* or 0 */
    unsigned sampling_hz; /* 0: only if there is nothing else to trace, at a rate that adapts */
    bool wall;            /* or else only with samples that nobody asked for */
    uint64_t tags_kept_above_ns; /* see tag_sets_new */
    struct progress_listener listener;
};

struct session;

/* Refuses what cannot work before it attaches anything to a target. */
struct session *session_open(const struct session_options *options, struct catalog *catalog,
                             const struct sink *sink, GError **error);
void session_close(struct session *session);

/* Returns with every probe live. A command runs from the first session_step on. */
bool session_start(struct session *session, GError **error);

/* Edge-triggered: session_step is due early. So it is at SIGCHLD. -1 in a run without BPF. */
int session_wakeup_fd(const struct session *session);

/* Handles what has happened. At least twenty times a second, and after true, at once. */
bool session_step(struct session *session);

void session_pause(struct session *session, bool is_paused);
void session_reset(struct session *session);

/* When the duration is up; UINT64_MAX without one. */
uint64_t session_deadline_ns(const struct session *session);

/* The duration is up, or the processes given by id or the command have exited. */
bool session_is_over(const struct session *session);

/* Whether CPU samples are being taken and sent. */
bool session_is_sampling(const struct session *session);

/* Removes the probes and sends the last events. */
void session_stop(struct session *session);

/* NULL unless a command was started. */
struct launch *session_launch(const struct session *session);

/* What is being traced, in a few words. Free with g_free. */
char *session_describe(const struct session *session);

/* The catalog's binaries that are still mapped, each with its object. Ask before session_stop. */
GHashTable *session_binaries(const struct session *session);
