#include "capture/head_start.h"

#include "base/clock.h"
#include "capture/closer.h"
#include "process/process.h"

#include <stdatomic.h>
#include <unistd.h>

#define POLL_US 50

struct side_link {
    const struct head_start_request *request;
    const struct link_site *site;
    GAsyncQueue *finished;
    _Atomic pid_t tid;
    int fd;
    uint64_t cpu_ns;
    atomic_bool is_done;
};

static void make_side_link(gpointer data, G_GNUC_UNUSED gpointer self)
{
    struct side_link *link = data;
    const struct head_start_request *request = link->request;
    g_autoptr(GAsyncQueue) finished = g_async_queue_ref(link->finished);
    uint64_t before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

    raise_thread_priority();
    link->tid = gettid();
    link->fd = link_many(request->program, request->path, link->site, 1, false, request->pid);
    link->cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
    link->is_done = true;
    g_async_queue_push(finished, link);
}

GThreadPool *head_start_threads(void)
{
    return g_thread_pool_new(make_side_link, NULL, HEAD_START_PROBES, TRUE, NULL);
}

/* The function that it sleeps in tells. Where that is hidden, the link counts once it is done. */
static bool is_listed(const struct side_link *link)
{
    g_autofree char *wait = link->tid && !link->is_done ? process_file(link->tid, "wchan") : NULL;

    return link->is_done || (wait && strstr(wait, "rcu"));
}

uint64_t head_start_link(GThreadPool *threads, const struct head_start_request *request, int *links)
{
    g_autoptr(GAsyncQueue) finished = g_async_queue_new();
    struct side_link jobs[HEAD_START_PROBES] = {0};
    bool has_failed = false;
    uint64_t cpu_ns = 0;

    for (size_t i = 0; i < request->count; i++) {
        jobs[i] = (struct side_link){request, &request->sites[i], .finished = finished};
        g_thread_pool_push(threads, &jobs[i], NULL);
    }
    /* An entry without its exits would give wrong figures, so none counts before all do. */
    for (size_t i = 0; i < request->count; i++) {
        while (!is_listed(&jobs[i]))
            g_usleep(POLL_US);
        has_failed |= jobs[i].is_done && jobs[i].fd < 0;
    }
    if (!has_failed)
        request->on_listed(request->self);
    for (size_t i = 0; i < request->count; i++)
        g_async_queue_pop(finished);
    for (size_t i = 0; i < request->count; i++) {
        links[i] = jobs[i].fd;
        cpu_ns += jobs[i].cpu_ns;
    }
    return cpu_ns;
}
