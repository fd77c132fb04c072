#include "model/timeline/timeline.h"

#include "event/contribution.h"

/* A call is unusual if it takes so many times the mean of at least so many before it. */
#define UNUSUAL_TIMES 8U
#define USUAL_CALLS 16U

#define SUMMED_MAX 65536U

struct summed_slice {
    struct slice slice;
    uint64_t count;
};

struct call_lengths {
    uint64_t count;
    uint64_t total_ns;
};

void timeline_init(struct timeline *timeline, const struct run_clock *clock)
{
    *timeline = (struct timeline){
        .clock = clock,
        .tracks = keyed_table_new(sizeof(struct timeline_track), G_MAXUINT, g_free),
        .slices = slices_new(),
        .notices = cells_new(NOTICES_MAX),
        .lengths = g_array_new(FALSE, TRUE, sizeof(struct call_lengths)),
        .summed = g_array_new(FALSE, FALSE, sizeof(struct summed_slice)),
        .is_tracing = true,
    };
}

void timeline_clear(struct timeline *timeline)
{
    keyed_table_clear(&timeline->tracks);
    slices_clear(&timeline->slices);
    cells_clear(&timeline->notices);
    g_array_unref(timeline->lengths);
    g_array_unref(timeline->summed);
}

/* The model's two tables of stacks both grow, so their numbers take turns. */
static uint32_t weight_stack(uint32_t number)
{
    return 2 * number;
}

static uint32_t wait_stack(uint32_t number)
{
    return number ? 2 * number + 1 : 0;
}

uint32_t timeline_stack_index(const struct timeline *timeline, uint32_t stack)
{
    return stack / 2 - 1 + (stack % 2 ? timeline->weights_count : 0);
}

static struct timeline_track *find_track(struct timeline *timeline, enum track_kind kind,
                                         uint32_t process, uint32_t id)
{
    struct key key = {{kind, process, id}};
    struct timeline_track *track = keyed_table_find(&timeline->tracks, &key);

    if (track)
        return track;
    bool is_shared = timeline->track_counts[kind] == TRACKS_MAX;

    if (is_shared)
        key = (struct key){{kind, 0, 0, true}};
    else
        timeline->track_counts[kind]++;
    track = keyed_table_get_always(&timeline->tracks, &key);
    if (!track->number)
        *track = (struct timeline_track){.key = key,
                                         .number = (uint16_t)timeline->tracks.entries->len,
                                         .kind = kind,
                                         .is_shared = is_shared,
                                         .process = is_shared ? 0 : process,
                                         .id = is_shared ? 0 : id};
    return track;
}

static struct timeline_track *track_of(struct timeline *timeline, enum track_kind kind,
                                       uint32_t process, uint32_t id)
{
    struct timeline_track **latest = &timeline->latest[kind];

    if (!*latest || (*latest)->id != id || (*latest)->process != process || (*latest)->is_shared)
        *latest = find_track(timeline, kind, process, id);
    return *latest;
}

static struct timeline_track *thread_of(struct timeline *timeline, const struct event *event)
{
    return track_of(timeline, TRACK_THREAD, event->process, event->tid);
}

static void add_slice(struct timeline *timeline, const struct timeline_track *track,
                      struct slice *slice)
{
    slice->track = track->number;
    /* A recording may say anything, and the end must not wrap. */
    slice->start_ns = MIN(slice->start_ns, INT64_MAX);
    slice->duration_ns = MIN(slice->duration_ns, INT64_MAX - slice->start_ns);
    if (track->is_shared)
        slices_add_to_sums(&timeline->slices, slice, slice->count);
    else
        slices_add(&timeline->slices, slice);
}

/* Sums of --only-slow have no places in their interval, and are spread over it. */
static void spread_sums(struct timeline *timeline, uint64_t end_ns)
{
    uint64_t start_ns = MIN(timeline->interval_ns, INT64_MAX);
    uint64_t duration_ns = CLAMP(end_ns, start_ns, INT64_MAX) - start_ns;

    for (guint i = 0; i < timeline->summed->len; i++) {
        struct summed_slice *summed = &g_array_index(timeline->summed, struct summed_slice, i);

        cells_widen(&timeline->slices.overview, duration_ns);
        cells_widen(&timeline->slices.by_stack, duration_ns);
        summed->slice.start_ns = start_ns;
        summed->slice.duration_ns = duration_ns;
        slices_add_to_sums(&timeline->slices, &summed->slice, summed->count);
    }
    g_array_set_size(timeline->summed, 0);
}

