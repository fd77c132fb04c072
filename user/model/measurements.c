#include "model/measurements.h"

#include "event/probe_time.h"
#include "model/caches.h"
#include "model/counters.h"
#include "model/memory.h"
#include "model/tree.h"

#define RECENT_CALLS 20U

struct measurements *measurements_new(const struct catalog *catalog,
                                      const struct model_options *options,
                                      const struct run_clock *clock)
{
    struct measurements *measurements = g_new0(struct measurements, 1);

    measurements->catalog = catalog;
    measurements->options = options;
    measurements->clock = clock;
    measurements->operations = g_array_new(FALSE, TRUE, sizeof(struct operation_state));
    measurements->rows = rows_new(catalog, options);
    measurements->tree = tree_new();
    measurements->weights = weights_new(catalog, stack_style_of(options));
    measurements->waits = waits_new(catalog);
    measurements->activity = activity_new();
    measurements->commands = commands_new();
    devices_init(&measurements->devices, catalog, clock);
    measurements->main_threads = main_threads_new();
    measurements->caches = caches_new();
    return measurements;
}

void measurements_free(struct measurements *measurements)
{
    for (guint id = 0; id < measurements->operations->len; id++)
        g_free(g_array_index(measurements->operations, struct operation_state, id).splits);
    g_array_unref(measurements->operations);
    waits_clear(&measurements->waits);
    activity_free(measurements->activity);
    slowest_calls_clear(&measurements->slowest);
    explanation_release(measurements->explanation);
    rows_clear(&measurements->rows);
    keyed_table_clear(&measurements->tree);
    weights_clear(&measurements->weights);
    commands_clear(&measurements->commands);
    devices_clear(&measurements->devices);
    main_threads_clear(&measurements->main_threads);
    keyed_table_clear(&measurements->caches);
    counters_free(measurements->counters);
    g_free(measurements->recent.calls);
    g_free(measurements);
}

static struct operation_state *state_of(struct measurements *measurements, uint32_t operation)
{
    if (operation >= measurements->operations->len)
        g_array_set_size(measurements->operations, operation + 1);
    return &g_array_index(measurements->operations, struct operation_state, operation);
}

/* A counter or an allocation comes before the end of its call, which is therefore the next. */
static bool keeps_enclosing_call(struct measurements *measurements, const struct event *event)
{
    return warmup_would_keep(&state_of(measurements, event->operation)->warmup,
                             measurements->options, 1);
}

static struct stack_weight *stack_of(struct measurements *measurements, const struct event *event,
                                     const struct tally *tally)
{
    bool is_by_process = (measurements->options->splits & SPLIT_PROCESS) && tally->row.process;
    struct stack_owner owner = weights_owner(&measurements->weights, event->process, is_by_process);

    return weights_of(&measurements->weights, event, &owner);
}

/* For CPU samples and waits. */
static struct stack_owner thread_owner(struct measurements *measurements, const struct event *event)
{
    unsigned splits = measurements->options->splits;

    if (splits & SPLIT_THREAD)
        return (struct stack_owner){event->process, event->tid, splits & SPLIT_PROCESS};
    return weights_owner(&measurements->weights, event->process, splits & SPLIT_PROCESS);
}

/* A total does not say when its calls began, nor a drop when its probes were placed. */
static void widen_span(struct probed_span *span, const struct run_clock *clock,
                       const struct event *event)
{
    uint64_t at_ns = run_clock_place(clock, event->time_ns);
    bool is_call = event->type == EVENT_CALL;

    span->from_ns = !is_call ? 0 : span->to_ns ? MIN(span->from_ns, at_ns) : at_ns;
    span->to_ns = MAX(span->to_ns, at_ns + (is_call ? event->call.duration_ns : 0) + 1);
}

