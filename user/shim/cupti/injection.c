/*
 * The driver loads this library (CUDA_INJECTION64_PATH) during cuInit. While no tool listens to
 * its probes, CUPTI is not even loaded and no call passes through here: one thread looks at a
 * semaphore ten times a second. It starts CUPTI when a tool comes, flushes it, and stops it again.
 */
#include "calls.h"
#include "library.h"
#include "probes.h"
#include "records.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define TICK_US 100000

enum state {
    IDLE,
    RECORDING,
    REFUSED, /* until the tool leaves: trying again could take CUPTI from its user */
    EXITING,
};

static struct {
    pthread_mutex_t lock;
    enum state state;
    pid_t pid;
    CUpti_SubscriberHandle subscriber;
    char refusal[256];
} shim = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void refuse(const char *reason, const char *detail)
{
    snprintf(shim.refusal, sizeof(shim.refusal), "CUDA commands get no device times: %s%s", reason,
             detail);
    shim.state = REFUSED;
}

static void refuse_for(CUptiResult result)
{
    const char *name = "an unknown error";

    cupti.cuptiGetResultString(result, &name);
    if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
        refuse("another tool holds CUPTI, which serves one at a time", "");
    else
        refuse("CUPTI may not suit this driver or device, since it failed with ", name);
}

static void stop(void)
{
    records_stop();
    cupti.cuptiUnsubscribe(shim.subscriber);
}

static void finish(void)
{
    /* A forked child has neither the thread nor a usable driver, and may have the lock held. */
    if (getpid() != shim.pid)
        return;
    pthread_mutex_lock(&shim.lock);
    if (shim.state == RECORDING) {
        records_learn_devices();
        cupti.cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    } else if (shim.state == REFUSED) {
        send_notice(shim.refusal);
    }
    shim.state = EXITING;
    pthread_mutex_unlock(&shim.lock);
}

static void start(void)
{
    const char *problem = cupti_load();

    if (problem) {
        refuse(problem, "");
        return;
    }
    CUptiResult result = calls_subscribe(&shim.subscriber);
    if (result == CUPTI_SUCCESS && (result = records_start()) != CUPTI_SUCCESS)
        stop();
    if (result != CUPTI_SUCCESS) {
        refuse_for(result);
        return;
    }
    /* Handlers run last to first, and this one must run before those that CUPTI has just added. */
    atexit(finish);
    shim.state = RECORDING;
}

static void follow_listener(void)
{
    const bool is_heard = KP_SHIM_IS_HEARD(kprof_cuda, complete);

    if (is_heard && shim.state == IDLE)
        start();
    if (!is_heard && shim.state == RECORDING)
        stop();
    if (!is_heard && shim.state != EXITING)
        shim.state = IDLE;
    /* Repeated, since a tool counts only from when its last probe is in place. */
    if (shim.state == REFUSED)
        send_notice(shim.refusal);
}

static void *watch(void *unused)
{
    for (bool goes_on = true; goes_on;) {
        usleep(TICK_US);
        pthread_mutex_lock(&shim.lock);
        follow_listener();
        if (shim.state == RECORDING) {
            records_learn_devices();
            cupti.cuptiActivityFlushAll(0);
        }
        goes_on = shim.state != EXITING;
        pthread_mutex_unlock(&shim.lock);
    }
    return unused;
}

/* The program's signals must not be delivered to it. */
static void start_watcher(void)
{
    pthread_t thread;
    sigset_t all;
    sigset_t before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, watch, NULL) == 0) {
        pthread_setname_np(thread, "kprof-cupti");
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void initialise(void)
{
    shim.pid = getpid();
    atexit(finish);
    follow_listener();
    start_watcher();
}

EXPORTED int InitializeInjection(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const int saved_errno = errno;

    pthread_once(&once, initialise);
    errno = saved_errno;
    return 1;
}