static void add_summed(struct timeline *timeline, const struct timeline_track *track,
                       struct slice slice, uint64_t count)
{
    slice.track = track->number;
    if (slice.own_ns || count)
        g_array_append_vals(timeline->summed, &(struct summed_slice){slice, count}, 1);
    if (timeline->summed->len == SUMMED_MAX)
        spread_sums(timeline, timeline->interval_ns);
}

static void add_sums(struct timeline *timeline, const struct event *event,
                     const struct counted_as *counted)
{
    struct total_event sums = call_sums(event);
    struct slice slice = {.own_ns = sums.self_ns,
                          .name = event->operation,
                          .stack = weight_stack(counted->weight),
                          .kind = SLICE_CALL};
    struct timeline_track *track = event->sums.source
                                       ? track_of(timeline, TRACK_QUEUE, event->process, sums.queue)
                                       : thread_of(timeline, event);

    if (event->sums.source) {
        slice.own_ns = sums.total_ns;
        slice.kind = SLICE_EXECUTION;
        track->device = counted->device;
    }
    add_summed(timeline, track, slice, call_is_resumed(sums.flags) ? 0 : sums.count);
}

static void place(const struct timeline *timeline, struct slice *slice, uint64_t time_ns,
                  uint64_t duration_ns)
{
    uint64_t end_ns = run_clock_place(timeline->clock, time_ns + duration_ns);

    slice->start_ns = run_clock_place(timeline->clock, time_ns);
    slice->began_earlier = !slice->start_ns && end_ns < duration_ns;
    slice->duration_ns = slice->began_earlier ? end_ns : duration_ns;
}

static void note_if_slow(struct timeline *timeline, const struct slice *slice)
{
    const uint64_t *lowest = timeline->slices.lowest_scores;
    guint index = 2 * slice->name + (slice->kind == SLICE_EXECUTION);

    if (index >= timeline->lengths->len)
        g_array_set_size(timeline->lengths, index + 1);
    struct call_lengths *before = &g_array_index(timeline->lengths, struct call_lengths, index);

    if (slice->duration_ns > lowest[NOTABLE_SLOWEST])
        slices_note(&timeline->slices, NOTABLE_SLOWEST, slice);
    else if (slice->duration_ns > lowest[NOTABLE_UNUSUAL] && before->count >= USUAL_CALLS &&
             slice->duration_ns / UNUSUAL_TIMES > before->total_ns / before->count)
        slices_note(&timeline->slices, NOTABLE_UNUSUAL, slice);
    before->count++;
    before->total_ns += slice->duration_ns;
}

static void add_call(struct timeline *timeline, const struct event *event, uint32_t weight)
{
    const struct call_event *call = &event->call;
    struct total_event sums = call_sums(event);
    struct time_split split = call_split(&sums);
    struct slice slice = {
        .own_ns = sums.self_ns,
        .bytes = work_bytes(call_work_flags(call->flags), &call->work),
        .runnable_ns = split.runnable_ns,
        .blocked_ns = split.blocked_ns,
        .name = event->operation,
        .stack = weight_stack(weight),
        .label = call->tags,
        .shape = call->shape,
        .error = call_has_failed(call->flags) ? call->error : 0,
        .flags = call->flags,
        .kind = SLICE_CALL,
        .count = !call_is_resumed(call->flags),
    };

    place(timeline, &slice, event->time_ns, sums.total_ns);
    add_slice(timeline, thread_of(timeline, event), &slice);
    note_if_slow(timeline, &slice);
}

