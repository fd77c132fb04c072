#include "model/waits.h"

#define WAITS_MAX 65536U
#define THREADS_MAX 65536U
#define WAKERS_KEPT 4

/* A pool: nearly three threads wait there at any time, and run for little of it. */
#define POOL_THREADS 2.5
#define POOL_WORK_SHARE 0.1
/* A thread that wakes only to find that there is nothing to do. */
#define HEARTBEAT_WORK_SHARE 0.01

static const struct limit waits_limit = {"waits", WAITS_MAX, "distinct stacks of waits",
                                         "later ones have no stack"};
static const struct limit threads_limit = {"split-threads", THREADS_MAX, "threads under --wall",
                                           "later ones share one line"};

struct waker {
    uint32_t label; /* 0 for an interrupt */
    uint32_t tid;   /* 0 if several had that name */
    uint64_t weight_ns;
};

struct wait_place {
    struct key key;
    uint32_t number; /* 1 + its index */
    struct wait wait;
    uint64_t wakeups;
    uint64_t ran_ns; /* on the way to these waits */
    struct waker wakers[WAKERS_KEPT];
};

struct thread_tally {
    struct key key; /* process, tid */
    struct thread_use use;
    struct wait_place *blocked_at;
    uint64_t blocked_for_ns; /* in the pieces of that wait so far */
};

struct waits waits_new(const struct catalog *catalog)
{
    return (struct waits){catalog, keyed_table_new(sizeof(struct wait_place), WAITS_MAX, g_free),
                          .threads =
                              keyed_table_new(sizeof(struct thread_tally), THREADS_MAX, g_free)};
}

void waits_clear(struct waits *waits)
{
    keyed_table_clear(&waits->places);
    keyed_table_clear(&waits->threads);
}

static struct wait_place *place_of(struct waits *waits, struct stack_owner owner, uint32_t stack,
                                   enum wait_reason reason)
{
    struct wait_place *place =
        keyed_table_get(&waits->places, &(struct key){{reason, stack, owner.process, owner.tid}});

    if (!place) {
        place = keyed_table_get_always(&waits->places, &(struct key){{reason}});
        owner = (struct stack_owner){0};
        stack = 0;
    }
    place->number = place->number ?: waits->places.entries->len;
    place->wait.process = owner.process;
    place->wait.tid = owner.tid;
    place->wait.is_by_process = owner.is_by_process;
    place->wait.stack = stack;
    place->wait.reason = reason;
    return place;
}

/* A newcomer takes over from the lightest, so one that has ended most of the time always stays. */
static void count_waker(struct wait_place *place, uint32_t label, uint32_t tid, uint64_t wait_ns)
{
    struct waker *chosen = &place->wakers[0];

    for (struct waker *waker = place->wakers; waker < place->wakers + WAKERS_KEPT; waker++) {
        if (waker->weight_ns && waker->label == label) {
            waker->tid = waker->tid == tid ? waker->tid : 0;
            waker->weight_ns += wait_ns;
            return;
        }
        chosen = waker->weight_ns < chosen->weight_ns ? waker : chosen;
    }
    *chosen = (struct waker){label, tid, chosen->weight_ns + wait_ns + 1};
}

static struct wait_place *add_wait(struct waits *waits, const struct event *event,
                                   struct stack_owner owner)
{
    const struct period_event *period = &event->period;
    struct wait_place *place = place_of(waits, owner, event->stack, period->reason);

    place->wakeups += period->wakeups;
    place->ran_ns += period->split.cpu_ns;
    place->wait.total_ns += period->split.blocked_ns;
    place->wait.is_estimate |= !!(period->flags & PERIOD_SAMPLED_STACK);
    return place;
}

