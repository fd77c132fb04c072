/* Runs a session: starts it, routes its records, and stops it. */
#include "base/clock.h"
#include "base/text.h"
#include "capture/sampler.h"
#include "kprof/channel.h"
#include "session/session_private.h"

#define TICK_NS (100 * NS_PER_MS)
#define DETACH_TIMEOUT_NS NS_PER_S

static void send_start(struct session *session)
{
    session->started_ns = session->last_tick_ns = monotonic_ns();
    if (session->watchdog)
        watchdog_set_deadline(session->watchdog, session_deadline_ns(session));
    sink_send(&session->host.sink, &(struct event){.type = EVENT_START,
                                                   .time_ns = session->last_tick_ns,
                                                   .start = {clock_ns(CLOCK_REALTIME)}});
}

static void on_call(struct session *session, const struct target *target,
                    const struct kp_call *call, size_t size)
{
    const struct planned_hook *hook = planner_hook(session->planner, call->header.hook);

    /* The call never ended, and its file was unloaded so long ago that its hook was reused. */
    if (call->header.time_ns < hook->since_ns)
        sink_send(
            &session->host.sink,
            &(struct event){.type = EVENT_LOSS, .time_ns = monotonic_ns(), .loss.uncounted = 1});
    else if (hook->is_urgent)
        decoder_call(session->decoder, target, call);
    else
        backlog_call(session->backlog, target, call, size);
}

static void on_record(void *self, const void *bytes, size_t size)
{
    const struct kp_header *record = bytes;
    struct session *session = self;

    if (record->type != KP_RECORD_CALL && record->type < KP_RECORD_THREAD_TIMES) {
        targets_on_lifecycle(session->targets, (const struct kp_lifecycle *)record);
        return;
    }
    /* Until its exec, a command is still our own code. */
    if (record->type == KP_RECORD_THREAD_TIMES &&
        targets_awaits_exec(session->targets, (pid_t)record->pid))
        return;
    const struct target *target = targets_sender(session->targets, (pid_t)record->pid);
    if (!target)
        return;
    if (record->type == KP_RECORD_CALL) {
        on_call(session, target, (const struct kp_call *)record, size);
        return;
    }
    if (record->type == KP_RECORD_THREAD_TIMES) {
        targets_name_thread(session->targets, target, record,
                            ((const struct kp_thread_times *)record)->name);
        wall_accept(session->wall, target, record, size);
        return;
    }
    if (record->type == KP_RECORD_SAMPLE)
        targets_name_thread(session->targets, target, record,
                            ((const struct kp_sample *)record)->name);
    if (stacks_want_mappings(session->stacks, record, size))
        targets_refresh(session->targets, target->pid);
    stacks_accept(session->stacks, record, size);
}

void session_on_total(void *self, const struct kp_total_key *key, const struct kp_total *gain)
{
    struct session *session = self;
    const struct target *target = targets_sender(session->targets, (pid_t)key->pid);

    /* A shim's trap stands for no call of its own. */
    if (target && !planner_hook(session->planner, key->hook)->is_urgent)
        backlog_total(session->backlog, target, key, gain);
}

static void read_totals(struct session *session)
{
    uint64_t uncounted = totals_read(session->totals);

    if (uncounted)
        sink_send(&session->host.sink, &(struct event){.type = EVENT_LOSS,
                                                       .time_ns = monotonic_ns(),
                                                       .loss.uncounted = uncounted});
}

void session_collect(void *self, pid_t pid, bool has_go)
{
    struct session *session = self;

    if (has_go)
        tracer_flush_goroutines(session->tracer, pid, on_record, session);
    read_totals(session);
    backlog_forget(session->backlog, pid);
    /* After an exec the next program may be adding to the same totals already. */
    if (!tracer_read_process(session->tracer, pid, &(struct kp_process){0})) {
        totals_forget(session->totals, pid);
        decoder_forget(session->decoder, pid);
    }
}

/*
 * Returns when it took effect. A shim's calls need BPF for their stacks, so BPF is the first to
 * start and the last to stop.
 */
