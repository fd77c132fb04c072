/*
 * The driver loads this library (CUDA_INJECTION64_PATH) during cuInit, or --inject does later.
 * While no tool listens, CUPTI is not even loaded and no call passes through here: one thread looks
 * at the channel ten times a second. It starts CUPTI when a tool comes, flushes it, and stops it.
 */
#include "base/clock.h"
#include "devices.h"
#include "library.h"
#include "shim/common/sender.h"
#include "tracing.h"

#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define TICK_NS (100 * NS_PER_MS)
/* While cuInit has not returned, after which the first launch needs the cards' names. */
#define EAGER_TICK_NS (2 * NS_PER_MS)
#define EAGER_FOR_NS (10 * NS_PER_S)
#define SLOW_START_NS NS_PER_S
/* At exit. CUPTI's flushes have deadlocked, and it has taken 15 s to start. */
#define FLUSH_TIMEOUT_NS (2 * NS_PER_S)
#define START_TIMEOUT_NS (30 * NS_PER_S)

/* Each has one waiter. glibc's own can wait by the monotonic clock only from 2.30. */
struct semaphore {
    _Atomic uint32_t count;
};

static struct {
    pid_t pid;
    _Atomic uint32_t session; /* the one that CUPTI was started for */
    atomic_bool is_busy;      /* the watcher is at work for a listener, or about to look for one */
    atomic_bool is_starting;
    atomic_bool is_exiting;
    uint64_t started_ns;
    struct semaphore wake_up;
    struct semaphore started;
    struct semaphore done;
} shim;

static void post(struct semaphore *semaphore)
{
    semaphore->count++;
    syscall(SYS_futex, &semaphore->count, FUTEX_WAKE_PRIVATE, 1);
}

static bool await(struct semaphore *semaphore, uint64_t timeout_ns)
{
    const uint64_t end_ns = monotonic_ns() + timeout_ns;
    const struct timespec end = {(time_t)(end_ns / NS_PER_S), (long)(end_ns % NS_PER_S)};

    while (!semaphore->count)
        if (syscall(SYS_futex, &semaphore->count, FUTEX_WAIT_BITSET_PRIVATE, 0, &end, NULL,
                    FUTEX_BITSET_MATCH_ANY) != 0 &&
            errno != EINTR && errno != EAGAIN)
            return false;
    semaphore->count--;
    return true;
}

/* The program's signals must not be delivered to it. Returns an errno value. */
static int spawn(void *(*run)(void *))
{
    pthread_t thread;
    sigset_t all;
    sigset_t before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int error = pthread_create(&thread, NULL, run, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!error)
        pthread_detach(thread);
    return error;
}

/* CUPTI's own exit handlers must not run while it starts, nor before its last flush. */
static void finish(void)
{
    tracing_never_finalize();
    /* A forked child has neither the thread nor a usable driver. */
    if (getpid() != shim.pid || atomic_exchange(&shim.is_exiting, true) ||
        (!shim.is_busy && !shim.session))
        return;
    const uint64_t end_ns = monotonic_ns() + START_TIMEOUT_NS;
    post(&shim.wake_up);
    for (bool was_starting = true; was_starting && monotonic_ns() < end_ns;) {
        was_starting = shim.is_starting;
        if (await(&shim.done, FLUSH_TIMEOUT_NS))
            return;
    }
    sender_notice("CUPTI did not hand over its last records when the program ended, so some CUDA "
                  "commands have no device time");
}

static void start(void)
{
    tracing_start(finish);
    shim.started_ns = monotonic_ns();
}

static void *start_aside(void *unused)
{
    devices_learn();
    start();
    post(&shim.started);
    return unused;
}

/* On yet another thread, so that a tool that ends meanwhile learns why it has no times. */
static void start_late(uint32_t session)
{
    const uint64_t began_ns = monotonic_ns();

    shim.is_starting = true;
    if (spawn(start_aside) != 0)
        start_aside(NULL);
    while (!await(&shim.started, TICK_NS)) {
        if (!(sender_wants() & KP_WANTS_END))
            continue;
        sender_notice("CUDA commands have no device times, since CUPTI was still starting when "
                      "tracing ended; that can take 15 s, so trace for longer");
        sender_ended(session);
    }
    shim.is_starting = false;
    if (monotonic_ns() - began_ns > SLOW_START_NS)
        sender_notice("CUPTI took more than a second to start, and the CUDA commands until then "
                      "have no device time");
}

static void follow_listener(void)
{
    const uint32_t session = sender_session();

    if (shim.session && shim.session != session) {
        /* A tool that has come meanwhile counts on us already, so the calls must go on. */
        (session ? tracing_end : tracing_stop)();
        shim.session = 0;
    }
    if (session && !shim.session && !(sender_wants() & KP_WANTS_END)) {
        shim.session = session;
        start_late(session);
    }
    if (!(sender_wants() & KP_WANTS_END)) {
        if (shim.session)
            tracing_tick();
        return;
    }
    tracing_warn_of_leftovers();
    if (shim.session)
        tracing_end();
    sender_ended(session);
}

static void *watch(void *unused)
{
    pthread_setname_np(pthread_self(), "kprof-cupti");
    for (shim.is_busy = true; !shim.is_exiting; shim.is_busy = true) {
        const bool is_eager =
            shim.session && !devices_learn() && monotonic_ns() < shim.started_ns + EAGER_FOR_NS;

        follow_listener();
        shim.is_busy = false;
        await(&shim.wake_up, is_eager ? EAGER_TICK_NS : TICK_NS);
    }
    if (shim.session) {
        devices_learn();
        tracing_end();
        sender_ended(shim.session);
    }
    post(&shim.done);
    return unused;
}

static void in_child(void)
{
    cupti_lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    sender_serve(0);
}

/* Returns an errno value. */
static int initialise(bool can_wait)
{
    static atomic_flag has_begun = ATOMIC_FLAG_INIT;

    if (atomic_flag_test_and_set(&has_begun))
        return 0;
    if (!sender_open(0, true))
        return ENOMEM;
    shim.pid = getpid();
    pthread_atfork(NULL, NULL, in_child);
    atexit(finish);
    shim.session = can_wait ? sender_session() : 0;
    if (shim.session)
        start();
    return spawn(watch);
}

/* A started command waits for CUPTI here, so that its first kernel has a time. */
EXPORTED int InitializeInjection(void)
{
    const int saved_errno = errno;

    initialise(true);
    errno = saved_errno;
    return 1;
}

EXPORTED int kprof_inject(const void *api_function)
{
    (void)api_function;
    return initialise(false);
}
