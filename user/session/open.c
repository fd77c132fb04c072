/* Builds a session's parts and ties them together. */
#include "base/clock.h"
#include "capture/features.h"
#include "provider/tag_sets.h"
#include "session/session_private.h"

#define SLOT_TIMEOUT_NS NS_PER_S

static bool add_hook(void *self, const struct hook *hook)
{
    struct session *session = self;

    /* Planning a wide pattern takes seconds, and would put off the report. */
    return !watchdog_stopped_ns(session->watchdog) && planner_add_hook(session->planner, hook);
}

static const struct target *first_mapper(void *self)
{
    return targets_first_mapper(((struct session *)self)->targets);
}

static const char *bytes(void *self, uint64_t key, size_t *length)
{
    struct decoder *decoder = ((struct session *)self)->decoder;

    return decoder ? decoder_text(decoder, key, length) : NULL;
}

static const char *text(void *self, uint64_t key)
{
    return bytes(self, key, NULL);
}

static void set_route(void *self, const struct target *target, unsigned number,
                      const struct kp_route *route)
{
    struct tracer *tracer = ((struct session *)self)->tracer;
    struct kp_process process;

    if (!tracer_read_process(tracer, target->pid, &process))
        return;
    process.routes[number - 1] = *route;
    tracer_change_process(tracer, target->pid, &process);
}

static void defer_calls(void *self, const struct target *target, const struct background *work)
{
    backlog_defer(((struct session *)self)->backlog, target, work);
}

static void wait_for(void *self, const struct background *work)
{
    backlog_wait_for(((struct session *)self)->backlog, work);
}

static void catch_up(void *self, const struct target *target, uint64_t until_ns)
{
    PROVIDERS_CALL(((struct session *)self)->providers, catch_up, target, until_ns);
}

static uint64_t first_totalled_ns(void *self)
{
    const struct totals *totals = ((struct session *)self)->totals;

    return totals ? totals_first_ns(totals) : UINT64_MAX;
}

static void set_served(void *self, const struct target *target, const struct served *served)
{
    struct targets *targets = ((struct session *)self)->targets;

    if (targets)
        targets_serve(targets, target->pid, served);
}

static bool find_targets(struct session *session, GError **error)
{
    struct session_options *options = &session->options;

    session->chosen = chosen_find(options, &session->host, error);
    return session->chosen &&
           (!options->command.arguments || command_check(&options->command, error));
}

static enum return_probes return_probe_policy(const struct session_options *options)
{
    if (options->fast_returns)
        return RETURN_PROBES_EVERYWHERE;
    /* In a wide scope, some process would soon have a hazard that forces return probes out. */
    return options->tracer.scope == KP_SCOPE_LISTED && names_functions(&options->request)
               ? RETURN_PROBES_WHERE_SAFE
               : RETURN_PROBES_WHERE_VOUCHED;
}

static void on_partial_hook(void *self, uint32_t hook)
{
    decoder_mark_partial(((struct session *)self)->decoder, hook);
}

static void on_reused_hook(void *self, uint32_t hook)
{
    decoder_forget_hook(((struct session *)self)->decoder, hook);
}

static void await_leaving(void *self)
{
    linker_await_removal(((struct session *)self)->linker, NULL, 0, SLOT_TIMEOUT_NS);
}

static void build_parts(struct session *session)
{
    const struct session_options *options = &session->options;
    const struct tracer_tables *tables = tracer_tables(session->tracer);
    struct planner_options planning = {return_probe_policy(options),
                                       options->no_stacks,
                                       {on_partial_hook, on_reused_hook, await_leaving, session}};
    struct map_access maps = tracer_maps(session->tracer);

    session->planner = planner_new(&planning, tables, &session->costs, &session->host);
    session->options.budget.awaits_shims = options->request.inject.is_on;
    session->budget = budget_new(&options->budget, session->planner);
    log_debug(LOG_BUDGET, "the budget is %g%% of the targets' time, and may drop %s",
              options->budget.share * 100,
              options->budget.share <= 0          ? "nothing"
              : options->budget.covers_everything ? "any hook"
                                                  : "what a wildcard matched");
    session->budget_thread = budget_thread_new(session->budget, session->planner, session->linker,
                                               chosen_ids(session->chosen)->len);
    session->watchdog = watchdog_new(session->tracer, session->linker);
    session->stacks = stacks_new(&maps, session->host.catalog, &session->host.sink);
    session->decoder =
        decoder_new(session->tracer, session->planner, session->stacks, &session->host);
    session->backlog = backlog_new(session->decoder, options->duration_ns != 0);
    session->wall = wall_new(session->tracer, session->stacks, &session->host, &options->budget,
                             !options->wall);
    session->totals = totals_new(session->tracer, session_on_total, session);
    session->targets = targets_new(&(struct targets_context){
        .attach = {session->linker, session->tracer, session->planner, &session->host,
                   options->probes_mapped_data},
        .stacks = session->stacks,
        .providers = session->providers,
        .comm_globs = options->tracer.comm_globs,
        .is_wide = options->tracer.scope != KP_SCOPE_LISTED,
        .follows = options->follows || options->command.arguments,
        .expects_hooks = names_functions(&options->request) || options->request.usdt_spans,
        .collect = session_collect,
        .self = session,
    });
}