/* Adds calls to the two views that show where they were made: the tree and the stacks. */
static void add_to_places(struct measurements *measurements, const struct event *event,
                          const struct tally *tally, const struct total_event *calls,
                          uint64_t new_calls)
{
    struct tree_node *node = tree_node_of(&measurements->tree, event);
    struct stack_weight *stack = stack_of(measurements, event, tally);
    struct operation_state *state = state_of(measurements, event->operation);

    widen_span(&state->probed, measurements->clock, event);
    state->work_flags |= call_work_flags(calls->flags);
    state->has_sampled_stacks |= call_has_sampled_stack(calls->flags);
    stack->calls += new_calls;
    stack->bytes += calls->bytes;
    stack->self_ns += calls->self_ns;
    if (node) {
        node->count += new_calls;
        node->timed += call_is_timed(calls->flags) ? calls->count : 0;
        node->total_ns += calls->total_ns;
        node->self_ns += calls->self_ns;
    }
}

static struct single_call single_call_of(const struct measurements *measurements,
                                         const struct event *event, uint32_t flags,
                                         const struct work *work)
{
    return (struct single_call){
        .start_ns = run_clock_signed_place(measurements->clock, event->time_ns),
        .bytes = work_bytes(flags, work),
        .operation = event->operation,
        .process = event->process,
        .parent = event->parent,
        .stack = event->stack,
        .tid = event->tid,
        .has_sampled_stack = call_has_sampled_stack(flags),
    };
}

static struct single_call single_host_call(const struct measurements *measurements,
                                           const struct event *event)
{
    const struct call_event *call = &event->call;
    struct single_call single = single_call_of(
        measurements, event, call_work_flags(call->flags) | (call->flags & CALL_SAMPLED_STACK),
        &call->work);

    single.duration_ns = call->duration_ns;
    single.shape = call->shape;
    single.tags = call->tags;
    single.has_split = call_has_split(call->flags);
    if (single.has_split) {
        struct total_event sums = call_sums(event);

        single.split = call_split(&sums);
    }
    single.error = call_has_failed(call->flags) ? call->error : 0;
    return single;
}

static bool is_sample(const struct measurements *measurements, const struct call_event *call)
{
    return measurements->options->detailed && call_is_timed(call->flags) &&
           call->duration_ns >= measurements->options->min_duration_ns;
}

static struct explanation *explain(struct measurements *measurements, const struct event *call)
{
    uint32_t flags = call->call.flags;
    struct explanation *explanation;

    if (flags & CALL_EXPLAINED) {
        explanation = g_steal_pointer(&measurements->explanation) ?: explanation_new();
        explanation->lacks_start = flags & CALL_LACKS_START;
    } else {
        explanation = explain_call(measurements->catalog, measurements->activity, call);
        explanation->lacks_start |= run_clock_signed_place(measurements->clock, call->time_ns) < 0;
    }
    return explanation;
}

static void keep_single_call(struct measurements *measurements, const struct event *event)
{
    bool is_recent = is_sample(measurements, &event->call);

    if (!is_recent && event->call.duration_ns <= measurements->slowest.threshold_ns)
        return;
    struct single_call single = single_host_call(measurements, event);
    struct single_call *slow = slowest_calls_add(&measurements->slowest, &single);

    if (slow && slow->has_split)
        slow->explanation = explain(measurements, event);
    if (is_recent)
        latest_calls_add(&measurements->recent, &single, RECENT_CALLS, &(uint32_t){RECENT_CALLS});
}

/* Returns what rows_add_calls does. */
static uint64_t add_to_row(struct measurements *measurements, const struct event *event,
                           struct tally *tally, struct command *command)
{
    if (is_sample(measurements, &event->call)) {
        struct single_call single = single_host_call(measurements, event);

        if (command)
            command->sample = tally->samples.added;
        rows_add_sample(&measurements->rows, tally, &single);
    }
    return rows_add_calls(&measurements->rows, tally, event);
}