void waits_add(struct waits *waits, const struct event *event, struct stack_owner owner)
{
    const struct period_event *period = &event->period;
    struct thread_tally *thread =
        keyed_table_get(&waits->threads, &(struct key){{event->process, event->tid}});
    struct wait_place *place =
        period->split.blocked_ns || period->wakeups ? add_wait(waits, event, owner) : NULL;
    uint64_t delay_ns = place ? MIN(period->delay_ns, period->split.runnable_ns) : 0;
    uint64_t wait_ns = period->split.blocked_ns + (thread ? thread->blocked_for_ns : 0);

    if (place)
        place->wait.delay_ns += delay_ns;
    if (place && (event->label || period->flags & PERIOD_BY_INTERRUPT))
        count_waker(place, event->label, period->waker_tid, wait_ns);
    struct wait_place *preempted =
        period->split.runnable_ns > delay_ns ? place_of(waits, owner, 0, WAIT_OTHER) : NULL;

    if (preempted)
        preempted->wait.delay_ns += period->split.runnable_ns - delay_ns;
    waits->latest_wait = place ? place->number : 0;
    waits->latest_preemption = preempted ? preempted->number : 0;
    if (thread && thread->blocked_at)
        thread->blocked_at->wait.unfinished--;
    if (thread)
        thread->blocked_at = period->flags & PERIOD_STILL_BLOCKED ? place : NULL;
    else
        thread = keyed_table_get_always(&waits->threads, &(struct key){{0}});
    if (thread->blocked_at)
        thread->blocked_at->wait.unfinished++;
    thread->blocked_for_ns = thread->blocked_at ? wait_ns : 0;
    split_add(&thread->use.split, &period->split);
    thread->use.kernel_ns += MIN(period->kernel_ns, period->split.cpu_ns);
}

void wait_add(struct wait *sum, const struct wait *wait)
{
    sum->count += wait->count;
    sum->unfinished += wait->unfinished;
    sum->total_ns += wait->total_ns;
    sum->delay_ns += wait->delay_ns;
    sum->is_estimate |= wait->is_estimate;
}

static const struct waker *main_waker(const struct wait_place *place)
{
    const struct waker *heaviest = &place->wakers[0];

    for (int i = 1; i < WAKERS_KEPT; i++)
        heaviest = place->wakers[i].weight_ns > heaviest->weight_ns ? &place->wakers[i] : heaviest;
    return heaviest->weight_ns ? heaviest : NULL;
}

/* A thread that waits for a lock, the disk or an answer is never idle, however long it waits. */
static bool is_idle(const struct wait_place *place, uint64_t watched_ns)
{
    double total_ns = (double)place->wait.total_ns;
    const struct waker *waker = main_waker(place);

    if (!watched_ns || !place->wait.total_ns || !wait_reason_may_be_idle(place->wait.reason))
        return false;
    if (place->wait.reason == WAIT_NO_WORK)
        return true;
    if (!place->wakeups)
        return total_ns > (double)watched_ns / 2;
    if (total_ns >= POOL_THREADS * (double)watched_ns)
        return (double)place->ran_ns < POOL_WORK_SHARE * total_ns;
    return place->wait.reason == WAIT_CONDITION && waker && !waker->label &&
           (double)place->ran_ns < HEARTBEAT_WORK_SHARE * total_ns;
}

int largest_wait_first(const void *left, const void *right)
{
    return DESCENDING(((const struct wait *)left)->total_ns,
                      ((const struct wait *)right)->total_ns);
}

static struct key shown_key(const struct wait_place *place, const struct report *report)
{
    struct key key = place->key;

    key.parts[1] =
        shown_stack(report->catalog, place->wait.stack, stack_style_of(&report->options));
    return key;
}

static void join_place(struct wait_place *sum, const struct wait_place *place)
{
    sum->wakeups += place->wakeups;
    sum->ran_ns += place->ran_ns;
    wait_add(&sum->wait, &place->wait);
    for (const struct waker *waker = place->wakers; waker < place->wakers + WAKERS_KEPT; waker++)
        if (waker->weight_ns)
            count_waker(sum, waker->label, waker->tid, waker->weight_ns);
}

