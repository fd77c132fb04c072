/* Follows the run itself and what outlasts a reset. The rest is in measurements.c. */
#include "model/model.h"

#include "base/text.h"
#include "model/answer.h"
#include "model/idle_steps.h"
#include "model/measurements.h"
#include "model/memory.h"
#include "model/partial.h"
#include "model/report.h"
#include "model/shown.h"
#include "model/timeline/timeline.h"

#define NAMED_THREADS_MAX 65536U

static const struct limit named_threads_limit = {
    "named-threads", NAMED_THREADS_MAX, "named threads", "later ones are shown without their name"};

struct thread_name {
    struct key key; /* process, tid */
    uint32_t label;
};

struct sent_limit {
    struct key key; /* its warning */
    uint32_t name;
    uint64_t times;
};

struct model {
    const struct catalog *catalog;
    struct model_options options;
    struct measurements *measurements;
    struct memory memory;
    struct timeline *timeline;                   /* NULL unless a page needs it */
    uint64_t memory_seen_ns[MEMORY_SPACE_COUNT]; /* the last change, on the run clock's axis */

    struct run_clock clock;
    bool has_stopped;
    bool is_paused;
    bool has_unseen_work;
    uint64_t since_ns; /* the last start, pause or resumption, on the run clock's axis */
    uint64_t reset_ns; /* on the events' clock */
    struct coverage traced;
    struct coverage watched; /* by periods */
    uint64_t paused_ns;

    /* The first four hold bare keys: ids in the order of their first mention. */
    struct keyed_table processes;
    struct keyed_table warnings;
    struct keyed_table dropped;
    struct keyed_table late_processes;
    struct keyed_table thread_names;
    struct keyed_table limits;
    GHashTable *peaks;
};

struct model *model_new(const struct catalog *catalog, const struct model_options *options)
{
    struct model *model = g_new0(struct model, 1);

    model->catalog = catalog;
    model->options = *options;
    model->measurements = measurements_new(catalog, &model->options, &model->clock);
    model->memory = memory_new();
    model->has_stopped = true;
    model->processes = keyed_table_new(sizeof(struct key), G_MAXUINT, g_free);
    model->warnings = keyed_table_new(sizeof(struct key), G_MAXUINT, g_free);
    model->dropped = keyed_table_new(sizeof(struct key), G_MAXUINT, g_free);
    model->late_processes = keyed_table_new(sizeof(struct key), G_MAXUINT, g_free);
    model->thread_names = keyed_table_new(sizeof(struct thread_name), NAMED_THREADS_MAX, g_free);
    model->limits = keyed_table_new(sizeof(struct sent_limit), G_MAXUINT, g_free);
    model->peaks = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    return model;
}

static void begin_timeline(struct model *model)
{
    timeline_init(model->timeline, &model->clock);
    model->measurements->devices.watch = (struct gap_watch){timeline_add_gap, model->timeline, 0};
}

void model_keep_timeline(struct model *model)
{
    if (model->timeline)
        return;
    model->timeline = g_new(struct timeline, 1);
    begin_timeline(model);
}

void model_free(struct model *model)
{
    if (!model)
        return;
    if (model->timeline)
        timeline_clear(model->timeline);
    g_free(model->timeline);
    measurements_free(model->measurements);
    memory_clear(&model->memory);
    coverage_clear(&model->traced);
    coverage_clear(&model->watched);
    keyed_table_clear(&model->processes);
    keyed_table_clear(&model->warnings);
    keyed_table_clear(&model->dropped);
    keyed_table_clear(&model->late_processes);
    keyed_table_clear(&model->thread_names);
    keyed_table_clear(&model->limits);
    g_hash_table_unref(model->peaks);
    g_free(model);
}

/* Counts the time since the last change as traced or paused. */
static void end_period(struct model *model, uint64_t time_ns)
{
    uint64_t now_ns = MAX(run_clock_place(&model->clock, time_ns), model->since_ns);

    if (!model->has_stopped && model->is_paused)
        model->paused_ns += now_ns - model->since_ns;
    else if (!model->has_stopped)
        coverage_add(&model->traced, model->since_ns, now_ns);
    model->since_ns = now_ns;
}

static void note_tracing(struct model *model)
{
    bool is_tracing = !model->has_stopped && !model->is_paused;

    untraced_times_set(&model->measurements->devices.untraced, is_tracing, model->since_ns);
    if (model->timeline)
        timeline_set_tracing(model->timeline, is_tracing, model->since_ns);
}

