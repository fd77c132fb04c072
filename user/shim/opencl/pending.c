#include "shim/opencl/pending.h"

#include "base/clock.h"
#include "gpu/device_clock.h"

#include <pthread.h>
#include <sys/queue.h>
#include <unistd.h>

/* How many running commands to pass over in the search for ended ones. */
#define LOOKAHEAD_AT_ENQUEUE 1
#define LOOKAHEAD_AT_WAIT 16
#define LOOKAHEAD_ALL SIZE_MAX
/* Commands behind a running one on an ordered queue are skipped. So many count as one. */
#define SKIPS_PER_QUESTION 64
#define MAX_PASSES 16
#define MIN_SWEEP_COUNT 256

struct watched_command {
    TAILQ_ENTRY(watched_command) link;
    struct pending_command pending;
    bool calls_back;
};

TAILQ_HEAD(commands, watched_command);

static struct {
    pthread_mutex_t lock;
    struct commands list;      /* oldest first; a collector takes it away while it works */
    atomic_size_t count;       /* also those that collectors hold */
    atomic_size_t sweep_count; /* at this many, look at them all: the oldest may be stuck */
    atomic_uint collectors;
    atomic_uint waits;
    atomic_uint releases;
    atomic_bool has_ended;
    atomic_bool expects_destructors;
} pending = {.lock = PTHREAD_MUTEX_INITIALIZER, .list = TAILQ_HEAD_INITIALIZER(pending.list)};

static uint64_t moment(const struct pending_command *command, cl_profiling_info which)
{
    cl_ulong time = 0;
    cl_int status =
        command->next->clGetEventProfilingInfo(command->event, which, sizeof(time), &time, NULL);

    return status == CL_SUCCESS ? time : 0;
}

/*
 * False if it is still running. An event has no end until it is complete, so that one question
 * serves for most. Where calls come too fast even for stacks, a command that has ended within
 * its call does without the finer points that place it on the timeline.
 */
static bool report(struct pending_command *command, bool is_in_its_call)
{
    struct kp_execution_entry *execution = &command->execution;
    cl_int status = CL_COMPLETE;

    execution->end_ns = moment(command, CL_PROFILING_COMMAND_END);
    bool has_end = execution->end_ns >= YOUNGEST_CLOCK_NS;
    if (!has_end && command->next->clGetEventInfo(command->event, CL_EVENT_COMMAND_EXECUTION_STATUS,
                                                  sizeof(status), &status, NULL) != CL_SUCCESS)
        status = CL_INVALID_EVENT;
    if (status > CL_COMPLETE)
        return false;
    if (status == CL_COMPLETE) {
        bool skips_details = has_end && is_in_its_call && command->is_stack_skipped;

        execution->end_ns = has_end ? execution->end_ns : moment(command, CL_PROFILING_COMMAND_END);
        execution->start_ns = moment(command, CL_PROFILING_COMMAND_START);
        execution->queued_ns = skips_details ? 0 : moment(command, CL_PROFILING_COMMAND_QUEUED);
        execution->seen_ns = skips_details ? KP_SEEN_BY_NOW : monotonic_ns();
    }
    if (sender_is_in_session(command->session))
        sender_execution(execution);
    return true;
}

static void release_command(const struct pending_command *command, bool event_is_ours)
{
    if (event_is_ours)
        command->next->clReleaseEvent(command->event);
    if (command->twin)
        twin_release(command->twin);
}

static void take_list(struct commands *taken)
{
    TAILQ_INIT(taken);
    pthread_mutex_lock(&pending.lock);
    TAILQ_CONCAT(taken, &pending.list, link);
    pthread_mutex_unlock(&pending.lock);
}

static void put_back(struct commands *taken)
{
    pthread_mutex_lock(&pending.lock);
    TAILQ_CONCAT(taken, &pending.list, link);
    TAILQ_CONCAT(&pending.list, taken, link);
    pthread_mutex_unlock(&pending.lock);
}

static void collect_once(size_t lookahead)
{
    struct commands taken;
    uint64_t stalled_queue = 0;
    size_t skips = 0;

    take_list(&taken);
    for (struct watched_command *command = TAILQ_FIRST(&taken), *later; lookahead && command;
         command = later) {
        const struct kp_subject *subject = &command->pending.execution.subject;

        later = TAILQ_NEXT(command, link);
        if (subject->queue == stalled_queue && lookahead <= LOOKAHEAD_AT_WAIT) {
            lookahead -= ++skips % SKIPS_PER_QUESTION == 0;
        } else if (report(&command->pending, false)) {
            TAILQ_REMOVE(&taken, command, link);
            release_command(&command->pending, true);
            free(command);
            pending.count--;
        } else {
            stalled_queue =
                subject->head.flags & KP_ENTRY_IN_ORDER ? subject->queue : stalled_queue;
            lookahead--;
        }
    }
    put_back(&taken);
}