/* Puts a held call in the row of the device that its command ran on; `queue` may be 0. */
static void release_held_call(struct measurements *measurements, struct command *command,
                              uint32_t queue)
{
    if (!command || !command->held)
        return;
    struct event call = rows_take_call(command->tally, g_steal_pointer(&command->held));

    command->tally = rows_tally_on_device(&measurements->rows, command->tally, queue);
    add_to_row(measurements, &call, command->tally, command);
}

static void release_held_calls(struct measurements *measurements)
{
    for (uint64_t i = 0; commands_nth(&measurements->commands, i); i++)
        release_held_call(measurements, commands_nth(&measurements->commands, i), 0);
}

static struct command *add_command(struct measurements *measurements, const struct event *call)
{
    release_held_call(measurements, commands_to_replace(&measurements->commands), 0);
    return commands_add(&measurements->commands, call);
}

static void add_counter(struct measurements *measurements, const struct event *event)
{
    const char *name = catalog_label(measurements->catalog, event->label);

    if (!event->operation) {
        measurements->rows.merged_counters +=
            counters_add(&measurements->counters, name, event->counter.amount);
        return;
    }
    if (!keeps_enclosing_call(measurements, event))
        return;
    struct tree_node *node = tree_node_of(&measurements->tree, event);
    if (node)
        counters_add(&node->counters, name, event->counter.amount);
    row_counters_add(&measurements->rows, event);
}

/* The row of the calls, or NULL if --warmup or --iterations leave them out. */
static struct tally *tally_if_kept(struct measurements *measurements, const struct event *event,
                                   const struct total_event *calls)
{
    const struct model_options *options = measurements->options;
    struct operation_state *state = state_of(measurements, event->operation);

    if (!call_is_resumed(calls->flags)) {
        state->calls += calls->count;
        return warmup_keeps_calls(&state->warmup, options, calls->count)
                   ? rows_tally(&measurements->rows, event)
                   : NULL;
    }
    /* The warm-up has judged their unfinished records. They stay if those did. */
    struct tally *tally = rows_tally(&measurements->rows, event);

    return warmup_keeps_all(options) || call_counts_unfinished(&tally->counts) >= calls->count
               ? tally
               : NULL;
}

static void add_split(struct operation_state *state, const struct total_event *sums)
{
    struct time_split split = call_split(sums);

    state->has_estimated_splits |= !!(sums->flags & CALL_ESTIMATED_SPLIT);
    state->splits = state->splits ?: g_new0(struct split_bands, 1);
    split_bands_add(state->splits, &split, sums->count);
}

static bool add_call(struct measurements *measurements, const struct event *event)
{
    struct event estimated;

    if (measurements->has_periods &&
        activity_estimate_split(measurements->activity, measurements->catalog, event, &estimated))
        event = &estimated;
    const struct call_event *call = &event->call;
    struct command *command = call->command ? add_command(measurements, event) : NULL;
    const struct operation *operation = catalog_operation(measurements->catalog, event->operation);
    struct total_event sums = call_sums(event);
    struct tally *tally = tally_if_kept(measurements, event, &sums);
    uint64_t new_calls = 1;

    devices_add_call(&measurements->devices, operation, event);
    /* The time of the quick calls would pass for time outside any. */
    if (!measurements->only_slow.is_on)
        main_threads_add_call(&measurements->main_threads, event);
    if (!tally)
        return false;
    measurements->latest_row = tally->row.number;
    if (command && !call_is_resumed(call->flags) && (measurements->options->splits & SPLIT_DEVICE))
        command->held = rows_hold_call(tally, event);
    else
        new_calls = add_to_row(measurements, event, tally, command);
    sums.bytes = work_bytes(call_work_flags(call->flags), &call->work);
    add_to_places(measurements, event, tally, &sums, new_calls);
    if (measurements->rows.held_counters->len)
        row_counters_release(&measurements->rows, event, tally);
    if (command)
        command->tally = tally;
    if (!call_is_timed(call->flags))
        return true;
    if (call_has_split(call->flags))
        add_split(state_of(measurements, event->operation), &sums);
    keep_single_call(measurements, event);
    if ((call->flags & CALL_ASYNCHRONOUS) && !is_command(operation) && !command &&
        call_work_flags(call->flags))
        commands_add_library_call(&measurements->commands, event, tally, &measurements->rows);
    return true;
}

