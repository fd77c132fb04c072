/* The timeline, in the Chrome trace format, written while the events come. */
#include "output/format.h"

#include "base/clock.h"
#include "event/contribution.h"
#include "model/frames.h"
#include "model/memory.h"
#include "model/rows.h"
#include "output/trace/waits.h"

#define THREADS_MAX 4096U
#define LAUNCHES_MAX 65536U
/* The heap curve gets a point when this much time has passed or it has moved by this share. */
#define CURVE_STEP_NS NS_PER_MS
#define CURVE_STEP_SHARE 0.01

static const struct limit launches_limit = {"timeline-arrows", LAUNCHES_MAX,
                                            "launches on the timeline waited for their commands",
                                            "those commands have no arrow"};

struct queue_tracks {
    struct key key; /* process, queue */
    uint32_t first_tid;
    struct lanes lanes;
};

struct curve {
    struct key key; /* process, memory space */
    struct memory_use use;
    uint64_t changed_ns;
    uint64_t drawn_bytes;
    uint64_t drawn_ns;
};

static void name_process(struct trace *trace, const struct event *event)
{
    const struct process *process = catalog_process(trace->catalog, event->process);
    g_autofree char *name =
        trace_pid_of(trace, event->process) == process->pid
            ? g_strdup(process->name)
            : g_strdup_printf("%s (%u on %s)", process->name, process->pid, process->host);

    trace_name_track(trace, "process_name", (struct trace_place){.process = event->process}, name);
}

static void draw_point(struct trace *trace, const char *name, const char *unit,
                       struct trace_place place, double value)
{
    place.tid = 0;
    trace_begin(trace, "C", name, place);
    json_object(trace->json, "args");
    json_number(trace->json, unit, value);
    trace_end_with_args(trace);
}

/* A kernel's first variant was drawn before it had namesakes, and so keeps the plain name. */
static void begin_operation(struct trace *trace, const char *phase, const struct event *event,
                            struct trace_place place)
{
    const struct operation *operation = catalog_operation(trace->catalog, event->operation);
    g_autofree char *title = is_later_variant(operation)
                                 ? g_strdup_printf("%s [%s]", operation->name, operation->object)
                                 : NULL;

    trace_begin(trace, phase, title ?: operation->name, place);
}

/* Leaves the event open for its arguments. One that fits no track becomes an asynchronous slice. */
static void begin_slice(struct trace *trace, const struct event *event, const char *category,
                        struct trace_place place, bool fits)
{
    uint64_t duration_ns =
        event->type == EVENT_CALL ? event->call.duration_ns : event->device.duration_ns;

    begin_operation(trace, fits ? "X" : "b", event, place);
    json_text(trace->json, "cat", category);
    if (fits)
        json_thousandths(trace->json, "dur", duration_ns);
    else
        json_count(trace->json, "id", ++trace->last_id);
    json_object(trace->json, "args");
}

static void end_slice(struct trace *trace, const struct event *event, const char *category,
                      struct trace_place last, bool fits)
{
    trace_end_with_args(trace);
    if (fits)
        return;
    begin_operation(trace, "e", event, last);
    json_text(trace->json, "cat", category);
    json_count(trace->json, "id", trace->last_id);
    trace_end(trace);
}

static void write_work(struct trace *trace, uint32_t flags, const struct work *work, uint32_t shape)
{
    if (flags & CALL_HAS_BYTES)
        json_count(trace->json, "bytes", work->bytes);
    if (knows_reads(flags))
        json_count(trace->json, "read_bytes", work->read_bytes);
    if (knows_writes(flags))
        json_count(trace->json, "write_bytes", work->write_bytes);
    if (flags & CALL_HAS_FLOPS)
        json_number(trace->json, "flops", work->flops);
    if (shape)
        json_text(trace->json, "shape", catalog_label(trace->catalog, shape));
}

static void draw_untimed_call(struct trace *trace, const struct event *event)
{
    begin_operation(trace, "i", event, trace_place_of(trace, event));
    json_text(trace->json, "cat", call_is_unfinished(event->call.flags) ? "unfinished" : "untimed");
    json_text(trace->json, "s", "t");
    trace_end(trace);
}

/* A thread runs when its call begins, unless the call began on another, as a goroutine's may. */
static bool crosses_wait(const struct trace *trace, const struct trace_thread *thread,
                         const struct event *event)
{
    uint64_t start_ns = trace_place_of(trace, event).at_ns;

    if (start_ns < thread->waits.forgotten_until_ns && !call_has_split(event->call.flags) &&
        catalog_operation(trace->catalog, event->operation)->backend == BACKEND_CPU)
        return true;
    return recent_waits_cover(&thread->waits, start_ns) ||
           recent_waits_cover(&thread->waits, start_ns + event->call.duration_ns);
}