static void on_end(cl_event event, cl_int status, void *unused)
{
    (void)event, (void)status, (void)unused;
    if (!pending.has_ended)
        pending_waited();
}

/* Those without a callback are the newest, unless the list was put together from two. */
static void set_callbacks(bool looks_at_all)
{
    struct commands taken;

    take_list(&taken);
    for (struct watched_command *command = TAILQ_LAST(&taken, commands);
         command && (looks_at_all || !command->calls_back);
         command = TAILQ_PREV(command, commands, link)) {
        if (!command->calls_back)
            command->pending.next->clSetEventCallback(command->pending.event, CL_COMPLETE, on_end,
                                                      NULL);
        command->calls_back = true;
    }
    put_back(&taken);
}

/* A wait or a release that comes while we hold the list cannot look at it, so we do that for it. */
SELDOM static void collect(size_t lookahead)
{
    unsigned releases = pending.releases;

    pending.collectors++;
    for (int pass = 0; pass < MAX_PASSES; pass++) {
        unsigned waits = pending.waits;

        if (releases != pending.releases) {
            releases = pending.releases;
            set_callbacks(true);
        }
        collect_once(pass ? LOOKAHEAD_AT_WAIT : lookahead);
        if (waits == pending.waits && releases == pending.releases)
            break;
    }
    pending.collectors--;
}

void pending_poll(void)
{
    size_t count = pending.count;

    if (!count)
        return;
    bool is_sweep = count >= MIN_SWEEP_COUNT && count >= pending.sweep_count;
    collect(is_sweep ? LOOKAHEAD_ALL : LOOKAHEAD_AT_ENQUEUE);
    if (is_sweep || 2 * count < pending.sweep_count)
        pending.sweep_count = 2 * pending.count;
}

void pending_waited(void)
{
    if (!pending.count)
        return;
    pending.waits++;
    collect(LOOKAHEAD_AT_WAIT);
}

void pending_expect_destructors(void)
{
    pending.expects_destructors = true;
}

void pending_object_released(void)
{
    if (!pending.expects_destructors || !pending.count)
        return;
    pending.releases++;
    pending.collectors++;
    set_callbacks(false);
    pending.collectors--;
    /* A callback that came meanwhile found no list. */
    pending_waited();
}

/* Commands that still run are not waited for: the program did not wait for them either. */
void pending_end(void)
{
    if (atomic_exchange(&pending.has_ended, true) || !pending.count || !sender_session())
        return;
    for (int tries = 0; pending.collectors && tries < 200; tries++)
        usleep(1000);
    collect(LOOKAHEAD_ALL);
}

/* The runtime's threads stayed behind, so a child must not touch its events. */
static void in_child(void)
{
    pthread_mutex_init(&pending.lock, NULL);
    TAILQ_INIT(&pending.list);
    pending.count = 0;
    pending.collectors = 0;
}

/* The handler is registered late, so that it runs before the runtime's own. */
static void register_handlers(void)
{
    atexit(pending_end);
    pthread_atfork(NULL, NULL, in_child);
}

SELDOM static void keep(const struct pending_command *added, bool event_is_ours)
{
    static atomic_bool has_handlers;
    struct watched_command *command = malloc(sizeof(*command));

    if (!command || (!event_is_ours && added->next->clRetainEvent(added->event) != CL_SUCCESS)) {
        release_command(added, event_is_ours);
        free(command);
        return;
    }
    once_or_more(&has_handlers, register_handlers);
    *command = (struct watched_command){.pending = *added};
    pending.count++;
    pthread_mutex_lock(&pending.lock);
    TAILQ_INSERT_TAIL(&pending.list, command, link);
    pthread_mutex_unlock(&pending.lock);
}

void pending_add(struct pending_command *command, bool event_is_ours)
{
    pending_poll();
    /* On a device that keeps up with the host, no command ever needs the list. */
    if (!pending.count && report(command, true))
        release_command(command, event_is_ours);
    else
        keep(command, event_is_ours);
}

bool pending_holds(cl_event event)
{
    if (!pending.count)
        return false;
    pthread_mutex_lock(&pending.lock);
    const struct watched_command *command = TAILQ_FIRST(&pending.list);
    while (command && command->pending.event != event)
        command = TAILQ_NEXT(command, link);
    pthread_mutex_unlock(&pending.lock);
    return command != NULL;
}