static void add_execution(struct timeline *timeline, const struct event *event,
                          const struct counted_as *counted)
{
    const struct device_event *device = &event->device;
    struct timeline_track *queue = track_of(timeline, TRACK_QUEUE, event->process, device->queue);
    uint64_t enqueued_ns = run_clock_place(timeline->clock, device->enqueued_ns);
    const struct timeline_track *launcher =
        device->enqueued_ns && enqueued_ns ? thread_of(timeline, event) : NULL;
    struct slice slice = {
        .own_ns = device->duration_ns,
        .bytes = work_bytes(device->flags, &device->work),
        .enqueued_ns = enqueued_ns,
        .launcher = launcher ? launcher->number : 0,
        .name = event->operation,
        .stack = weight_stack(counted->weight),
        .shape = device->shape,
        .flags = device->flags,
        .kind = SLICE_EXECUTION,
        .count = 1,
    };

    queue->device = counted->device;
    place(timeline, &slice, event->time_ns, device->duration_ns);
    add_slice(timeline, queue, &slice);
    note_if_slow(timeline, &slice);
}

static void add_sample(struct timeline *timeline, const struct event *event, uint32_t weight)
{
    struct slice slice = {.start_ns = run_clock_place(timeline->clock, event->time_ns),
                          .own_ns = event->sample.period_ns,
                          .stack = weight_stack(weight),
                          .kind = SLICE_SAMPLE,
                          .count = 1};

    if (event->sample.summed)
        add_summed(timeline, thread_of(timeline, event), slice, event->sample.summed);
    else
        add_slice(timeline, thread_of(timeline, event), &slice);
}

static void close_wait(struct timeline *timeline, struct timeline_track *thread)
{
    if (thread->open_wait.own_ns)
        add_slice(timeline, thread, &thread->open_wait);
    thread->open_wait.own_ns = 0;
}

static void add_wait(struct timeline *timeline, struct timeline_track *thread, struct slice wait)
{
    const struct slice *open = &thread->open_wait;

    if (wait.flags & PERIOD_SUMMED) {
        add_summed(timeline, thread, wait, 0);
        return;
    }
    if (open->own_ns && open->stack == wait.stack && !(wait.flags & PERIOD_MERGED) &&
        open->start_ns + open->duration_ns == wait.start_ns) {
        wait.start_ns = open->start_ns;
        wait.own_ns = wait.duration_ns += open->duration_ns;
    } else {
        close_wait(timeline, thread);
    }
    thread->open_wait = wait;
    if (!(wait.flags & PERIOD_STILL_BLOCKED) || wait.flags & PERIOD_MERGED || thread->is_shared)
        close_wait(timeline, thread);
}

static void add_state(struct timeline *timeline, const struct timeline_track *thread,
                      uint32_t flags, struct slice state)
{
    if (flags & PERIOD_SUMMED)
        add_summed(timeline, thread, state, 0);
    else if (state.own_ns)
        add_slice(timeline, thread, &state);
}

static void add_period(struct timeline *timeline, const struct event *event,
                       const struct counted_as *counted)
{
    const struct period_event *period = &event->period;
    struct timeline_track *thread = thread_of(timeline, event);
    uint64_t start_ns = run_clock_place(timeline->clock, event->time_ns);
    uint64_t woken_ns = run_clock_place(timeline->clock, period_woken_ns(event));
    uint64_t delay_ns = period_end_ns(event) - period_woken_ns(event);
    bool is_merged = period->flags & PERIOD_MERGED;
    uint64_t blocked_from_ns = woken_ns - MIN(period->split.blocked_ns, woken_ns - start_ns);
    uint64_t ran_ns = (is_merged ? woken_ns : blocked_from_ns) - start_ns;

    add_state(timeline, thread, period->flags,
              (struct slice){start_ns, ran_ns, period->split.cpu_ns, .kind = SLICE_RUNNING});
    add_state(timeline, thread, period->flags,
              (struct slice){start_ns, ran_ns, period->split.runnable_ns - delay_ns,
                             .stack = wait_stack(counted->preemption), .kind = SLICE_RUNNABLE});
    add_state(timeline, thread, period->flags,
              (struct slice){woken_ns, delay_ns, delay_ns,
                             .stack = wait_stack(counted->wait ?: counted->preemption),
                             .kind = SLICE_RUNNABLE});
    if (is_merged)
        blocked_from_ns = start_ns;
    if (period->split.blocked_ns)
        add_wait(timeline, thread,
                 (struct slice){blocked_from_ns, woken_ns - blocked_from_ns,
                                period->split.blocked_ns, .name = period->reason,
                                .stack = wait_stack(counted->wait),
                                .label = is_merged ? 0 : event->label, .flags = period->flags,
                                .kind = SLICE_BLOCKED, .count = 1});
}