/* Takes an EVENT_TOTAL, or the EVENT_SUMS of calls. */
static bool add_total(struct measurements *measurements, const struct event *event)
{
    const struct operation *operation = catalog_operation(measurements->catalog, event->operation);
    struct total_event sums = call_sums(event);
    struct tally *tally = tally_if_kept(measurements, event, &sums);

    devices_add_total(&measurements->devices, event->operation, &sums);
    measurements->has_command_totals |= is_command(operation);
    if (!tally)
        return false;
    if (event->type == EVENT_SUMS) {
        struct work work = summed_work(&event->sums);

        measurements->latest_row = tally->row.number;
        sums.bytes = work_bytes(call_work_flags(sums.flags), &work);
        if (call_has_split(sums.flags))
            add_split(state_of(measurements, event->operation), &sums);
    }
    add_to_places(measurements, event, tally, &sums,
                  rows_add_calls(&measurements->rows, tally, event));
    return true;
}

static bool keeps_executions(struct measurements *measurements, uint32_t operation, uint64_t count,
                             const struct command *command)
{
    enum queued_by call = command ? QUEUED_BY_LEFT_OUT_CALL : QUEUED_BY_UNKNOWN_CALL;

    if (command && command->tally)
        call = command->operation == operation ? QUEUED_BY_KEPT_CALL
                                               : QUEUED_BY_KEPT_CALL_OF_OTHER_NAME;
    return warmup_keeps_executions(&state_of(measurements, operation)->warmup,
                                   measurements->options, count, call);
}

static void keep_execution(struct measurements *measurements, const struct event *event,
                           struct tally *tally, const struct command *command)
{
    const struct model_options *options = measurements->options;
    const struct device_event *device = &event->device;
    struct single_call *sample =
        command ? latest_calls_find(&tally->samples, command->sample) : NULL;
    bool is_new_sample = !sample && options->detailed && options->min_duration_ns &&
                         device->duration_ns >= options->min_duration_ns;

    if (sample)
        sample->device_ns = device->duration_ns;
    if (!is_new_sample && device->duration_ns <= measurements->slowest.threshold_ns)
        return;
    struct single_call single = single_call_of(measurements, event, device->flags, &device->work);

    single.device_ns = device->duration_ns;
    single.shape = device->shape;
    slowest_calls_add(&measurements->slowest, &single);
    if (is_new_sample)
        rows_add_sample(&measurements->rows, tally, &single);
}

static void add_device_time_to_places(struct measurements *measurements, const struct event *event,
                                      const struct tally *tally, const struct device_event *time)
{
    struct operation_state *state = state_of(measurements, event->operation);
    struct tree_node *node = tree_node_of(&measurements->tree, event);
    struct stack_weight *stack = stack_of(measurements, event, tally);

    state->has_sampled_stacks |= call_has_sampled_stack(time->flags);
    if (node)
        node->device_ns += time->duration_ns;
    stack->device_ns += time->duration_ns;
    stack->bytes += work_bytes(time->flags & ~state->work_flags, &time->work);
}