static void start(struct model *model, const struct event *event)
{
    devices_end_run(&model->measurements->devices);
    run_clock_start(&model->clock, event);
    model->since_ns = run_clock_place(&model->clock, event->time_ns);
    model->has_stopped = model->is_paused = false;
    model->reset_ns = 0;
    note_tracing(model);
}

static void note_memory_level(struct model *model, enum memory_space space, uint64_t time_ns)
{
    model->memory_seen_ns[space] =
        MAX(model->memory_seen_ns[space], run_clock_place(&model->clock, time_ns));
    if (model->memory.use[space].is_measured)
        history_set_level(&model->measurements->history, space, model->memory.use[space].live_bytes,
                          run_clock_place(&model->clock, time_ns));
}

static void reset(struct model *model, const struct event *event)
{
    struct measurements *old = model->measurements;

    model->measurements = measurements_new(model->catalog, &model->options, &model->clock);
    rows_inherit_live_heap(&model->measurements->rows, &old->rows);
    model->measurements->only_slow = old->only_slow;
    measurements_free(old);
    keyed_table_clear(&model->late_processes);
    model->late_processes = keyed_table_new(sizeof(struct key), G_MAXUINT, g_free);
    if (model->timeline) {
        timeline_clear(model->timeline);
        begin_timeline(model);
    }
    run_clock_restart(&model->clock, event->time_ns);
    coverage_clear(&model->traced);
    coverage_clear(&model->watched);
    model->since_ns = model->paused_ns = 0;
    model->reset_ns = event->time_ns;
    note_tracing(model);
    memory_reset(&model->memory);
    for (int space = 0; space < MEMORY_SPACE_COUNT; space++) {
        model->memory_seen_ns[space] = 0;
        note_memory_level(model, space, event->time_ns);
    }
}

static bool began_before_reset(const struct model *model, const struct event *event)
{
    if (event->type == EVENT_DEVICE && event->device.enqueued_ns)
        return event->device.enqueued_ns < model->reset_ns;
    return event->time_ns < model->reset_ns;
}

static void name_thread(struct model *model, const struct event *event)
{
    struct thread_name *name =
        keyed_table_get(&model->thread_names, &(struct key){{event->process, event->tid}});
    if (name)
        name->label = event->label;
}

static void add_limit(struct model *model, const struct event *event)
{
    struct sent_limit *limit =
        keyed_table_get(&model->limits, &(struct key){{event->limit.warning}});

    limit->name = event->label;
    limit->times += event->limit.times;
}

static bool add_period(struct model *model, struct event period)
{
    if (!period_clip(&period, model->reset_ns, UINT64_MAX))
        return false;
    coverage_add(&model->watched, run_clock_place(&model->clock, period.time_ns),
                 run_clock_place(&model->clock, period_end_ns(&period)));
    return measurements_add(model->measurements, &period);
}

bool model_add(struct model *model, const struct event *event)
{
    if (event_has_trait(event, TRAIT_HAS_START) && began_before_reset(model, event))
        return false;
    switch (event->type) {
    case EVENT_START:
        start(model, event);
        break;
    case EVENT_STOP:
        end_period(model, event->time_ns);
        model->has_stopped = true;
        note_tracing(model);
        break;
    case EVENT_PAUSE:
    case EVENT_RESUME:
        end_period(model, event->time_ns);
        model->is_paused = event->type == EVENT_PAUSE;
        note_tracing(model);
        break;
    case EVENT_RESET:
        reset(model, event);
        break;
    case EVENT_PROCESS:
        if (event->process)
            keyed_table_get(&model->processes, &(struct key){{event->process}});
        break;
    case EVENT_PROCESS_EXIT:
        memory_note_exit(&model->memory, event->process);
        break;
    case EVENT_THREAD:
        name_thread(model, event);
        break;
    case EVENT_PERIOD:
        return add_period(model, *event);
    case EVENT_MEMORY:
        memory_add(&model->memory, event);
        note_memory_level(model, event->memory.space, event->time_ns);
        break;
    case EVENT_PEAK:
        g_hash_table_insert(model->peaks, (void *)catalog_label(model->catalog, event->label),
                            g_memdup2(&event->peak, sizeof(event->peak)));
        break;
    case EVENT_DROPPED:
        keyed_table_get(&model->dropped, &(struct key){{event->operation}});
        break;
    case EVENT_LATE_PROBES:
        keyed_table_get(&model->late_processes, &(struct key){{event->process}});
        break;
    case EVENT_LIMIT:
        add_limit(model, event);
        break;
    case EVENT_WARNING:
    case EVENT_UNSEEN:
        model->has_unseen_work |= event->type == EVENT_UNSEEN;
        keyed_table_get(&model->warnings, &(struct key){{event->label}});
        break;
    default:
        break;
    }
    return measurements_add(model->measurements, event);
}

