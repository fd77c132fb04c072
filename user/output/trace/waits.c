#include "output/trace/waits.h"

#include "base/each.h"
#include "model/flames.h"
#include "model/frames.h"

#define WATCHED_MAX 65536U
/* Perfetto numbers the launches' arrows from 0, and drops one of these that has such a number. */
#define FIRST_BIND_ID (UINT64_C(1) << 40)
/* Brief preemptions are shown once they fill this share of the stretch that they lie in. */
#define NOTABLE_PREEMPTION 0.1

static const struct limit watched_limit = {
    "timeline-waits", WATCHED_MAX, "threads with waits on the timeline",
    "the long waits of later ones are drawn in pieces, and no arrow leads from them"};

struct drawn_thread {
    uint32_t process;
    /* The wait that goes on, and the delay after it. Their pieces are drawn as one, at the end. */
    uint64_t from_ns;
    uint64_t woken_ns;
    uint64_t to_ns;
    struct event latest; /* of its pieces: the first may lack the stack */
    bool began_earlier;  /* its start is among brief waits */
};

/*
 * It ends a nanosecond early. Viewers add `ts` and `dur` in floating point, and in speedscope a
 * slice that overlaps the next by a rounding error swallows the rest of its track.
 */
static void begin_slice(struct trace *trace, const char *name, struct trace_place place,
                        uint64_t duration_ns)
{
    recent_waits_add(&trace_thread_at(trace, place, NULL)->waits, place.at_ns,
                     place.at_ns + duration_ns);
    trace_begin(trace, "X", name, place);
    json_text(trace->json, "cat", "wait");
    json_thousandths(trace->json, "dur", duration_ns - 1);
}

static void describe_wait(struct trace *trace, const struct event *event)
{
    const struct period_event *period = &event->period;
    g_autofree char *stack = stack_in_a_line(trace->catalog, event->stack, TRACE_FRAMES);
    g_autofree char *waker = waker_text(trace->catalog, event->label, period->waker_tid,
                                        period->flags & PERIOD_BY_INTERRUPT, period->reason);

    json_text(trace->json, "waited_for", wait_reason_words(period->reason));
    if (stack)
        json_text(trace->json, period->flags & PERIOD_SAMPLED_STACK ? "sampled_stack" : "stack",
                  stack);
    if (waker && !(period->flags & PERIOD_MERGED))
        json_text(trace->json, "woken_by", waker);
}

/* Returns whether there was one that is long enough. */
static bool draw_blocked(struct trace *trace, const struct drawn_thread *thread, bool is_last)
{
    const struct event *event = &thread->latest;
    struct trace_place place = {event->process, event->tid, thread->from_ns};
    uint64_t duration_ns = thread->woken_ns - thread->from_ns;
    char name[32];

    if (!duration_ns || duration_ns < trace->min_duration_ns)
        return false;
    g_snprintf(name, sizeof(name), "[blocked: %s]", wait_reason_name(event->period.reason));
    begin_slice(trace, name, place, duration_ns);
    json_object(trace->json, "args");
    describe_wait(trace, event);
    if (thread->began_earlier)
        json_bool(trace->json, "began_earlier", true);
    if (event->period.flags & PERIOD_STILL_BLOCKED && thread->to_ns == thread->woken_ns)
        json_bool(trace->json, is_last ? "unfinished" : "ended_later", true);
    trace_end_with_args(trace);
    return true;
}

/* An asynchronous slice covers the stretch in which they lie, and stays off the thread's track. */
static void draw_unplaced(struct trace *trace, const struct event *event)
{
    const struct period_event *period = &event->period;
    uint64_t stretch_ns = period_woken_ns(event) - event->time_ns;
    uint64_t blocked_ns = period->flags & PERIOD_MERGED ? period->split.blocked_ns : 0;
    uint64_t runnable_ns =
        period->split.runnable_ns - MIN(period->delay_ns, period->split.runnable_ns);
    struct trace_place place = trace_place_of(trace, event);

    stretch_ns -= period->split.blocked_ns - blocked_ns;
    if (blocked_ns + runnable_ns < trace->min_duration_ns ||
        (!blocked_ns && (double)runnable_ns <= NOTABLE_PREEMPTION * (double)stretch_ns))
        return;
    g_autofree char *name =
        g_strdup_printf("brief waits of thread %u, somewhere in here", event->tid);

    trace_thread_at(trace, place, NULL);
    trace_begin(trace, "b", name, place);
    json_text(trace->json, "cat", "wait");
    json_count(trace->json, "id", ++trace->last_id);
    json_object(trace->json, "args");
    json_count(trace->json, "runnable_ns", runnable_ns);
    json_count(trace->json, "blocked_ns", blocked_ns);
    if (blocked_ns) {
        json_count(trace->json, "waits", period->wakeups);
        describe_wait(trace, event);
    }
    trace_end_with_args(trace);
    place.at_ns += stretch_ns;
    trace_begin(trace, "e", name, place);
    json_text(trace->json, "cat", "wait");
    json_count(trace->json, "id", trace->last_id);
    trace_end(trace);
}