static bool add_execution(struct measurements *measurements, const struct event *event)
{
    const struct device_event *device = &event->device;
    const struct operation *operation = catalog_operation(measurements->catalog, event->operation);
    struct command *command = commands_find(&measurements->commands, device->command);
    uint64_t start_ns = run_clock_place(measurements->clock, event->time_ns);

    devices_add_execution(&measurements->devices, command ? command->operation : event->operation,
                          event, start_ns);
    if (operation->kind == KIND_TRANSFER && (device->flags & CALL_HAS_BYTES))
        history_add_transfer(&measurements->history, operation->direction, device->work.bytes,
                             start_ns, device->duration_ns);
    release_held_call(measurements, command, device->queue);
    if (command)
        commands_executed(command, device, &measurements->rows);
    if (!keeps_executions(measurements, event->operation, 1, command))
        return false;
    /* The device may know a name that the call did not. */
    if (command && command->operation != event->operation)
        command = NULL;
    struct tally *tally =
        command ? rows_tally_on_device(&measurements->rows, command->tally, device->queue)
                : rows_tally(&measurements->rows, event);

    measurements->latest_row = tally->row.number;
    rows_add_device_time(&measurements->rows, tally, device);
    if (device->enqueued_ns)
        stats_add(&tally->row.queued, event->time_ns - MIN(event->time_ns, device->enqueued_ns));
    keep_execution(measurements, event, tally, command && command->tally == tally ? command : NULL);
    add_device_time_to_places(measurements, event, tally, device);
    return true;
}

static bool add_device_total(struct measurements *measurements, const struct event *event)
{
    const struct device_total_event *total = &event->device_total;

    if (!total->count)
        return false;
    measurements->lost_executions += total->count;
    devices_add_device_total(&measurements->devices, event->operation, total->queue, total->count);
    if (!keeps_executions(measurements, event->operation, total->count, NULL))
        return false;
    struct tally *tally = rows_tally(&measurements->rows, event);

    rows_add_device_total(&measurements->rows, tally, total);
    add_device_time_to_places(measurements, event, tally,
                              &(struct device_event){.duration_ns = total->total_ns,
                                                     .work.bytes = total->bytes,
                                                     .flags = total->flags});
    return true;
}

static bool add_device_sums(struct measurements *measurements, const struct event *event)
{
    const struct operation *operation = catalog_operation(measurements->catalog, event->operation);
    const struct total_event *total = &event->sums.total;

    devices_add_device_total(&measurements->devices, event->operation, total->queue, total->count);
    if (operation->kind == KIND_TRANSFER && (total->flags & CALL_HAS_BYTES))
        history_add_transfer(&measurements->history, operation->direction, total->bytes,
                             run_clock_place(measurements->clock, event->time_ns),
                             event->sums.span_ns);
    if (!keeps_executions(measurements, event->operation, total->count, NULL))
        return false;
    struct tally *tally = rows_tally(&measurements->rows, event);

    measurements->latest_row = tally->row.number;
    rows_add_device_sums(&measurements->rows, tally, &event->sums);
    add_device_time_to_places(measurements, event, tally,
                              &(struct device_event){.duration_ns = total->total_ns,
                                                     .work = summed_work(&event->sums),
                                                     .flags = total->flags});
    return true;
}

static void note_interval(struct only_slow_facts *facts, const struct interval_event *interval)
{
    facts->is_on = true;
    facts->slow_ns = MAX(facts->slow_ns, interval->slow_ns);
    facts->lost_splits |= ~(interval->splits | SPLIT_PROCESS | SPLIT_DEVICE);
}

static void add_bound(struct measurements *measurements, const struct event *event)
{
    const struct bound_event *bound = &event->bound;
    uint64_t start_ns = run_clock_place(measurements->clock, event->time_ns);

    history_add_transfer(&measurements->history,
                         catalog_operation(measurements->catalog, event->operation)->direction,
                         bound->bytes, start_ns, bound->duration_ns);
    if (keeps_executions(measurements, event->operation, bound->count, NULL))
        devices_add_bound(&measurements->devices, rows_tally(&measurements->rows, event), bound,
                          start_ns);
}

static void add_activity(struct measurements *measurements, const struct event *event)
{
    activity_add(measurements->activity, event);
    devices_note_activity(&measurements->devices, measurements->activity, event);
}