/* A shim's calls are read after the markers around them, and belong with their waits all the same.
 */
static bool admit_call(const struct trace *trace, struct trace_thread *thread,
                       const struct event *event)
{
    uint64_t start_ns = trace_place_of(trace, event).at_ns;
    uint64_t end_ns = start_ns + event->call.duration_ns;

    return nesting_admit(&thread->nesting, start_ns, end_ns) ||
           (catalog_operation(trace->catalog, event->operation)->backend != BACKEND_CPU &&
            nesting_has_room_behind(&thread->nesting, start_ns, end_ns));
}

static void write_split(struct trace *trace, const struct event *event)
{
    struct total_event sums = call_sums(event);
    struct time_split split = call_split(&sums);

    json_count(trace->json, "cpu_ns", split.cpu_ns);
    json_count(trace->json, "runnable_ns", split.runnable_ns);
    json_count(trace->json, "blocked_ns", split.blocked_ns);
}

static void draw_call(struct trace *trace, const struct event *event)
{
    const struct call_event *call = &event->call;
    const char *kind =
        operation_kind_name(catalog_operation(trace->catalog, event->operation)->kind);
    struct trace_place place = trace_place_of(trace, event);
    struct trace_place last = {place.process, place.tid, place.at_ns + call->duration_ns};

    if (call->duration_ns < trace->min_duration_ns)
        return;
    struct trace_thread *thread = trace_thread_at(trace, place, NULL);
    if (!call_is_timed(call->flags)) {
        draw_untimed_call(trace, event);
        return;
    }
    bool fits = !crosses_wait(trace, thread, event) && admit_call(trace, thread, event);
    begin_slice(trace, event, kind, place, fits);
    write_work(trace, call_work_flags(call->flags), &call->work, call->shape);
    if (call->tags)
        json_text(trace->json, "tags", catalog_label(trace->catalog, call->tags));
    if (call_has_failed(call->flags))
        json_integer(trace->json, "error", call->error);
    if (call_has_split(call->flags))
        write_split(trace, event);
    end_slice(trace, event, kind, last, fits);

    if (!call->command || !fits)
        return;
    if (g_hash_table_size(trace->launches) >= LAUNCHES_MAX) {
        g_hash_table_remove_all(trace->launches);
        trace->forgotten_ns = event->time_ns;
    }
    g_hash_table_add(trace->launches, GSIZE_TO_POINTER(call->command));
}

static void draw_arrow(struct trace *trace, const struct event *event, struct trace_place to)
{
    struct trace_place from = {event->process, event->tid,
                               run_clock_place(&trace->clock, event->device.enqueued_ns)};

    trace_begin(trace, "s", "launch", from);
    json_text(trace->json, "cat", "launch");
    json_count(trace->json, "id", ++trace->last_id);
    trace_end(trace);
    trace_begin(trace, "f", "launch", to);
    json_text(trace->json, "cat", "launch");
    json_count(trace->json, "id", trace->last_id);
    json_text(trace->json, "bp", "e");
    trace_end(trace);
}

static char *lane_name(const struct trace *trace, uint32_t queue_id, unsigned lane)
{
    const struct queue *queue = queue_id ? catalog_queue(trace->catalog, queue_id) : NULL;
    GString *name = g_string_new(queue ? queue->name : "unknown queue");

    if (lane)
        g_string_append_printf(name, ", lane %u", lane + 1);
    return g_string_free(name, FALSE);
}

static void name_lane(struct trace *trace, uint32_t queue, struct trace_place place,
                      const char *lane)
{
    g_autofree char *device =
        device_is_named(trace->catalog, queue) ? device_title(trace->catalog, queue) : NULL;
    g_autofree char *name = g_strconcat(lane, device ? " on " : "", device, NULL);

    trace_name_track(trace, "thread_name", place, name);
}

