#include "shim/opencl/stopwatch.h"

#include "base/clock.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/queue.h>
#include <unistd.h>

#define EXIT_TIMEOUT_MS 10

struct stopwatch {
    const cl_icd_dispatch *next;
    cl_event command;
    LIST_ENTRY(stopwatch) link;
    atomic_uint holders; /* the call, and each callback that is yet to come */
    bool has_ended;
    uint64_t start_ns; /* 0 until it runs */
    uint64_t end_ns;   /* 0 if it failed */
    uint32_t session;  /* 0 if nothing is to be sent, or not yet */
    struct kp_execution_entry execution;
};

static struct {
    pthread_mutex_t lock; /* also for each watch's times and session */
    LIST_HEAD(, stopwatch) running;
    atomic_uint count; /* running or not */
} watches = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* The program may have learned of its last command's end before the callback for that. */
static void await_callbacks(void)
{
    for (int waited_ms = 0; watches.count && waited_ms < EXIT_TIMEOUT_MS; waited_ms++)
        usleep(1000);
}

static void forget_watches(void)
{
    pthread_mutex_init(&watches.lock, NULL);
    LIST_INIT(&watches.running);
    watches.count = 0;
}

static void register_handlers(void)
{
    atexit(await_callbacks);
    pthread_atfork(NULL, NULL, forget_watches);
}

bool stopwatch_suits(const cl_icd_dispatch *next)
{
    Dl_info runtime;

    return dladdr(next->clFinish, &runtime) && strstr(runtime.dli_fname, "libintelocl");
}

struct stopwatch *stopwatch_new(const cl_icd_dispatch *next, struct queuing *queuing)
{
    static atomic_bool has_handlers;
    cl_context context = NULL;

    if (next->clGetCommandQueueInfo(queuing->queue, CL_QUEUE_CONTEXT, sizeof(context), &context,
                                    NULL))
        return NULL;
    struct stopwatch *watch = calloc(1, sizeof(*watch));
    cl_event start = watch ? next->clCreateUserEvent(context, NULL) : NULL;
    if (!start || !queuing_add_wait(next, queuing, start)) {
        free(watch);
        return NULL;
    }
    watch->next = next;
    watch->holders = 1;
    watches.count++;
    once_or_more(&has_handlers, register_handlers);
    return watch;
}

static void release_watch(struct stopwatch *watch)
{
    if (--watch->holders)
        return;
    watches.count--;
    free(watch);
}

/* With the lock held, like the next. The command's end and its report come in either order. */
static void send_if_whole(struct stopwatch *watch)
{
    struct kp_execution_entry *execution = &watch->execution;

    if (!watch->has_ended || !watch->session || !sender_is_in_session(watch->session))
        return;
    execution->subject.head.flags |= KP_ENTRY_HOST_TIMED;
    execution->start_ns = watch->start_ns;
    execution->end_ns = execution->seen_ns = watch->end_ns;
    execution->host_offset_ns = 1; /* the least that says that it is known */
    sender_execution(execution);
}

static void end_watch(struct stopwatch *watch, uint64_t end_ns)
{
    if (watch->has_ended)
        return;
    if (watch->start_ns)
        LIST_REMOVE(watch, link);
    watch->has_ended = true;
    /* Callbacks need not come in order, and that says nothing against the clock. */
    watch->end_ns = watch->start_ns && watch->start_ns <= end_ns ? end_ns : 0;
    send_if_whole(watch);
}

static void on_start(cl_event event, cl_int status, void *data)
{
    struct stopwatch *watch = data;

    (void)event;
    pthread_mutex_lock(&watches.lock);
    if (status >= CL_COMPLETE && !watch->has_ended) {
        LIST_INSERT_HEAD(&watches.running, watch, link);
        watch->start_ns = monotonic_ns();
    }
    pthread_mutex_unlock(&watches.lock);
    release_watch(watch);
}

static void on_end(cl_event event, cl_int status, void *watch)
{
    uint64_t end_ns = status < CL_COMPLETE ? 0 : monotonic_ns();

    (void)event;
    pthread_mutex_lock(&watches.lock);
    end_watch(watch, end_ns);
    pthread_mutex_unlock(&watches.lock);
    release_watch(watch);
}

SELDOM static void end_watches_of(cl_uint count, const cl_event *events)
{
    uint64_t end_ns = monotonic_ns();

    pthread_mutex_lock(&watches.lock);
    for (struct stopwatch *watch = LIST_FIRST(&watches.running), *later; watch; watch = later) {
        later = LIST_NEXT(watch, link);
        for (cl_uint i = 0; i < count; i++)
            if (events[i] == watch->command)
                end_watch(watch, end_ns);
    }
    pthread_mutex_unlock(&watches.lock);
}

void stopwatch_saw_complete(cl_uint count, const cl_event *events)
{
    if (watches.count)
        end_watches_of(count, events);
}

static bool call_back(struct stopwatch *watch, cl_int status,
                      void (*callback)(cl_event, cl_int, void *))
{
    watch->holders++;
    bool is_set =
        watch->next->clSetEventCallback(watch->command, status, callback, watch) == CL_SUCCESS;
    watch->holders -= !is_set;
    return is_set;
}

void stopwatch_start(struct stopwatch *watch, struct queuing *queuing, cl_event command)
{
    watch->command = command;
    /* Without a callback at its end, a watch would never leave the list. */
    if (command && call_back(watch, CL_COMPLETE, on_end))
        call_back(watch, CL_RUNNING, on_start);
    else
        watch->has_ended = true;
    watch->next->clSetUserEventStatus(queuing->own_list[0], CL_COMPLETE);
    queuing_drop_wait(watch->next, queuing);
}

SELDOM void stopwatch_report(struct stopwatch *watch, const struct kp_execution_entry *execution,
                             uint32_t session)
{
    if (execution) {
        pthread_mutex_lock(&watches.lock);
        watch->execution = *execution;
        watch->session = session;
        send_if_whole(watch);
        pthread_mutex_unlock(&watches.lock);
    }
    release_watch(watch);
}