static void add_cpu_sample(struct measurements *measurements, const struct event *event)
{
    struct stack_owner owner = thread_owner(measurements, event);
    struct stack_weight *stack = weights_of(&measurements->weights, event, &owner);

    stack->samples += event->sample.summed ?: 1;
    stack->cpu_ns += event->sample.period_ns;
    if (!event->sample.summed)
        add_activity(measurements, event);
}

static void add_period(struct measurements *measurements, const struct event *event)
{
    measurements->has_periods = true;
    main_threads_add_period(&measurements->main_threads, event);
    waits_add(&measurements->waits, event, thread_owner(measurements, event));
    if (!(event->period.flags & PERIOD_SUMMED))
        add_activity(measurements, event);
}

/* A block outlives its call, so live bytes follow every call, kept or not. */
static void add_heap_of_operation(struct measurements *measurements, const struct event *event)
{
    if (!event->operation || event->memory.space != MEMORY_HEAP)
        return;
    struct memory_use *use = &rows_tally(&measurements->rows, event)->row.heap;

    if (event->memory.allocations && keeps_enclosing_call(measurements, event))
        memory_use_add(use, &event->memory);
    else
        memory_use_follow(use, &event->memory);
}

/* Each merged run has its own warm-up, command and thread ids, and clock. */
static void start_run(struct measurements *measurements)
{
    for (guint id = 0; id < measurements->operations->len; id++)
        state_of(measurements, id)->warmup = (struct warmup){0};
    release_held_calls(measurements);
    uint64_t given_up = measurements->commands.given_up;

    commands_clear(&measurements->commands);
    measurements->commands = commands_new();
    measurements->commands.given_up = given_up;
    measurements->main_threads.run++;
    activity_free(measurements->activity);
    measurements->activity = activity_new();
}

bool measurements_add(struct measurements *measurements, const struct event *event)
{
    switch (event->type) {
    case EVENT_CALL: {
        bool is_kept = add_call(measurements, event);

        g_clear_pointer(&measurements->explanation, explanation_release);
        return is_kept;
    }
    case EVENT_EXPLANATION:
        explanation_add(&measurements->explanation, event);
        break;
    case EVENT_SUMS:
        return (event->sums.source ? add_device_sums : add_total)(measurements, event);
    case EVENT_INTERVAL:
        note_interval(&measurements->only_slow, &event->interval);
        break;
    case EVENT_TOTAL:
        return add_total(measurements, event);
    case EVENT_DEVICE:
        return add_execution(measurements, event);
    case EVENT_DEVICE_TOTAL:
        return add_device_total(measurements, event);
    case EVENT_BOUND:
        add_bound(measurements, event);
        break;
    case EVENT_SAMPLE:
        add_cpu_sample(measurements, event);
        break;
    case EVENT_PERIOD:
        add_period(measurements, event);
        break;
    case EVENT_MEMORY:
        add_heap_of_operation(measurements, event);
        break;
    case EVENT_CACHE:
        caches_add(&measurements->caches, event);
        break;
    case EVENT_COUNTER:
        add_counter(measurements, event);
        break;
    case EVENT_PROBE_COST:
        state_of(measurements, event->operation)->has_probe_cost = true;
        probe_cost_add(&state_of(measurements, event->operation)->probe_cost, &event->probe_cost);
        break;
    case EVENT_DROPPED:
        if (state_of(measurements, event->operation)->probed.to_ns)
            widen_span(&state_of(measurements, event->operation)->probed, measurements->clock,
                       event);
        break;
    case EVENT_OVERHEAD:
        measurements->overhead.probes_ns += event->overhead.probes_ns;
        measurements->overhead.elapsed_ns += event->overhead.elapsed_ns;
        break;
    case EVENT_LOSS:
        loss_add(&measurements->lost, &event->loss);
        break;
    case EVENT_START:
        start_run(measurements);
        break;
    case EVENT_STOP:
        release_held_calls(measurements);
        row_counters_release(&measurements->rows, NULL, NULL);
        break;
    default:
        break;
    }
    return true;
}