/* The places as they are shown, with those that then look alike joined. */
static struct waits shown_places(const struct waits *waits, const struct report *report)
{
    struct waits shown = waits_new(waits->catalog);

    for (guint i = 0; i < waits->places.entries->len; i++) {
        const struct wait_place *place = waits->places.entries->pdata[i];
        struct key key = shown_key(place, report);
        struct wait_place *sum = keyed_table_find(&shown.places, &key);

        if (sum) {
            join_place(sum, place);
            continue;
        }
        sum = keyed_table_get_always(&shown.places, &key);
        *sum = *place;
        sum->key = key;
        sum->wait.stack = key.parts[1];
    }
    return shown;
}

static void list_waits(const struct waits *waits, uint64_t watched_ns, GArray *list)
{
    for (guint i = 0; i < waits->places.entries->len; i++) {
        const struct wait_place *place = waits->places.entries->pdata[i];
        const struct waker *waker = main_waker(place);
        struct wait wait = place->wait;

        if (!wait.total_ns)
            continue;
        wait.count = MAX(place->wakeups + wait.unfinished, 1);
        wait.is_idle = is_idle(place, watched_ns);
        if (waker)
            wait.woken_by =
                waker_text(waits->catalog, waker->label, waker->tid, !waker->label, wait.reason);
        g_array_append_val(list, wait);
    }
    g_array_sort(list, largest_wait_first);
}

GArray *waits_list(const struct waits *waits)
{
    GArray *list = wait_array_new();

    list_waits(waits, 0, list);
    return list;
}

static int busiest_first(const void *left, const void *right)
{
    return DESCENDING(((const struct thread_use *)left)->split.cpu_ns,
                      ((const struct thread_use *)right)->split.cpu_ns);
}

void waits_report(const struct waits *waits, struct report *report)
{
    for (guint i = 0; i < waits->threads.entries->len; i++) {
        const struct thread_tally *thread = waits->threads.entries->pdata[i];
        struct thread_use use = thread->use;

        use.process = thread->key.parts[0];
        use.tid = thread->key.parts[1];
        if (split_total_ns(&use.split))
            g_array_append_val(report->threads, use);
        split_add(&report->all_threads.split, &use.split);
        report->all_threads.kernel_ns += use.kernel_ns;
    }
    g_array_sort(report->threads, busiest_first);
    struct waits shown = shown_places(waits, report);

    list_waits(&shown, report->watched_ns, report->waits);
    waits_clear(&shown);
    for (guint i = 0; i < report->waits->len; i++) {
        const struct wait *wait = &g_array_index(report->waits, struct wait, i);

        report->idle_ns += wait->is_idle ? wait->total_ns : 0;
    }
    report_limit(report, &waits_limit, waits->places.refusals);
    report_limit(report, &threads_limit, waits->threads.refusals);
}

void waits_report_stacks(const struct waits *waits, struct report *report)
{
    struct waits shown = shown_places(waits, report);

    for (guint i = 0; i < waits->places.entries->len; i++) {
        const struct wait_place *place = waits->places.entries->pdata[i];
        const struct wait *wait = &place->wait;
        struct key key = shown_key(place, report);
        bool is_idle_there = is_idle(keyed_table_find(&shown.places, &key), report->watched_ns);

        g_array_append_vals(report->stacks,
                            &(struct weighted_stack){.process = wait->process,
                                                     .is_by_process = wait->is_by_process,
                                                     .is_estimate = wait->is_estimate,
                                                     .stack = wait->stack,
                                                     .tid = wait->tid,
                                                     .blocked_ns = wait->total_ns,
                                                     .runnable_ns = wait->delay_ns,
                                                     .reason = wait->reason,
                                                     .is_idle = is_idle_there},
                            1);
    }
    waits_clear(&shown);
}