static void draw_execution(struct trace *trace, const struct event *event)
{
    const struct device_event *device = &event->device;
    bool has_launch = g_hash_table_remove(trace->launches, GSIZE_TO_POINTER(device->command));
    struct trace_place place = trace_place_of(trace, event);

    if (device->duration_ns < trace->min_duration_ns)
        return;
    struct queue_tracks *queue =
        keyed_table_get_always(&trace->queues, &(struct key){{event->process, device->queue}});
    if (!queue->first_tid)
        queue->first_tid = FIRST_MADE_UP_ID + trace->queues.entries->len * (LANES_MAX + 1);
    unsigned known_lanes = queue->lanes.count;
    unsigned lane = lanes_admit(&queue->lanes, place.at_ns, place.at_ns + device->duration_ns);
    g_autofree char *name = lane_name(trace, device->queue, lane);
    bool fits = lane < LANES_MAX;
    double gbps = ratio((double)device->work.bytes, (double)device->duration_ns);
    bool has_rate = (device->flags & CALL_HAS_BYTES) && device->duration_ns;

    place.tid = queue->first_tid + lane;
    struct trace_place last = {place.process, place.tid, place.at_ns + device->duration_ns};
    if (queue->lanes.count > known_lanes)
        name_lane(trace, device->queue, place, name);
    begin_slice(trace, event, "device", place, fits);
    json_text(trace->json, "source", time_source_name(device->source));
    write_work(trace, device->flags, &device->work, device->shape);
    if (has_rate)
        json_number(trace->json, "gbps", gbps);
    end_slice(trace, event, "device", last, fits);

    if (fits && has_launch && device->enqueued_ns)
        draw_arrow(trace, event, place);
    /* The limit is counted only now, since most forgotten launches never get a device time. */
    else if (fits && device->enqueued_ns && device->enqueued_ns < trace->forgotten_ns)
        limit_passed(trace->catalog, &launches_limit, 1);
    if (fits && has_rate) {
        g_autofree char *counter = g_strdup_printf("bandwidth of %s", name);

        draw_point(trace, counter, "GB/s", place, gbps);
        draw_point(trace, counter, "GB/s", last, 0);
    }
}

/* An instant lies in the calls around it, and claims no time that was not measured. */
static void draw_sample(struct trace *trace, const struct event *event)
{
    if (event->sample.summed || event->sample.period_ns < trace->min_duration_ns)
        return;
    struct trace_place place = trace_place_of(trace, event);
    g_autofree char *stack = stack_in_a_line(trace->catalog, event->stack, TRACE_FRAMES);
    g_autoptr(GArray) frames = telling_frames(trace->catalog, event->stack, 0);
    g_autofree char *name = g_strdup_printf(
        "[sample: %s]",
        frames->len ? g_array_index(frames, struct frame, frames->len - 1).name : "no stack");

    trace_thread_at(trace, place, NULL);
    trace_begin(trace, "i", name, place);
    json_text(trace->json, "cat", "sample");
    json_text(trace->json, "s", "t");
    json_object(trace->json, "args");
    json_count(trace->json, "period_ns", event->sample.period_ns);
    if (stack)
        json_text(trace->json, "stack", stack);
    trace_end_with_args(trace);
}

static void draw_curve(struct trace *trace, struct curve *curve)
{
    struct trace_place place = {curve->key.parts[0], 0, curve->changed_ns};

    draw_point(trace, curve->key.parts[1] == MEMORY_HEAP ? "heap" : "device memory", "bytes", place,
               (double)curve->use.live_bytes);
    curve->drawn_bytes = curve->use.live_bytes;
    curve->drawn_ns = curve->changed_ns;
}

static void follow_memory(struct trace *trace, const struct event *event)
{
    struct curve *curve = keyed_table_get_always(
        &trace->curves, &(struct key){{event->process, event->memory.space}});
    uint64_t now_ns = MAX(trace_place_of(trace, event).at_ns, curve->changed_ns);

    /* A level that lasted is drawn, however little it differed from the one before. */
    if (curve->drawn_bytes != curve->use.live_bytes && now_ns - curve->changed_ns >= CURVE_STEP_NS)
        draw_curve(trace, curve);
    memory_use_add(&curve->use, &event->memory);
    curve->changed_ns = now_ns;
    uint64_t move = MAX(curve->use.live_bytes, curve->drawn_bytes) -
                    MIN(curve->use.live_bytes, curve->drawn_bytes);
    if (event->memory.space == MEMORY_DEVICE || now_ns - curve->drawn_ns >= CURVE_STEP_NS ||
        (double)move > CURVE_STEP_SHARE * (double)curve->use.peak_bytes)
        draw_curve(trace, curve);
}

static void draw_notice(struct trace *trace, const struct event *event, const char *text)
{
    trace_begin(trace, "i", text,
                (struct trace_place){.at_ns = trace_place_of(trace, event).at_ns});
    json_text(trace->json, "cat", "kprof-bpf");
    json_text(trace->json, "s", "g");
    json_object(trace->json, "args");
    if (event->operation)
        json_text(trace->json, "operation",
                  catalog_operation(trace->catalog, event->operation)->name);
    if (event->type == EVENT_LOSS)
        json_count(trace->json, "events", event->loss.events + event->loss.uncounted);
    if (event->type == EVENT_DEVICE_TOTAL)
        json_count(trace->json, "events", event->device_total.count);
    trace_end_with_args(trace);
}