uint32_t model_latest_row(const struct model *model)
{
    return model->measurements->latest_row;
}

static void accept(void *model, const struct event *event)
{
    model_add(model, event);
}

/* The timeline also shows the calls that --warmup and --iterations leave out of the figures. */
static void accept_with_timeline(void *self, const struct event *event)
{
    struct model *model = self;
    bool is_kept = model_add(model, event);
    struct measurements *measurements = model->measurements;
    struct counted_as counted = {weights_take_latest(&measurements->weights),
                                 measurements->waits.latest_wait,
                                 measurements->waits.latest_preemption, 0};
    struct event period;

    if (!is_kept && (event->type == EVENT_PERIOD ||
                     (event_has_trait(event, TRAIT_HAS_START) && began_before_reset(model, event))))
        return;
    if (event->type == EVENT_PERIOD) {
        period = *event;
        period_clip(&period, model->reset_ns, UINT64_MAX);
        event = &period;
    }
    if (event->type == EVENT_DEVICE)
        counted.device = devices_index_of(&measurements->devices, event->device.queue);
    if (event->type == EVENT_SUMS && event->sums.source)
        counted.device = devices_index_of(&measurements->devices, event->sums.total.queue);
    timeline_add(model->timeline, event, &counted);
}

struct sink model_sink(struct model *model)
{
    return (struct sink){model->timeline ? accept_with_timeline : accept, model};
}

struct progress model_progress(const struct model *model)
{
    return measurements_progress(model->measurements);
}

static uint32_t id_at(const struct keyed_table *ids, guint index)
{
    return ((const struct key *)ids->entries->pdata[index])->parts[0];
}

static void report_times(const struct model *model, uint64_t now_ns, struct report *report)
{
    uint64_t end_ns = MAX(run_clock_place(&model->clock, now_ns), model->since_ns);
    uint64_t open_ns = model->has_stopped ? 0 : end_ns - model->since_ns;

    report->wall_clock_ns = model->clock.wall_clock_ns;
    report->duration_ns = model->traced.covered_ns + (model->is_paused ? 0 : open_ns);
    report->watched_ns = MIN(model->watched.covered_ns, report->duration_ns);
    report->paused_ns = model->paused_ns + (model->is_paused ? open_ns : 0);
}

/* The traced time in it, which leaves out pauses and the time between merged runs. */
static uint64_t traced_within(const struct model *model, struct probed_span span)
{
    bool is_open = !model->has_stopped && !model->is_paused;
    uint64_t open_ns = span.to_ns - MIN(span.to_ns, MAX(span.from_ns, model->since_ns));

    return coverage_within(&model->traced, span.from_ns, span.to_ns) + (is_open ? open_ns : 0);
}

static void report_dropped(const struct model *model, struct report *report)
{
    for (guint i = 0; i < model->dropped.entries->len; i++) {
        uint32_t id = id_at(&model->dropped, i);

        partial_add(report, catalog_operation(model->catalog, id),
                    traced_within(model, measurements_probed(model->measurements, id)));
    }
    for (int space = 0; space < MEMORY_SPACE_COUNT; space++)
        partial_cover_memory(
            report, &report->memory[space],
            traced_within(model, (struct probed_span){0, model->memory_seen_ns[space]}));
}

/* Those about limits come later, with their counts. */
static void report_warnings(const struct model *model, struct report *report)
{
    for (guint i = 0; i < model->warnings.entries->len; i++)
        if (!keyed_table_find(&model->limits, model->warnings.entries->pdata[i]))
            report_warn(report, "%s", catalog_label(model->catalog, id_at(&model->warnings, i)));
}

