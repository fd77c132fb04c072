#include "capture/closer.h"

#include "base/clock.h"

#include <glib.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <unistd.h>

#define THREADS 128
#define WIDE_LINK_PROBES 64
#define POLL_US 200
#define LATEST_WATCHED 4
#define LEAST_PROBE_NS 500
#define BEGIN_TIMEOUT_NS (50 * NS_PER_MS)
/* Three times a usual thread's share; more would starve the targets meanwhile. */
#define RAISED_NICENESS (-5)

struct closing {
    int link;
    size_t probes;
    struct closings *closings;
    int *open_links;
    atomic_bool is_closed;

    /* Of the thread, for a wide link. */
    pid_t tid;
    clockid_t clock;
    uint64_t cpu_before_ns;
    uint64_t began_ns;
};

struct closer {
    GThreadPool *threads;
    _Atomic uint64_t cpu_ns;
    GMutex order_lock;
    GQueue latest; /* struct closing: the wide ones that began last */
};

void raise_thread_priority(void)
{
    setpriority(PRIO_PROCESS, (id_t)gettid(), RAISED_NICENESS);
}

/* A thread that sleeps before it has used CPU time is waiting for the kernel's lock. */
static bool is_at_work(const struct closing *closing)
{
    if (closing->is_closed)
        return false;
    if (clock_ns(closing->clock) < closing->cpu_before_ns + closing->probes * LEAST_PROBE_NS &&
        monotonic_ns() < closing->began_ns + BEGIN_TIMEOUT_NS)
        return true;
    g_autofree char *path = g_strdup_printf("/proc/self/task/%d/stat", closing->tid);
    g_autofree char *text = NULL;

    return g_file_get_contents(path, &text, NULL, NULL) && strstr(text, ") R ");
}

/*
 * The kernel takes out each probe under one lock, and threads that fight over it take twice as
 * long. So a wide link waits until those before have got as far as sleeping through their grace
 * periods.
 */
static void await_earlier_links(struct closer *closer, struct closing *closing)
{
    raise_thread_priority();
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&closer->order_lock);

    for (const GList *each = closer->latest.head; each;) {
        bool must_wait = is_at_work(each->data);

        each = must_wait ? closer->latest.head : each->next;
        if (must_wait)
            g_usleep(POLL_US);
    }
    closing->tid = gettid();
    pthread_getcpuclockid(pthread_self(), &closing->clock);
    closing->cpu_before_ns = clock_ns(closing->clock);
    closing->began_ns = monotonic_ns();
    g_queue_push_head(&closer->latest, g_atomic_rc_box_acquire(closing));
    if (closer->latest.length > LATEST_WATCHED)
        g_atomic_rc_box_release(g_queue_pop_tail(&closer->latest));
}

static void close_link(gpointer data, gpointer self)
{
    struct closer *closer = self;
    struct closing *closing = data;
    bool is_wide = closing->probes >= WIDE_LINK_PROBES;

    if (is_wide)
        await_earlier_links(closer, closing);
    close(closing->link);
    closing->is_closed = true;
    if (is_wide)
        closer->cpu_ns += clock_ns(closing->clock) - closing->cpu_before_ns;
    if (closing->closings) {
        closing->closings->last_end_ns = monotonic_ns();
        closing->closings->under_way--;
    }
    if (closing->open_links)
        g_atomic_int_add(closing->open_links, -1);
    g_atomic_rc_box_release(closing);
}

struct closer *closer_new(void)
{
    struct closer *closer = g_new0(struct closer, 1);

    g_mutex_init(&closer->order_lock);
    closer->threads = g_thread_pool_new(close_link, closer, THREADS, FALSE, NULL);
    return closer;
}

void closer_add(struct closer *closer, int link, size_t probes, struct closings *closings,
                int *open_links)
{
    struct closing *closing = g_atomic_rc_box_new0(struct closing);

    closing->link = link;
    closing->probes = probes;
    closing->closings = closings;
    closing->open_links = open_links;
    if (closings)
        closings->under_way++;
    g_thread_pool_push(closer->threads, closing, NULL);
}

uint64_t closer_take_cpu_ns(struct closer *closer)
{
    return atomic_exchange(&closer->cpu_ns, 0);
}

void closer_free(struct closer *closer)
{
    g_thread_pool_free(closer->threads, FALSE, TRUE);
    g_queue_clear_full(&closer->latest, g_atomic_rc_box_release);
    g_mutex_clear(&closer->order_lock);
    g_free(closer);
}