static void start_run(struct trace *trace, const struct event *event)
{
    trace_end_waits(trace);
    run_clock_start(&trace->clock, event);
}

static void accept(void *self, const struct event *event)
{
    static const char *const notices[] = {
        [EVENT_PAUSE] = "paused",
        [EVENT_RESUME] = "resumed",
        [EVENT_RESET] = "statistics reset",
        [EVENT_DROPPED] = "probes dropped",
        [EVENT_DEVICE_TOTAL] = "device times lost",
    };
    struct trace *trace = self;

    trace->latest_ns = event->time_ns;
    if (event->type == EVENT_CALL)
        draw_call(trace, event);
    else if (event->type == EVENT_DEVICE)
        draw_execution(trace, event);
    else if (event->type == EVENT_PERIOD && !(event->period.flags & PERIOD_SUMMED))
        trace_add_period(trace, event);
    else if (event->type == EVENT_SAMPLE && !event->sample.summed)
        draw_sample(trace, event);
    else if (event->type == EVENT_MEMORY)
        follow_memory(trace, event);
    else if (event->type == EVENT_START)
        start_run(trace, event);
    else if (event->type == EVENT_PROCESS && event->process)
        name_process(trace, event);
    else if (event->type == EVENT_THREAD && event->label)
        trace_thread_at(trace, trace_place_of(trace, event),
                        catalog_label(trace->catalog, event->label));
    else if (event->type == EVENT_LOSS && (event->loss.events || event->loss.uncounted))
        draw_notice(trace, event, "events lost");
    else if (event->type == EVENT_UNSEEN)
        draw_notice(trace, event, catalog_label(trace->catalog, event->label));
    else if (event->type < G_N_ELEMENTS(notices) && notices[event->type])
        draw_notice(trace, event, notices[event->type]);
}

static void tick(void *self)
{
    const struct trace *trace = self;

    if (trace->clock.has_started)
        fflush(trace->out);
}

static void write_end(struct trace *trace, const struct report *report)
{
    g_autofree char *timestamp = report_timestamp(report);
    g_autofree char *losses = report_losses(report);
    g_autofree char *probes = report_probe_note(report);

    trace_end_waits(trace);
    for (guint i = 0; i < trace->curves.entries->len; i++)
        draw_curve(trace, trace->curves.entries->pdata[i]);
    /* The slices were written before this was known. */
    if (probes)
        draw_notice(trace, &(struct event){.time_ns = trace->latest_ns}, probes);
    json_array_end(trace->json);
    json_text(trace->json, "displayTimeUnit", "ns");
    json_object(trace->json, "otherData");
    json_text(trace->json, "timestamp", timestamp);
    json_count(trace->json, "min_duration_ns", trace->min_duration_ns);
    json_text(trace->json, "lost", losses);
    json_text(trace->json, "mostly_probe_cost", probes);
    trace_end_with_args(trace);
}

static bool finish(void *self, const struct report *report, G_GNUC_UNUSED GError **error)
{
    struct trace *trace = self;

    if (report)
        write_end(trace, report);
    json_free(trace->json);
    keyed_table_clear(&trace->threads);
    keyed_table_clear(&trace->queues);
    keyed_table_clear(&trace->curves);
    g_hash_table_unref(trace->watched);
    g_hash_table_unref(trace->launches);
    g_free(trace);
    return true;
}

struct stream start_trace(FILE *out, struct catalog *catalog, const struct write_options *options)
{
    struct trace *trace = g_new(struct trace, 1);

    *trace = (struct trace){
        .out = out,
        .json = json_new(out, JSON_COMPACT),
        .catalog = catalog,
        .min_duration_ns = options->min_duration_ns,
        .threads = keyed_table_new(sizeof(struct trace_thread), THREADS_MAX, g_free),
        .queues = keyed_table_new(sizeof(struct queue_tracks), G_MAXUINT, g_free),
        .curves = keyed_table_new(sizeof(struct curve), G_MAXUINT, g_free),
        .watched = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .launches = g_hash_table_new(NULL, NULL),
    };
    json_object(trace->json, NULL);
    json_array(trace->json, "traceEvents");
    return (struct stream){{accept, trace}, tick, finish};
}