/* After measurements_report, which adds limits of its own. */
static void report_limits(const struct model *model, struct report *report)
{
    const GArray *unsent = catalog_limits(model->catalog);

    for (guint i = 0; i < model->limits.entries->len; i++) {
        const struct sent_limit *sent = model->limits.entries->pdata[i];

        report_limit_named(report, catalog_label(model->catalog, sent->name),
                           catalog_label(model->catalog, sent->key.parts[0]), sent->times);
    }
    for (guint i = 0; i < unsent->len; i++) {
        struct limit_count count = g_array_index(unsent, struct limit_count, i);

        report_limit(report, count.limit, count.times);
    }
    if (model->options.splits & SPLIT_THREAD || report->threads->len)
        report_limit(report, &named_threads_limit, model->thread_names.refusals);
    for (guint i = 0; i < report->limits->len; i++) {
        const struct passed_limit *limit = &g_array_index(report->limits, struct passed_limit, i);
        g_autofree char *times = text_count(limit->times);

        report_warn(report, "%s; this happened %s %s", limit->warning, times,
                    limit->times == 1 ? "time" : "times");
    }
}

static const char *thread_name(const struct model *model, uint32_t process, uint32_t tid)
{
    const struct thread_name *thread =
        tid ? keyed_table_find(&model->thread_names, &(struct key){{process, tid}}) : NULL;

    return thread && thread->label ? catalog_label(model->catalog, thread->label) : NULL;
}

const struct timeline *model_end_timeline(struct model *model)
{
    if (!model->timeline)
        return NULL;
    devices_end_run(&model->measurements->devices);
    timeline_end(model->timeline, model->measurements->weights.stacks.entries->len);
    for (guint i = 0; i < model->timeline->tracks.entries->len; i++) {
        struct timeline_track *track = model->timeline->tracks.entries->pdata[i];

        if (track->kind == TRACK_THREAD)
            track->thread_name = thread_name(model, track->process, track->id);
    }
    return model->timeline;
}

static void annotate_threads(const struct model *model, struct report *report)
{
    report->main_thread.name =
        thread_name(model, report->main_thread.process, report->main_thread.tid);
    for (guint i = 0; i < report->threads->len; i++) {
        struct thread_use *use = &g_array_index(report->threads, struct thread_use, i);

        use->name = thread_name(model, use->process, use->tid);
    }
    for (guint i = 0; i < report->waits->len; i++) {
        struct wait *wait = &g_array_index(report->waits, struct wait, i);

        wait->thread = thread_name(model, wait->process, wait->tid);
    }
}

/* A new process's first calls of a GPU API only start the runtime: no context outlives a fork. */
static bool had_late_probes(const struct model *model, const struct row *row)
{
    if (row->operation->backend != BACKEND_CPU)
        return false;
    if (!row->process_id)
        return model->late_processes.entries->len;
    return keyed_table_find(&model->late_processes, &(struct key){{row->process_id}});
}

static void annotate_rows(const struct model *model, struct report *report)
{
    for (guint i = 0; i < report->rows->len; i++) {
        struct row *row = report->rows->pdata[i];

        row->had_late_probes = had_late_probes(model, row);
        row->thread = thread_name(model, row->process_id, row->tid);
    }
}

static void annotate_stacks(const struct model *model, struct report *report)
{
    for (guint i = 0; i < report->stacks->len; i++) {
        struct weighted_stack *stack = &g_array_index(report->stacks, struct weighted_stack, i);

        stack->is_partial = keyed_table_find(&model->dropped, &(struct key){{stack->operation}});
        stack->thread = thread_name(model, stack->process, stack->tid);
    }
}

struct report *model_report(const struct model *model, uint64_t now_ns, enum report_scope scope)
{
    struct report *report = report_new(model->catalog, &model->options);

    report_times(model, now_ns, report);
    for (guint i = 0; i < model->processes.entries->len; i++)
        g_array_append_vals(report->processes, &(uint32_t){id_at(&model->processes, i)}, 1);
    for (int space = 0; space < MEMORY_SPACE_COUNT; space++)
        report->memory[space] = model->memory.use[space];
    report_dropped(model, report);
    report->has_unseen_work = model->has_unseen_work;
    report_warnings(model, report);
    measurements_report(model->measurements, model->peaks, scope, report);
    annotate_stacks(model, report);
    report_show_stacks(report);
    report_limits(model, report);
    annotate_rows(model, report);
    partial_report(report);
    annotate_threads(model, report);
    hot_functions_report(report);
    summary_report(report);
    if (scope == REPORT_WHOLE) {
        origins_report(report);
        idle_steps_report(report);
        findings_report(report);
        answer_report(report);
    }
    return report;
}