static void write_flow(struct trace *trace, const char *direction)
{
    json_count(trace->json, "bind_id", FIRST_BIND_ID + trace->last_id);
    json_bool(trace->json, direction, true);
}

/* An arrow joins two slices, so the waker gets one without length. False if it is not traced. */
static bool draw_waking(struct trace *trace, uint32_t tid, uint64_t at_ns)
{
    const struct drawn_thread *waker = g_hash_table_lookup(trace->watched, GUINT_TO_POINTER(tid));

    if (!tid || !waker)
        return false;
    struct trace_place place = {waker->process, tid, at_ns};

    trace_thread_at(trace, place, NULL);
    trace_begin(trace, "X", "[wakes a thread]", place);
    json_text(trace->json, "cat", "wait");
    json_count(trace->json, "dur", 0);
    trace->last_id++;
    write_flow(trace, "flow_out");
    trace_end(trace);
    return true;
}

static void draw_delay(struct trace *trace, const struct drawn_thread *thread, bool ends_drawn_wait)
{
    const struct event *event = &thread->latest;
    uint64_t delay_ns = thread->to_ns - thread->woken_ns;
    struct trace_place place = {event->process, event->tid, thread->woken_ns};

    if (!delay_ns)
        return;
    bool has_arrow = ends_drawn_wait && draw_waking(trace, event->period.waker_tid, place.at_ns);

    if (delay_ns < trace->min_duration_ns && !has_arrow)
        return;
    begin_slice(trace, "[runnable]", place, delay_ns);
    if (has_arrow)
        write_flow(trace, "flow_in");
    trace_end(trace);
}

static void draw_wait(struct trace *trace, struct drawn_thread *thread, bool is_last)
{
    draw_delay(trace, thread, draw_blocked(trace, thread, is_last));
    thread->from_ns = thread->woken_ns = thread->to_ns;
}

/* NULL past the limit. */
static struct drawn_thread *thread_of(struct trace *trace, const struct event *event)
{
    void *id = GUINT_TO_POINTER(event->tid);
    struct drawn_thread *thread = g_hash_table_lookup(trace->watched, id);

    if (thread)
        return thread;
    if (g_hash_table_size(trace->watched) >= WATCHED_MAX) {
        limit_passed(trace->catalog, &watched_limit, 1);
        return NULL;
    }
    thread = g_new0(struct drawn_thread, 1);
    g_hash_table_insert(trace->watched, id, thread);
    return thread;
}

/* A wait goes on until its thread runs again, so its last pieces may hold nothing but delay. */
static void add_piece(struct trace *trace, struct drawn_thread *thread, const struct event *event)
{
    const struct period_event *period = &event->period;
    uint64_t woken_ns = run_clock_place(&trace->clock, period_woken_ns(event));
    uint64_t from_ns =
        woken_ns - (period->flags & PERIOD_MERGED ? 0 : MIN(period->split.blocked_ns, woken_ns));
    uint32_t before = thread->latest.period.flags;
    bool goes_on = before & PERIOD_STILL_BLOCKED && thread->process == event->process &&
                   thread->to_ns == from_ns;

    if (!goes_on) {
        draw_wait(trace, thread, false);
        thread->from_ns = from_ns;
        thread->began_earlier = false;
    }
    if (!goes_on || period->split.blocked_ns)
        thread->woken_ns = woken_ns;
    thread->began_earlier |= goes_on && before & PERIOD_MERGED;
    thread->process = event->process;
    thread->to_ns = woken_ns + (period_end_ns(event) - period_woken_ns(event));
    if (goes_on && !period->split.blocked_ns && !period->wakeups)
        thread->latest.period.flags &= period->flags | ~PERIOD_STILL_BLOCKED;
    else
        thread->latest = *event;
}

void trace_add_period(struct trace *trace, const struct event *event)
{
    struct drawn_thread alone = {0};
    struct drawn_thread *thread = thread_of(trace, event) ?: &alone;
    uint32_t flags = event->period.flags;
    bool is_held = flags & PERIOD_STILL_BLOCKED && !(flags & PERIOD_LAST) && thread != &alone;

    add_piece(trace, thread, event);
    draw_unplaced(trace, event);
    if (!is_held)
        draw_wait(trace, thread, flags & PERIOD_LAST);
    if (flags & PERIOD_LAST)
        g_hash_table_remove(trace->watched, GUINT_TO_POINTER(event->tid));
}

void trace_end_waits(struct trace *trace)
{
    EACH_ENTRY (trace->watched, tid, thread)
        draw_wait(trace, thread, true);
    g_hash_table_remove_all(trace->watched);
}
