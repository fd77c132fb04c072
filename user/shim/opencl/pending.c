#include "shim/opencl/pending.h"

#define KP_SHIM_SENDER
#include "kprof/shim.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

/* How many running commands to pass over in the search for ended ones. */
#define PATIENCE_AT_ENQUEUE 1
#define PATIENCE_AT_WAIT 16
#define PATIENCE_FOR_ALL SIZE_MAX
#define MIN_SWEEP_COUNT 256

KP_SHIM_SEMAPHORE(kprof_opencl, complete);

struct command {
    STAILQ_ENTRY(command) link;
    cl_event event;
    uint64_t id;
};

STAILQ_HEAD(commands, command);

static struct {
    pthread_mutex_t lock;
    struct commands list;      /* oldest first; a collector takes it away while it works */
    atomic_size_t count;       /* also those that collectors hold */
    atomic_size_t sweep_count; /* at this many, look at them all: the oldest may be stuck */
    atomic_uint collectors;
    atomic_uint waits;
} pending = {.lock = PTHREAD_MUTEX_INITIALIZER, .list = STAILQ_HEAD_INITIALIZER(pending.list)};

static uint64_t moment(cl_event event, cl_profiling_info which)
{
    cl_ulong time = 0;

    return next.clGetEventProfilingInfo(event, which, sizeof(time), &time, NULL) ? 0 : time;
}

/* False if it is still running. */
static bool report(const struct command *command)
{
    struct kp_shim_command record = {.id = command->id};
    cl_int status = CL_INVALID_EVENT;

    next.clGetEventInfo(command->event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof(status), &status,
                        NULL);
    if (status > CL_COMPLETE)
        return false;
    if (status == CL_COMPLETE) {
        record.queued_ns = moment(command->event, CL_PROFILING_COMMAND_QUEUED);
        record.start_ns = moment(command->event, CL_PROFILING_COMMAND_START);
        record.end_ns = moment(command->event, CL_PROFILING_COMMAND_END);
    }
    KP_SHIM_SEND(kprof_opencl, complete, &record);
    next.clReleaseEvent(command->event);
    return true;
}

static void collect_once(size_t patience)
{
    struct commands taken = STAILQ_HEAD_INITIALIZER(taken);
    struct commands kept = STAILQ_HEAD_INITIALIZER(kept);

    pthread_mutex_lock(&pending.lock);
    STAILQ_CONCAT(&taken, &pending.list);
    pthread_mutex_unlock(&pending.lock);
    while (patience && !STAILQ_EMPTY(&taken)) {
        struct command *command = STAILQ_FIRST(&taken);

        STAILQ_REMOVE_HEAD(&taken, link);
        if (report(command)) {
            free(command);
            pending.count--;
        } else {
            STAILQ_INSERT_TAIL(&kept, command, link);
            patience--;
        }
    }
    STAILQ_CONCAT(&kept, &taken);
    pthread_mutex_lock(&pending.lock);
    STAILQ_CONCAT(&kept, &pending.list);
    STAILQ_CONCAT(&pending.list, &kept);
    pthread_mutex_unlock(&pending.lock);
}

static void collect(size_t patience)
{
    unsigned waits = pending.waits;

    pending.collectors++;
    collect_once(patience);
    /* Another thread's wait ended while we held the list, so it could not look at that. */
    if (waits != pending.waits)
        collect_once(PATIENCE_AT_WAIT);
    pending.collectors--;
}

void pending_poll(void)
{
    size_t count = pending.count;

    if (!count)
        return;
    bool is_sweep = count >= MIN_SWEEP_COUNT && count >= pending.sweep_count;
    collect(is_sweep ? PATIENCE_FOR_ALL : PATIENCE_AT_ENQUEUE);
    if (is_sweep || 2 * count < pending.sweep_count)
        pending.sweep_count = 2 * pending.count;
}

void pending_waited(void)
{
    if (!pending.count)
        return;
    pending.waits++;
    collect(PATIENCE_AT_WAIT);
}

/* Commands that still run are not waited for: the program did not wait for them either. */
static void at_exit(void)
{
    if (!pending.count || !KP_SHIM_IS_HEARD(kprof_opencl, complete))
        return;
    for (int tries = 0; pending.collectors && tries < 200; tries++)
        usleep(1000);
    collect(PATIENCE_FOR_ALL);
}

/* The runtime's threads stayed behind, so a child must not touch its events. */
static void in_child(void)
{
    pthread_mutex_init(&pending.lock, NULL);
    STAILQ_INIT(&pending.list);
    pending.count = 0;
    pending.collectors = 0;
}

/* As late as this, so that it runs before the runtime's own handlers. */
static void register_handlers(void)
{
    atexit(at_exit);
    pthread_atfork(NULL, NULL, in_child);
}

void pending_add(cl_event event, uint64_t id)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct command *command = malloc(sizeof(*command));

    if (!command) {
        next.clReleaseEvent(event);
        return;
    }
    pthread_once(&once, register_handlers);
    *command = (struct command){.event = event, .id = id};
    pending.count++;
    pthread_mutex_lock(&pending.lock);
    STAILQ_INSERT_TAIL(&pending.list, command, link);
    pthread_mutex_unlock(&pending.lock);
}

bool pending_holds(cl_event event)
{
    if (!pending.count)
        return false;
    pthread_mutex_lock(&pending.lock);
    const struct command *command = STAILQ_FIRST(&pending.list);
    while (command && command->event != event)
        command = STAILQ_NEXT(command, link);
    pthread_mutex_unlock(&pending.lock);
    return command != NULL;
}
