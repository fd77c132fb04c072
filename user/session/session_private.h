/* What the files that implement session.h share. */
#pragma once

#include "base/log.h"
#include "capture/totals.h"
#include "session/backlog.h"
#include "session/budget_thread.h"
#include "session/chosen.h"
#include "session/sampling.h"
#include "session/session.h"
#include "session/shim_socket.h"
#include "session/targets.h"
#include "session/unprobed.h"
#include "session/wall.h"
#include "session/watchdog.h"

struct overhead {
    uint64_t reported_ns; /* when; at first, when the attach began */
    uint64_t measured_ns; /* all that has been reported */
    uint64_t held_ns;     /* for which a command has waited since the last report */
    uint64_t unreported_ns;
    uint64_t cut_off_ns; /* when the watchdog ended the tracing, or 0 */
    double held_excess_ns;
    bool has_warned_of_holding;
};

struct session {
    struct session_options options;
    struct provider_host host;
    GArray *providers;
    struct chosen *chosen;

    /* All NULL in a run without BPF, which has `unprobed` instead. */
    struct tracer *tracer;
    struct linker *linker;
    struct probe_costs costs;
    struct planner *planner;
    struct budget *budget;
    struct budget_thread *budget_thread; /* this and the next until the stop */
    struct watchdog *watchdog;
    struct stacks *stacks;
    struct decoder *decoder;
    struct backlog *backlog;
    struct totals *totals;
    struct targets *targets;
    struct wall *wall;

    struct unprobed *unprobed;
    char *why_unprobed;
    struct launch *launch;
    struct shim_socket *shim_socket;
    struct sampling *sampling;

    enum kp_state state;
    uint64_t last_tick_ns;
    struct overhead overhead;
    uint64_t started_ns;
    uint64_t stopped_ns; /* of the counting; 0 before */
    bool began_without_targets;
    bool is_stopped;
    bool is_finished;
};

void session_on_total(void *self, const struct kp_total_key *key, const struct kp_total *gain);
void session_collect(void *self, pid_t pid, bool has_go);
bool session_start_timers(void *self);
void session_stop_timers(void *self);

void session_report_overhead(struct session *session, uint64_t now_ns);

static inline bool may_sample_unasked(const struct session_options *options)
{
    return !options->sampling_hz && !names_functions(&options->request) &&
           !options->request.usdt_spans && options->tracer.scope == KP_SCOPE_LISTED;
}