static uint64_t set_state(struct session *session, enum kp_state state)
{
    uint64_t late_stop_ns = watchdog_stopped_ns(session->watchdog);

    if (session->stopped_ns)
        return session->stopped_ns;
    state = late_stop_ns ? KP_STOPPED : state;
    if (session->tracer && state == KP_RUNNING)
        tracer_set_state(session->tracer, state);
    uint64_t now_ns = late_stop_ns ? MAX(late_stop_ns, session->started_ns) : monotonic_ns();

    PROVIDERS_CALL(session->providers, state, state, now_ns);
    if (session->tracer) {
        wall_set_state(session->wall, state,
                       session->state == KP_STOPPED ? session->started_ns : now_ns);
        tracer_set_state(session->tracer, state);
    }
    if (late_stop_ns)
        log_debug(LOG_PROBES, "the watchdog closed all links, since the main thread was held up");
    session->state = state;
    session->overhead.cut_off_ns = late_stop_ns;
    session->stopped_ns = state == KP_STOPPED ? now_ns : 0;
    return now_ns;
}

/* True if the next one should not wait. */
static bool drain(struct session *session)
{
    bool is_busy = false;

    PROVIDERS_CALL(session->providers, before_drain);
    if (session->tracer) {
        planner_update_call_costs(session->planner);
        if (tracer_drain(session->tracer, on_record, session))
            targets_catch_up(session->targets);
        wall_drain(session->wall, on_record, session);
        targets_step(session->targets);
    }
    /* The watchdog stops only BPF, so the shims must be told. */
    if (session->started_ns && watchdog_stopped_ns(session->watchdog))
        set_state(session, KP_STOPPED);
    PROVIDERS_CALL(session->providers, after_drain, &is_busy);
    return is_busy;
}

/* Also passes on the calls in the backlog. */
static void drain_all(struct session *session)
{
    drain(session);
    if (session->backlog)
        backlog_flush(session->backlog);
}

static const struct target *target_of_channel(struct session *session, pid_t pid)
{
    if (session->unprobed)
        return unprobed_target(session->unprobed, pid);
    /* The shim's own probes must be in place, also where the command is not held for that. */
    drain(session);
    if (!targets_has(session->targets, pid))
        return NULL;
    targets_refresh(session->targets, pid);
    return targets_sender(session->targets, pid);
}

static void on_channel(void *self, pid_t pid, int fd)
{
    struct session *session = self;
    const struct target *target = target_of_channel(session, pid);

    if (target)
        PROVIDERS_CALL(session->providers, got_channel, target, fd);
}

bool session_start_timers(void *self)
{
    struct session *session = self;
    int program = tracer_sampling_program(session->tracer);

    if (program >= 0)
        targets_sample(session->targets, sampler_new(program, session->options.sampling_hz));
    if (session->options.tracer.extras & EXTRA_WAITS)
        wall_start(session->wall);
    return program >= 0;
}

void session_stop_timers(void *self)
{
    struct session *session = self;

    targets_stop_sampling(session->targets);
    wall_stop(session->wall);
}

/* Call it once the program's first libraries are mapped. */
static void offer_sampling(struct session *session)
{
    /* A process that was waited for is first seen before it has loaded its libraries. */
    bool may_have_hooks = targets_have_hooks(session->targets) || session->began_without_targets;

    if (may_sample_unasked(&session->options))
        sampling_offer(session->sampling, may_have_hooks, monotonic_ns());
}

static struct stop_verdict on_new_code(void *self, pid_t tid)
{
    struct session *session = self;

    /* The report is closed, so the ring is no longer read. The probes may still be leaving. */
    if (session->is_finished) {
        linker_await_removal(session->linker, NULL, 0, UINT64_MAX);
        return (struct stop_verdict){.signal_is_ours = true, .detaches = true};
    }
    uint64_t since_ns = monotonic_ns();
    drain(session);
    struct stopped_thread stop = targets_note_stop(session->targets, tid);
    if (stop.has_started && !session->is_stopped)
        offer_sampling(session);
    bool detaches = session->is_stopped || stop.checks_leaks ||
                    (stop.has_started && session->options.no_ptrace);
    if (detaches)
        targets_release(session->targets, tid);
    session->overhead.held_ns +=
        monotonic_ns() - MAX(stop.since_ns ?: since_ns, session->started_ns);
    return (struct stop_verdict){stop.awaits_probes, detaches};
}

static bool on_trap(void *self, pid_t tid, uint64_t address)
{
    struct session *session = self;

    if (session->is_finished)
        return false;
    drain(session);
    return targets_had_copied_breakpoint(session->targets, tid, address);
}

static void on_thread_exit(void *self, pid_t tid)
{
    targets_move_anchor(((struct session *)self)->targets, tid);
}