static void add_notice(struct timeline *timeline, const struct event *event, enum slice_kind kind,
                       uint64_t count, uint64_t ns)
{
    if (count)
        cells_add(&timeline->notices, (struct cell_owner){0, kind, event->operation},
                  &(struct slice){run_clock_place(timeline->clock, event->time_ns), .own_ns = ns},
                  count);
}

void timeline_add(struct timeline *timeline, const struct event *event,
                  const struct counted_as *counted)
{
    switch (event->type) {
    case EVENT_CALL:
        add_call(timeline, event, counted->weight);
        break;
    case EVENT_DEVICE:
        add_execution(timeline, event, counted);
        break;
    case EVENT_SAMPLE:
        add_sample(timeline, event, counted->weight);
        break;
    case EVENT_PERIOD:
        add_period(timeline, event, counted);
        break;
    case EVENT_SUMS:
        add_sums(timeline, event, counted);
        break;
    case EVENT_INTERVAL:
        spread_sums(timeline, run_clock_place(timeline->clock, event->time_ns));
        timeline->interval_ns = run_clock_place(timeline->clock, event->time_ns);
        timeline->quick_ns = MAX(timeline->quick_ns, MAX(event->interval.slow_ns, 1));
        break;
    case EVENT_TOTAL:
        add_notice(timeline, event, SLICE_SUMMED_CALLS, event->total.count,
                   call_sums(event).total_ns);
        break;
    case EVENT_DEVICE_TOTAL:
        add_notice(timeline, event, SLICE_SUMMED_EXECUTIONS, event->device_total.count,
                   event->device_total.total_ns);
        break;
    case EVENT_LOSS:
        add_notice(timeline, event, SLICE_LOST, event->loss.uncounted, 0);
        break;
    case EVENT_DROPPED:
        add_notice(timeline, event, SLICE_DROPPED, 1, 0);
        break;
    default:
        break;
    }
}

/* A merged run may begin, and even end, before the one before it has ended. */
void timeline_set_tracing(struct timeline *timeline, bool is_tracing, uint64_t now_ns)
{
    uint64_t since_ns = now_ns - MIN(timeline->end_ns, now_ns);

    spread_sums(timeline, now_ns);
    timeline->interval_ns = now_ns;
    if (!timeline->is_tracing && since_ns)
        slices_add(&timeline->slices,
                   &(struct slice){timeline->end_ns, since_ns, since_ns, .kind = SLICE_UNTRACED});
    timeline->end_ns += since_ns;
    timeline->is_tracing = is_tracing;
}

void timeline_add_gap(void *self, const struct charged_gap *gap)
{
    struct timeline *timeline = self;
    struct timeline_track *device = track_of(timeline, TRACK_DEVICE, 0, gap->device);
    struct slice slice = {gap->from_ns, gap->to_ns - gap->from_ns, .kind = SLICE_IDLE};

    device->device = gap->device;
    device->causes = gap->causes;
    for (guint i = 0; i < gap->count; i++) {
        slice.own_ns = gap->parts[i].ns;
        slice.cause = gap->parts[i].cause;
        slice.name = gap->parts[i].kind;
        slice.flags = gap->parts[i].kind == IDLE_SAMPLED;
        slice.count = !i;
        add_slice(timeline, device, &slice);
    }
    if (gap->is_between_commands && slice.duration_ns > timeline->slices.lowest_scores[NOTABLE_GAP])
        slices_note(&timeline->slices, NOTABLE_GAP, &slice);
}

void timeline_end(struct timeline *timeline, uint32_t weights_count)
{
    for (guint i = 0; i < timeline->tracks.entries->len; i++)
        close_wait(timeline, timeline->tracks.entries->pdata[i]);
    spread_sums(timeline, timeline->end_ns);
    slices_end(&timeline->slices, timeline->end_ns);
    timeline->weights_count = weights_count;
}
