/*
 * workload SUBJECT DEPTH THREADS: for each line "CALLS RATE" of its input, calls the subject that
 * often on each thread, DEPTH frames down and at most RATE times a second (0: flat out), then
 * prints the nanoseconds that one call took.
 */
#define CL_TARGET_OPENCL_VERSION 300
#include "base/clock.h"

#include <CL/cl_icd.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define THREADS_MAX 64
#define PACED_BATCH 100

long endbr_leaf(long value);
long push_leaf(long value);
long endbr_indirect(long value);
long push_indirect(long value);
long endbr_direct(long value);
long push_direct(long value);

struct job {
    long (*subject)(long);
    long depth;
    long calls;
    long rate;
};

static long identity(long value)
{
    return value;
}

long (*callback)(long) = identity;

/* Nothing takes the address of these two subjects, so all their callers are known. */
static long call_endbr_direct(long value)
{
    return endbr_direct(value) > 0 ? value : callback(value);
}

static long call_push_direct(long value)
{
    return push_direct(value) > 0 ? value : callback(value);
}

static cl_int accept_launch(void)
{
    return CL_SUCCESS;
}

/* A test double stands behind the real ICD loader, so that only the probes take time. */
static long enqueue(long value)
{
    static const cl_icd_dispatch runtime = {.clEnqueueNDRangeKernel = (void *)accept_launch};
    static const cl_icd_dispatch *handle = &runtime;
    const size_t items = 1024;

    return value + clEnqueueNDRangeKernel((cl_command_queue)&handle, (cl_kernel)&handle, 1, NULL,
                                          &items, NULL, 0, NULL, NULL);
}

static void sleep_until(uint64_t ns)
{
    struct timespec until = {(time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S)};

    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

__attribute__((noinline)) static long descend(const struct job *job, long depth)
{
    volatile long sum = depth > 1 ? descend(job, depth - 1) : 0;
    uint64_t start_ns = monotonic_ns();

    for (long call = 0; depth <= 1 && call < job->calls; call++) {
        sum += job->subject(call);
        if (job->rate && call % PACED_BATCH == 0)
            sleep_until(start_ns + (uint64_t)call * NS_PER_S / (uint64_t)job->rate);
    }
    return sum;
}

static void *run(void *job)
{
    descend(job, ((struct job *)job)->depth);
    return NULL;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        long (*subject)(long);
    } subjects[] = {
        {"endbr_leaf", endbr_leaf},          {"push_leaf", push_leaf},
        {"endbr_indirect", endbr_indirect},  {"push_indirect", push_indirect},
        {"endbr_direct", call_endbr_direct}, {"push_direct", call_push_direct},
        {"clEnqueueNDRangeKernel", enqueue},
    };
    struct job job = {.depth = argc == 4 ? strtol(argv[2], NULL, 10) : 0};
    long thread_count = argc == 4 ? strtol(argv[3], NULL, 10) : 0;
    pthread_t threads[THREADS_MAX];
    char line[64];

    for (size_t i = 0; argc == 4 && i < sizeof(subjects) / sizeof(*subjects); i++)
        if (strcmp(argv[1], subjects[i].name) == 0)
            job.subject = subjects[i].subject;
    if (!job.subject || thread_count < 1 || thread_count > THREADS_MAX)
        return 2;
    setlinebuf(stdout);
    puts("ready");
    while (fgets(line, sizeof(line), stdin)) {
        char *rest = NULL;
        uint64_t start_ns = monotonic_ns();

        job.calls = strtol(line, &rest, 10);
        job.rate = strtol(rest, NULL, 10);
        for (long i = 1; i < thread_count; i++)
            pthread_create(&threads[i], NULL, run, &job);
        run(&job);
        for (long i = 1; i < thread_count; i++)
            pthread_join(threads[i], NULL);
        printf("%.1f\n", (double)(monotonic_ns() - start_ns) / (double)job.calls);
    }
    return 0;
}