static bool prepare_command(struct session *session, struct hold_handlers handlers, GError **error)
{
    struct launch_command command = session->options.command;
    g_auto(GStrv) environment = g_strdupv(command.environment);

    if (session->shim_socket)
        environment = g_environ_setenv(environment, KP_SHIM_SOCKET_VARIABLE,
                                       shim_socket_address(session->shim_socket), TRUE);
    command.environment = environment;
    session->launch = launch_prepare(&command, handlers, error);
    return session->launch != NULL;
}

static bool start_unprobed(struct session *session, GError **error)
{
    send_start(session);
    if (!prepare_command(session, (struct hold_handlers){0}, error) ||
        !launch_release(session->launch, error))
        return false;
    host_warn(&session->host,
              "without BPF, only the GPU calls that pass through a shim are seen, with no callers, "
              "markers, functions or CPU samples: %s",
              session->why_unprobed);
    session->unprobed = unprobed_new(&session->host, session->providers, session->launch->pid);
    set_state(session, KP_RUNNING);
    return true;
}

static bool add_targets(struct session *session, GError **error)
{
    if (!session->options.command.arguments)
        return chosen_add(session->chosen, session->targets, error);
    /* Only perf events end with their thread, so only they need a stop at its exit. */
    struct hold_handlers handlers = {
        on_new_code, on_trap, tracer_uses_uprobe_multi(session->tracer) ? NULL : on_thread_exit,
        session};
    return prepare_command(session, handlers, error) &&
           targets_add(session->targets, session->launch->pid, KP_PROCESS_FOLLOW | KP_PROCESS_HELD,
                       error) &&
           launch_release(session->launch, error);
}

bool session_start(struct session *session, GError **error)
{
    if (!session->tracer)
        return start_unprobed(session, error);
    session->overhead.reported_ns = monotonic_ns();
    if (!add_targets(session, error))
        return false;
    backlog_await_work(session->backlog, session->launch != NULL);
    drain(session);
    if (session->options.sampling_hz)
        sampling_demand(session->sampling);
    session->began_without_targets = chosen_are_awaited(session->chosen, session->targets);
    if (!session->launch && !session->began_without_targets) {
        offer_sampling(session);
        PROVIDERS_CALL(session->providers, review, false);
    }
    /* The threads that are blocked already get their stacks now. */
    if (wall_is_on(session->wall))
        drain(session);
    budget_thread_begin(session->budget_thread);

    send_start(session);
    set_state(session, KP_RUNNING);
    targets_begin(session->targets);
    if (!session->launch)
        PROVIDERS_CALL(session->providers, started);
    return true;
}

uint64_t session_deadline_ns(const struct session *session)
{
    return session->options.duration_ns ? session->started_ns + session->options.duration_ns
                                        : UINT64_MAX;
}

int session_wakeup_fd(const struct session *session)
{
    return session->tracer ? tracer_wakeup_fd(session->tracer) : -1;
}

/* `drained_ns` is when the last drain began. */
static void tick(struct session *session, uint64_t drained_ns)
{
    uint64_t now_ns = monotonic_ns();

    if (session->tracer)
        read_totals(session);
    PROVIDERS_CALL(session->providers, tick, drained_ns);
    if (session->tracer) {
        struct kp_sampling_costs costs = tracer_take_sampling_costs(session->tracer);

        targets_adapt_sampling(session->targets, &costs, now_ns - session->last_tick_ns);
        session->overhead.unreported_ns += costs.handler_ns;
        decoder_flush(session->decoder);
        stacks_tick(session->stacks, now_ns);
        session_report_overhead(session, now_ns);
    } else {
        sink_send(&session->host.sink,
                  &(struct event){.type = EVENT_OVERHEAD,
                                  .time_ns = now_ns,
                                  .overhead.elapsed_ns = now_ns - session->last_tick_ns});
    }
    sink_limits(&session->host.sink, session->host.catalog);
    session->last_tick_ns = now_ns;
}

bool session_step(struct session *session)
{
    uint64_t now_ns = monotonic_ns();

    if (session->launch)
        launch_serve(session->launch);
    if (session->shim_socket)
        shim_socket_serve(session->shim_socket, on_channel, session);
    bool is_busy = drain(session);
    if (session->tracer) {
        backlog_step(session->backlog);
        budget_thread_step(session->budget_thread);
    }
    sampling_step(session->sampling, now_ns);
    if (now_ns - session->last_tick_ns < TICK_NS)
        return is_busy;
    tick(session, now_ns);
    if (session->unprobed)
        unprobed_tick(session->unprobed);
    else
        targets_tick(session->targets, now_ns);
    if (!session->targets)
        return is_busy;
    if (session->launch ? targets_has_started(session->targets, session->launch->pid)
                        : !chosen_are_awaited(session->chosen, session->targets))
        offer_sampling(session);
    chosen_tick(session->chosen, session->targets, now_ns);
    return is_busy;
}

