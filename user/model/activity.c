#include "model/activity.h"

#include "base/clock.h"
#include "event/contribution.h"

#include <string.h>

/* All threads share this much. Each also has a few entries of its own. */
#define ACTIVITY_BYTES (8U << 20)
#define FIRST_CAPACITY 8U
#define LARGEST_CAPACITY 32768U
/* A log does not grow in order to keep anything older. */
#define WORTH_KEEPING_NS (60 * NS_PER_S)
/* Calls and commands are reported late, and so may come after their thread's exit. */
#define EXITED_THREADS_KEPT 256U
#define THREADS_KEPT 16384U

/* Both begin with the time at which they end. */
struct kept_period {
    uint64_t end_ns;
    uint32_t stack;
    uint32_t waker;
    struct period_event period;
};

struct kept_sample {
    uint64_t end_ns;
    uint32_t stack;
    uint32_t period_ns;
};

/* A ring of the latest entries, whose capacity is a power of two. */
struct activity_log {
    char *entries;
    uint32_t entry_size;
    uint32_t capacity;
    uint32_t first;
    uint32_t count;
    uint64_t forgotten_until_ns;
};

struct thread_activity {
    GList link; /* in the order in which threads are given up */
    uint32_t tid;
    uint32_t process;
    bool has_ended;
    uint64_t watched_from_ns;
    uint64_t watched_until_ns; /* UINT64_MAX while it is; 0 if it has only samples */
    struct activity_log periods;
    struct activity_log samples;
};

struct activity {
    GHashTable *by_tid;
    GQueue living; /* the one that was heard of last comes last */
    GQueue ended;
    size_t spare_bytes;
};

struct activity *activity_new(void)
{
    return g_memdup2(
        &(struct activity){g_hash_table_new(NULL, NULL), .spare_bytes = ACTIVITY_BYTES},
        sizeof(struct activity));
}

static void clear_log(struct activity *activity, struct activity_log *log)
{
    activity->spare_bytes +=
        (size_t)(MAX(log->capacity, FIRST_CAPACITY) - FIRST_CAPACITY) * log->entry_size;
    g_free(log->entries);
}

static void keep_latest(struct activity *activity, GQueue *threads, guint most)
{
    while (threads->length > most) {
        struct thread_activity *thread = g_queue_pop_head_link(threads)->data;

        g_hash_table_remove(activity->by_tid, GUINT_TO_POINTER(thread->tid));
        clear_log(activity, &thread->periods);
        clear_log(activity, &thread->samples);
        g_free(thread);
    }
}

void activity_free(struct activity *activity)
{
    keep_latest(activity, &activity->living, 0);
    keep_latest(activity, &activity->ended, 0);
    g_hash_table_unref(activity->by_tid);
    g_free(activity);
}

static void *entry_at(const struct activity_log *log, uint32_t index)
{
    return log->entries + (size_t)((log->first + index) & (log->capacity - 1)) * log->entry_size;
}

static uint64_t end_at(const struct activity_log *log, uint32_t index)
{
    return *(const uint64_t *)entry_at(log, index);
}

static void grow(struct activity *activity, struct activity_log *log)
{
    uint32_t capacity = MAX(2 * log->capacity, FIRST_CAPACITY);
    char *entries = g_malloc_n(capacity, log->entry_size);

    for (uint32_t i = 0; i < log->count; i++)
        memcpy(entries + (size_t)i * log->entry_size, entry_at(log, i), log->entry_size);
    activity->spare_bytes -= (size_t)log->capacity * log->entry_size;
    g_free(log->entries);
    log->entries = entries;
    log->capacity = capacity;
    log->first = 0;
}

/* No log takes more than a quarter of what is spare, so that threads which come later get some. */
static void *append(struct activity *activity, struct activity_log *log, uint64_t end_ns)
{
    if (log->count == log->capacity &&
        (!log->count ||
         (log->capacity < LARGEST_CAPACITY && end_at(log, 0) + WORTH_KEEPING_NS > end_ns &&
          (size_t)log->capacity * log->entry_size <= activity->spare_bytes / 4)))
        grow(activity, log);
    if (log->count < log->capacity)
        return entry_at(log, log->count++);
    log->forgotten_until_ns = end_at(log, 0);
    log->first++;
    return entry_at(log, log->count - 1);
}

static struct thread_activity *find_thread(const struct activity *activity, uint32_t tid)
{
    return g_hash_table_lookup(activity->by_tid, GUINT_TO_POINTER(tid));
}

static GQueue *queue_of(struct activity *activity, const struct thread_activity *thread)
{
    return thread->has_ended ? &activity->ended : &activity->living;
}

static void add_period(struct activity *activity, struct thread_activity *thread,
                       const struct event *event)
{
    uint64_t end_ns = period_end_ns(event);

    if (thread->watched_until_ns != UINT64_MAX)
        thread->watched_from_ns = event->time_ns;
    thread->has_ended = event->period.flags & PERIOD_LAST;
    thread->watched_until_ns = thread->has_ended ? end_ns : UINT64_MAX;
    if (event->period.split.blocked_ns || event->period.split.runnable_ns)
        *(struct kept_period *)append(activity, &thread->periods, end_ns) =
            (struct kept_period){end_ns, event->stack, event->label, event->period};
}

