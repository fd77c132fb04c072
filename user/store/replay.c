#include "store/replay.h"

#include "base/text.h"
#include "event/period.h"
#include "store/joining.h"
#include "store/open.h"
#include "store/part_files.h"
#include "store/selection.h"

struct replay {
    struct catalog *catalog;
    GPtrArray *recordings;
    GPtrArray *runs;       /* struct joined_run, earliest first */
    GPtrArray *unfinished; /* the paths of parts that were left out */
};

/* What all runs have let through. */
struct passed {
    uint64_t measurements; /* the events that give figures, without periods */
    uint64_t periods_ns;   /* stops at UINT64_MAX */
};

/* Lets through the part of one run that lies between two times on its own clock. */
struct window {
    const struct run *run;
    const struct selection *selection;
    struct sink next;
    uint64_t from_ns;
    uint64_t to_ns;
    uint64_t interval_ns; /* when the latest one began */
    bool keeps_resets;
    bool left_out_memory;
    struct passed *passed;
};

static int by_start(const void *left, const void *right)
{
    const struct run *a = *(const struct run *const *)left;
    const struct run *b = *(const struct run *const *)right;

    if (a->wall_clock_ns != b->wall_clock_ns)
        return a->wall_clock_ns < b->wall_clock_ns ? -1 : 1;
    return (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

struct replay *replay_open(char *const *paths, struct catalog *catalog, GError **error)
{
    g_autoptr(Replay) replay = g_new0(struct replay, 1);
    g_autoptr(GPtrArray) parts = g_ptr_array_new();

    replay->catalog = catalog;
    replay->recordings = g_ptr_array_new_with_free_func((GDestroyNotify)recording_free);
    replay->runs = g_ptr_array_new_with_free_func(joined_run_free);
    replay->unfinished = g_ptr_array_new_with_free_func(g_free);
    for (; *paths; paths++) {
        /* A shell's pattern for the parts of a run takes in the one that is being written. */
        if ((paths[1] || replay->recordings->len) && is_unfinished_part(*paths)) {
            g_ptr_array_add(replay->unfinished, g_strdup(*paths));
            continue;
        }
        struct recording *recording = recording_open(*paths, catalog, error);

        if (!recording)
            return NULL;
        g_ptr_array_add(replay->recordings, recording);
        GArray *runs = recording_facts(recording)->runs;
        for (guint i = 0; i < runs->len; i++)
            g_ptr_array_add(parts, &g_array_index(runs, struct run, i));
    }
    g_ptr_array_sort(parts, by_start);
    for (guint i = 0; i < parts->len; i++)
        runs_join(replay->runs, parts->pdata[i]);
    return runs_are_distinct(parts, error) ? g_steal_pointer(&replay) : NULL;
}

void replay_free(struct replay *replay)
{
    if (!replay)
        return;
    g_ptr_array_unref(replay->unfinished);
    g_ptr_array_unref(replay->runs);
    g_ptr_array_unref(replay->recordings);
    g_free(replay);
}

bool replay_recorded_options(const struct replay *replay, uint64_t *warmup, uint64_t *iterations)
{
    const struct recording_facts *first = recording_facts(replay->recordings->pdata[0]);

    *warmup = *iterations = 0;
    for (guint i = 1; i < replay->recordings->len; i++) {
        const struct recording_facts *other = recording_facts(replay->recordings->pdata[i]);

        if (other->warmup != first->warmup || other->iterations != first->iterations)
            return false;
    }
    *warmup = first->warmup;
    *iterations = first->iterations;
    return true;
}

bool replay_is_cut_off(const struct replay *replay)
{
    for (guint i = 0; i < replay->runs->len; i++)
        if (((const struct run *)replay->runs->pdata[i])->is_cut_off)
            return true;
    return false;
}

bool replay_has_cpu_clock(const struct replay *replay)
{
    /* Both came with format 3. */
    for (guint i = 0; i < replay->runs->len; i++)
        if (!((const struct run *)replay->runs->pdata[i])->knows_skipped)
            return false;
    return true;
}

static bool starts_late(const struct window *window)
{
    return window->from_ns > window->run->start_ns;
}

static bool is_empty(const struct window *window)
{
    return window->from_ns > window->run->stop_ns || window->to_ns <= window->from_ns;
}

/* With intervals the window ends where one does, and what has that time is of the next. */
static bool is_inside(const struct window *window, uint64_t time_ns)
{
    return (!starts_late(window) || time_ns >= window->from_ns) && time_ns <= window->to_ns &&
           !(window->run->intervals->len && time_ns == window->to_ns &&
             time_ns < window->run->stop_ns);
}

static void send_boundary(const struct window *window, const struct event *event)
{
    struct event moved = *event;

    moved.time_ns = CLAMP(event->time_ns, window->from_ns, window->to_ns);
    if (event->type == EVENT_START) {
        moved.start.wall_clock_ns += moved.time_ns - event->time_ns;
        moved.start.skipped_ns += moved.time_ns - event->time_ns;
    }
    sink_send(&window->next, &moved);
}

static void send_period(struct window *window, struct event event)
{
    uint64_t *sum_ns = &window->passed->periods_ns;

    /* The model must not take the time after the window for time on a CPU. */
    event.period.flags |= period_end_ns(&event) > window->to_ns ? PERIOD_LAST : 0;
    if (event.period.flags & PERIOD_SUMMED
            ? !is_inside(window, window->interval_ns)
            : !period_clip(&event, starts_late(window) ? window->from_ns : 0, window->to_ns))
        return;
    if (!g_uint64_checked_add(sum_ns, *sum_ns, split_total_ns(&event.period.split)))
        *sum_ns = UINT64_MAX;
    sink_send(&window->next, &event);
}

static void send_measurement(struct window *window, const struct event *event)
{
    if (event->type == EVENT_MEMORY && (starts_late(window) || window->run->skipped_ns)) {
        window->left_out_memory = true;
    } else if (event->type == EVENT_PERIOD) {
        send_period(window, *event);
    } else if (is_inside(window, event->time_ns)) {
        window->passed->measurements += event->type != EVENT_OVERHEAD &&
                                        event->type != EVENT_LOSS &&
                                        event->type != EVENT_LATE_PROBES;
        sink_send(&window->next, event);
    }
}

static void window_accept(void *self, const struct event *event)
{
    struct window *window = self;

    if (is_empty(window) || !selection_passes(window->selection, event))
        return;
    switch (event->type) {
    case EVENT_START:
    case EVENT_STOP:
    case EVENT_PAUSE:
    case EVENT_RESUME:
        send_boundary(window, event);
        break;
    case EVENT_RESET:
        if (window->keeps_resets)
            sink_send(&window->next, event);
        break;
    case EVENT_INTERVAL:
        window->interval_ns = event->time_ns;
        if (event->time_ns >= window->from_ns && event->time_ns <= window->to_ns)
            sink_send(&window->next, event);
        break;
    case EVENT_DROPPED:
        if (event->time_ns <= window->to_ns)
            sink_send(&window->next, event);
        break;
    default:
        if (event_has_trait(event, TRAIT_MEASUREMENT))
            send_measurement(window, event);
        else
            sink_send(&window->next, event);
    }
}

/* A time since the earliest start, on the clock of a run that began `delay_ns` later. */
static uint64_t on_own_clock(const struct run *run, uint64_t delay_ns, uint64_t ns)
{
    uint64_t own_ns;

    if (ns == UINT64_MAX ||
        !g_uint64_checked_add(&own_ns, run->start_ns, ns > delay_ns ? ns - delay_ns : 0))
        return UINT64_MAX;
    return own_ns;
}

/* Sums cannot be cut, so the window grows to whole intervals. Returns whether it had to. */
static bool widen_to_intervals(struct window *window)
{
    const GArray *times = window->run->intervals;
    const struct window asked = *window;

    for (guint i = 0; i < times->len && !is_empty(&asked); i++) {
        uint64_t time_ns = g_array_index(times, uint64_t, i);

        if (time_ns <= asked.from_ns)
            window->from_ns = MAX(time_ns, window->run->start_ns);
        if (time_ns >= asked.to_ns) {
            window->to_ns = time_ns;
            break;
        }
    }
    return window->from_ns != asked.from_ns || window->to_ns != asked.to_ns;
}

static void warn_of_widening(const struct replay *replay, const struct window *window)
{
    const struct run *earliest = replay->runs->pdata[0];
    uint64_t zero_ns = earliest->wall_clock_ns - run_clock_offset(window->run);

    sink_warn(&window->next, replay->catalog,
              "sums cannot be cut, so the figures are of the whole intervals from %.3f s to %.3f s",
              (double)(window->from_ns - zero_ns) / 1e9,
              (double)(MIN(window->to_ns, window->run->stop_ns) - zero_ns) / 1e9);
}

static void place_window(struct window *window, const struct replay *replay,
                         const struct replay_filter *filter)
{
    const struct run *run = window->run;
    const struct run *earliest = replay->runs->pdata[0];
    uint64_t delay_ns = run->wall_clock_ns - earliest->wall_clock_ns;

    window->from_ns = on_own_clock(run, delay_ns, filter->from_ns);
    window->to_ns = on_own_clock(run, delay_ns, filter->to_ns);
    /* A reset would also wipe the runs before this one, so there it becomes a later start. */
    window->keeps_resets =
        replay->runs->len == 1 && !filter->has_from && filter->to_ns == UINT64_MAX;
    if (window->keeps_resets || filter->has_from)
        return;
    for (guint i = 0; i < run->resets->len; i++) {
        uint64_t reset_ns = g_array_index(run->resets, uint64_t, i);

        if (reset_ns < window->to_ns)
            window->from_ns = MAX(window->from_ns, reset_ns);
    }
}

static void warn_of_cut(const struct replay *replay, const struct window *window,
                        const struct run *part)
{
    g_autofree char *length = text_duration((double)(part->stop_ns - part->start_ns));

    sink_warn(&window->next, replay->catalog,
              "%s was cut off after %s, by a kill or a full disk; later calls are missing%s",
              recording_facts(part->recording)->path, length,
              part->intervals->len ? ", except for any slow ones" : "");
}

static bool send_run(const struct replay *replay, const struct joined_run *joined,
                     struct window *window, GError **error)
{
    const struct run *run = window->run;
    bool is_widened = widen_to_intervals(window);

    if (!joined_run_read(joined, (struct sink){window_accept, window}, error))
        return false;
    if (is_widened)
        warn_of_widening(replay, window);
    if (joined->gap_ns && !is_empty(window)) {
        g_autofree char *gap = text_duration((double)joined->gap_ns);

        sink_warn(&window->next, replay->catalog, "%s of the run are missing before %s", gap,
                  recording_facts(run->recording)->path);
    }
    if (window->passed->periods_ns > INT64_MAX)
        return fail_damaged(error, recording_facts(run->recording)->path,
                            "its threads' times add up to centuries");
    if (window->left_out_memory)
        sink_warn(&window->next, replay->catalog,
                  "memory figures are left out for a run that is not counted from its start");
    if (run->is_cut_off && !is_empty(window)) {
        warn_of_cut(replay, window, joined->parts->pdata[joined->parts->len - 1]);
        send_boundary(window, &(struct event){.type = EVENT_STOP, .time_ns = run->stop_ns});
    }
    return true;
}

static void describe_globs(GString *text, const char *option, char *const *globs)
{
    for (; globs && *globs; globs++)
        g_string_append_printf(text, " %s '%s'", option, *globs);
}

static void describe_time(GString *text, const char *option, uint64_t ns)
{
    g_autofree char *time = text_duration((double)ns);

    g_string_append_printf(text, " %s %s", option, time);
}

/* Empty if it lets everything through. */
static char *describe_filter(const struct replay_filter *filter)
{
    GString *text = g_string_new(NULL);

    describe_globs(text, "--name", filter->names);
    describe_globs(text, "--process", filter->processes);
    describe_globs(text, "--host", filter->hosts);
    if (filter->has_from)
        describe_time(text, "--from", filter->from_ns);
    if (filter->to_ns != UINT64_MAX)
        describe_time(text, "--to", filter->to_ns);
    return g_string_free(text, FALSE);
}

bool replay_send(struct replay *replay, const struct replay_filter *filter, struct sink sink,
                 GError **error)
{
    g_autoptr(Selection) selection =
        selection_new(replay->catalog, filter->names, filter->processes, filter->hosts);
    g_autofree char *narrowing = describe_filter(filter);
    const struct run *earliest = replay->runs->pdata[0];
    bool has_names = filter->names && *filter->names;
    struct passed passed = {0};
    uint64_t length_ns = 0;
    bool any_is_sent = false;
    bool any_lacks_waits = false;

    for (guint i = 0; i < replay->runs->len; i++) {
        const struct run *run = replay->runs->pdata[i];
        struct window window = {
            .run = run, .selection = selection, .next = sink, .passed = &passed};
        struct passed before = passed;

        place_window(&window, replay, filter);
        if (!send_run(replay, replay->runs->pdata[i], &window, error))
            return false;
        any_is_sent |= !is_empty(&window);
        any_lacks_waits |=
            passed.measurements > before.measurements && passed.periods_ns == before.periods_ns;
        length_ns = MAX(length_ns, run->wall_clock_ns - earliest->wall_clock_ns + run->stop_ns -
                                       run->start_ns);
    }
    if (!any_is_sent) {
        g_autofree char *length = text_duration((double)length_ns);

        return fail(error, "nothing was being recorded at that time; the recording ends after %s",
                    length);
    }
    for (guint i = 0; i < replay->unfinished->len; i++)
        sink_warn(&sink, replay->catalog, "%s is left out, as it is still being recorded",
                  (const char *)replay->unfinished->pdata[i]);
    if (*narrowing)
        sink_warn(&sink, replay->catalog,
                  passed.measurements || (passed.periods_ns && !has_names)
                      ? "figures cover only what passes%s"
                      : "nothing passes%s",
                  narrowing);
    if (any_lacks_waits && passed.periods_ns)
        sink_warn(&sink, replay->catalog,
                  "some runs recorded no waits: the threads' time, the waits and the calls' splits "
                  "cover only the others");
    if (has_names && passed.periods_ns)
        sink_warn(
            &sink, replay->catalog,
            "--name narrows calls and CPU samples, but the threads' time and waits stay whole");
    return true;
}