void session_pause(struct session *session, bool is_paused)
{
    uint64_t now_ns = set_state(session, is_paused ? KP_PAUSED : KP_RUNNING);

    if (is_paused)
        drain_all(session);
    sink_send(&session->host.sink,
              &(struct event){.type = is_paused ? EVENT_PAUSE : EVENT_RESUME, .time_ns = now_ns});
}

void session_reset(struct session *session)
{
    uint64_t now_ns = monotonic_ns();

    drain_all(session);
    tick(session, now_ns);
    if (session->totals)
        totals_reset(session->totals);
    sink_send(&session->host.sink, &(struct event){.type = EVENT_RESET, .time_ns = monotonic_ns()});
}

bool session_is_over(const struct session *session)
{
    if (monotonic_ns() >= session_deadline_ns(session))
        return true;
    if (session->launch)
        return session->launch->status >= 0;
    return chosen_have_exited(session->chosen, session->targets);
}

static void stop_probes(struct session *session, uint64_t stopped_ns)
{
    targets_detach(session->targets);
    g_clear_pointer(&session->watchdog, watchdog_free);
    g_clear_pointer(&session->budget_thread, budget_thread_free);
    drain_all(session);
    /* A handler that is still running would race the count of the open calls. */
    linker_await_removal(session->linker, NULL, 0, DETACH_TIMEOUT_NS);
    tick(session, stopped_ns);
    if (session->launch)
        launch_serve(session->launch);
    tracer_flush(session->tracer, on_record, session);
    read_totals(session);
    targets_finish(session->targets);
    decoder_flush(session->decoder);
    stacks_tick(session->stacks, stopped_ns);
}

static void warn_of_death(const struct session *session)
{
    int signal = session->launch ? session->launch->fatal_signal : 0;

    if (signal)
        host_warn(&session->host, "the command %s died of signal %d (%s), so the report ends there",
                  session->options.command.arguments[0], signal, g_strsignal(signal));
}

void session_stop(struct session *session)
{
    set_state(session, KP_STOPPED);
    uint64_t stopped_ns = session->stopped_ns;

    session->is_stopped = true;
    g_clear_pointer(&session->shim_socket, shim_socket_free);
    if (session->tracer) {
        stop_probes(session, stopped_ns);
    } else {
        tick(session, stopped_ns);
        g_clear_pointer(&session->unprobed, unprobed_free);
    }
    if (!chosen_are_awaited(session->chosen, session->targets))
        PROVIDERS_CALL(session->providers, review, true);
    chosen_review(session->chosen, session->targets);
    warn_of_death(session);
    sink_limits(&session->host.sink, session->host.catalog);
    session->is_finished = true;
    sink_send(&session->host.sink, &(struct event){.type = EVENT_STOP, .time_ns = stopped_ns});
}

bool session_is_sampling(const struct session *session)
{
    return sampling_is_on(session->sampling);
}

GHashTable *session_binaries(const struct session *session)
{
    return session->stacks ? stacks_binaries(session->stacks) : g_hash_table_new(NULL, NULL);
}

struct launch *session_launch(const struct session *session)
{
    return session->launch;
}

char *session_describe(const struct session *session)
{
    if (session->launch)
        return g_strdup_printf("%s (pid %d)", session->options.command.arguments[0],
                               session->launch->pid);
    g_autofree char *targets = chosen_describe(session->chosen, session->targets);
    unsigned hooks = 0;

    if (chosen_are_awaited(session->chosen, session->targets))
        return g_steal_pointer(&targets);
    for (uint32_t id = CALIBRATION_SLOTS; id < planner_hook_count(session->planner); id++)
        hooks += planner_hook(session->planner, id)->plan != NULL;
    g_autofree char *count = text_count(hooks);
    if (!hooks && sampling_is_on(session->sampling))
        return g_strdup_printf("%s by CPU samples", targets);
    return g_strdup_printf("%s at %s %s%s", targets, count, hooks == 1 ? "point" : "points",
                           sampling_is_on(session->sampling) ? " and by CPU samples" : "");
}