static unsigned extras_for(const struct session_options *options)
{
    if (options->wall || may_sample_unasked(options))
        return EXTRA_SAMPLES | EXTRA_WAITS;
    return options->sampling_hz ? EXTRA_SAMPLES : 0;
}

static bool load_probes(struct session *session, GError **error)
{
    session->options.tracer.extras = extras_for(&session->options);
    session->tracer = tracer_open(&session->options.tracer, error);
    if (!session->tracer)
        return false;
    session->linker = linker_new(session->tracer, session->options.listener);
    if (calibrate(session->tracer, session->linker, &session->costs, error))
        return true;
    g_clear_pointer(&session->linker, linker_free);
    g_clear_pointer(&session->tracer, tracer_close);
    return false;
}

/* Whether all that was asked for, apart from callers, can come from a command's shims. */
static bool can_run_without_bpf(const struct session *session)
{
    const struct session_options *options = &session->options;
    const struct trace_request *request = &options->request;

    return session->shim_socket && !request->functions && !request->usdt_spans &&
           !request->caches && !request->tags && !request->heap && !options->sampling_hz;
}

static bool prepare(struct session *session, GError **error)
{
    g_autoptr(GError) refusal = NULL;

    session->options.request.ring_bytes = session->options.tracer.ring_bytes;
    session->providers = providers_open(&session->options.request, &session->host, error);
    if (!session->providers || !find_targets(session, error))
        return false;
    if (session->options.command.has_shims)
        session->shim_socket = shim_socket_new();
    if (load_probes(session, &refusal)) {
        build_parts(session);
        return true;
    }
    if (!can_run_without_bpf(session)) {
        g_propagate_error(error, g_steal_pointer(&refusal));
        return false;
    }
    session->why_unprobed = g_strdup(refusal->message);
    return true;
}

struct session *session_open(const struct session_options *options, struct catalog *catalog,
                             const struct sink *sink, GError **error)
{
    struct session *session = g_new0(struct session, 1);

    session->options = *options;
    session->sampling =
        sampling_new(catalog, sink,
                     &(struct sampling_timers){session_start_timers, session_stop_timers, session});
    struct tag_sets *tag_sets =
        tag_sets_new(catalog, options->tags_kept_above_ns, sampling_sink(session->sampling));

    session->host = (struct provider_host){
        .catalog = catalog,
        .sink = tag_sets_sink(tag_sets),
        .session = session,
        .tag_sets = tag_sets,
        .add_hook = add_hook,
        .first_mapper = first_mapper,
        .text = text,
        .bytes = bytes,
        .set_route = set_route,
        .defer_calls = defer_calls,
        .wait_for = wait_for,
        .catch_up = catch_up,
        .set_served = set_served,
        .first_totalled_ns = first_totalled_ns,
        .read_restrictions = restrictions_read,
    };
    if (prepare(session, error))
        return session;
    session_close(session);
    return NULL;
}

void session_close(struct session *session)
{
    if (!session)
        return;
    watchdog_free(session->watchdog);
    budget_thread_free(session->budget_thread);
    launch_free(session->launch);
    shim_socket_free(session->shim_socket);
    unprobed_free(session->unprobed);
    g_free(session->why_unprobed);
    wall_free(session->wall);
    targets_free(session->targets);
    totals_free(session->totals);
    backlog_free(session->backlog);
    decoder_free(session->decoder);
    g_clear_pointer(&session->stacks, stacks_free);
    g_clear_pointer(&session->providers, g_array_unref);
    budget_free(session->budget);
    planner_free(session->planner);
    linker_free(session->linker);
    tracer_close(session->tracer);
    tag_sets_free(session->host.tag_sets);
    sampling_free(session->sampling);
    chosen_free(session->chosen);
    g_free(session);
}