void activity_add(struct activity *activity, const struct event *event)
{
    struct thread_activity *thread = find_thread(activity, event->tid);

    if (thread) {
        g_queue_unlink(queue_of(activity, thread), &thread->link);
    } else {
        thread = g_new(struct thread_activity, 1);
        *thread = (struct thread_activity){.link.data = thread,
                                           .tid = event->tid,
                                           .periods.entry_size = sizeof(struct kept_period),
                                           .samples.entry_size = sizeof(struct kept_sample)};
        g_hash_table_insert(activity->by_tid, GUINT_TO_POINTER(event->tid), thread);
    }
    thread->process = event->process;
    if (event->type == EVENT_PERIOD)
        add_period(activity, thread, event);
    else
        *(struct kept_sample *)append(activity, &thread->samples, event->time_ns) =
            (struct kept_sample){event->time_ns, event->stack, (uint32_t)event->sample.period_ns};
    g_queue_push_tail_link(queue_of(activity, thread), &thread->link);
    keep_latest(activity, &activity->living, THREADS_KEPT);
    keep_latest(activity, &activity->ended, EXITED_THREADS_KEPT);
}

bool activity_has_waits(const struct activity *activity, uint32_t tid, uint64_t from_ns,
                        uint64_t to_ns)
{
    const struct thread_activity *thread = find_thread(activity, tid);

    return thread && thread->watched_from_ns <= from_ns && thread->watched_until_ns >= to_ns;
}

bool activity_has_forgotten(const struct activity *activity, uint32_t tid, uint64_t from_ns)
{
    const struct thread_activity *thread = find_thread(activity, tid);

    return !thread ||
           MAX(thread->periods.forgotten_until_ns, thread->samples.forgotten_until_ns) > from_ns;
}

static uint32_t first_ending_after(const struct activity_log *log, uint64_t time_ns)
{
    uint32_t below = 0;

    for (uint32_t above = log->count; below < above;) {
        uint32_t middle = below + (above - below) / 2;

        if (end_at(log, middle) <= time_ns)
            below = middle + 1;
        else
            above = middle;
    }
    return below;
}

void activity_each_period(const struct activity *activity, uint32_t tid, uint64_t from_ns,
                          uint64_t to_ns, activity_visitor *visit, void *data)
{
    const struct thread_activity *thread = find_thread(activity, tid);

    for (uint32_t i = thread ? first_ending_after(&thread->periods, from_ns) : 0;
         thread && i < thread->periods.count; i++) {
        const struct kept_period *kept = entry_at(&thread->periods, i);
        struct event event = {EVENT_PERIOD,
                              thread->process,
                              .stack = kept->stack,
                              .label = kept->waker,
                              .tid = tid,
                              .time_ns = kept->end_ns - split_total_ns(&kept->period.split),
                              .period = kept->period};

        if (event.time_ns >= to_ns)
            return;
        if (period_clip(&event, from_ns, to_ns))
            visit(&event, data);
    }
}

void activity_each_sample(const struct activity *activity, uint32_t tid, uint64_t from_ns,
                          uint64_t to_ns, activity_visitor *visit, void *data)
{
    const struct thread_activity *thread = find_thread(activity, tid);

    for (uint32_t i = thread ? first_ending_after(&thread->samples, from_ns) : 0;
         thread && i < thread->samples.count && end_at(&thread->samples, i) <= to_ns; i++) {
        const struct kept_sample *kept = entry_at(&thread->samples, i);

        visit(&(struct event){EVENT_SAMPLE, thread->process, .stack = kept->stack, .tid = tid,
                              .time_ns = kept->end_ns, .sample.period_ns = kept->period_ns},
              data);
    }
}

static void add_to_split(const struct event *event, void *split)
{
    split_add(split, &event->period.split);
}

struct time_split activity_split(const struct activity *activity, uint32_t tid, uint64_t from_ns,
                                 uint64_t to_ns)
{
    struct time_split split = {0};

    activity_each_period(activity, tid, from_ns, to_ns, add_to_split, &split);
    split.blocked_ns = MIN(split.blocked_ns, to_ns - from_ns);
    split.runnable_ns = MIN(split.runnable_ns, to_ns - from_ns - split.blocked_ns);
    split.cpu_ns = to_ns - from_ns - split.blocked_ns - split.runnable_ns;
    return split;
}

bool activity_estimate_split(const struct activity *activity, const struct catalog *catalog,
                             const struct event *call, struct event *estimated)
{
    uint64_t end_ns = call->time_ns + call->call.duration_ns;

    if (call_has_split(call->call.flags) || !call_is_timed(call->call.flags) ||
        catalog_operation(catalog, call->operation)->backend == BACKEND_CPU ||
        !activity_has_waits(activity, call->tid, call->time_ns, end_ns) ||
        activity_has_forgotten(activity, call->tid, call->time_ns))
        return false;
    struct time_split split = activity_split(activity, call->tid, call->time_ns, end_ns);

    *estimated = *call;
    estimated->call.flags |= CALL_HAS_SPLIT | CALL_ESTIMATED_SPLIT;
    estimated->call.runnable_ns = split.runnable_ns;
    estimated->call.blocked_ns = split.blocked_ns;
    return true;
}
