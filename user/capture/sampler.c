#include "capture/sampler.h"

#include "base/clock.h"
#include "base/log.h"
#include "capture/features.h"
#include "process/process.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ANY (-1)
#define ATTEMPTS 5
#define BRIEF_RUNS_SHARE 0.05 /* of one CPU */

struct sampler {
    int program_fd;
    unsigned hz; /* of the timers that run */
    struct sample_rate rate;
    bool has_tried_cpus;
    GHashTable *timers; /* process id or ANY -> GArray of file descriptors */
};

static void close_timer(void *fd)
{
    close(*(int *)fd);
}

static GArray *timers_new(void)
{
    GArray *timers = g_array_new(FALSE, FALSE, sizeof(int));

    g_array_set_clear_func(timers, close_timer);
    return timers;
}

struct sampler *sampler_new(int program_fd, unsigned hz)
{
    struct sampler *sampler = g_new0(struct sampler, 1);

    sampler->program_fd = program_fd;
    sampler->hz = hz ?: SAMPLER_DEFAULT_HZ;
    sampler->rate.fixed_hz = hz;
    sampler->timers = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    return sampler;
}

void sampler_free(struct sampler *sampler)
{
    if (!sampler)
        return;
    g_hash_table_unref(sampler->timers);
    g_free(sampler);
}

static bool explain_failure(int code, GError **error)
{
    g_autofree char *advice = NULL;

    if (code == EACCES || code == EPERM)
        advice = sampling_advice();
    if (code == EMFILE)
        advice = g_strdup("each thread takes a file descriptor, so raise `ulimit -n`");
    return fail(error, "cannot sample the CPU: %s%s%s", g_strerror(code), advice ? "; " : "",
                advice ?: "");
}

/* The software clock works in virtual machines too, which often have no cycle counter. */
static bool start_timer(struct sampler *sampler, unsigned hz, pid_t thread, int cpu, GArray *timers,
                        GError **error)
{
    struct perf_event_attr attributes = {
        .size = sizeof(attributes),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = NS_PER_S / hz,
        .exclude_idle = true,
        .inherit = thread != ANY,
        .inherit_thread = thread != ANY,
    };
    int fd = (int)syscall(SYS_perf_event_open, &attributes, thread, cpu, -1, PERF_FLAG_FD_CLOEXEC);

    if (fd >= 0)
        g_array_append_val(timers, fd);
    if (fd >= 0 && ioctl(fd, PERF_EVENT_IOC_SET_BPF, sampler->program_fd) == 0)
        return true;
    /* The thread has exited, or the CPU is offline. */
    if (errno == ESRCH || errno == ENODEV)
        return true;
    return explain_failure(errno, error);
}

static bool has_new_thread(pid_t pid, const GArray *before)
{
    g_autoptr(GArray) now = process_threads(pid);
    g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);

    for (const pid_t *thread = (pid_t *)before->data; *thread; thread++)
        g_hash_table_add(known, GINT_TO_POINTER(*thread));
    for (const pid_t *thread = (pid_t *)now->data; *thread; thread++)
        if (!g_hash_table_contains(known, GINT_TO_POINTER(*thread)))
            return true;
    return false;
}

/* The kernel drops the samples beyond its rate without a word, and may lower that by itself. */
static bool check_rate(const struct sampler *sampler, GError **error)
{
    g_autofree char *text = NULL;

    if (!g_file_get_contents("/proc/sys/kernel/perf_event_max_sample_rate", &text, NULL, NULL) ||
        strtoul(text, NULL, 10) >= sampler->hz)
        return true;
    return fail(error,
                "the kernel allows only %s samples a second, so CPU samples are missing; lower "
                "--cpu, or raise the sysctl kernel.perf_event_max_sample_rate",
                g_strchomp(text));
}

bool sampler_add_process(struct sampler *sampler, pid_t pid, GError **error)
{
    if (g_hash_table_contains(sampler->timers, GINT_TO_POINTER(pid)) ||
        g_hash_table_contains(sampler->timers, GINT_TO_POINTER(ANY)))
        return true;

    g_autoptr(GArray) timers = timers_new();
    bool is_whole = false;

    /*
     * A thread that starts meanwhile may or may not inherit a timer, and a second one would count
     * it twice. So start over when one has appeared.
     */
    for (int attempt = 0; attempt < ATTEMPTS && !is_whole; attempt++) {
        g_array_set_size(timers, 0);
        g_autoptr(GArray) threads = process_threads(pid);

        for (const pid_t *thread = (pid_t *)threads->data; *thread; thread++)
            if (!start_timer(sampler, sampler->hz, *thread, ANY, timers, error))
                return false;
        is_whole = !has_new_thread(pid, threads);
    }
    g_hash_table_insert(sampler->timers, GINT_TO_POINTER(pid), g_steal_pointer(&timers));
    if (!is_whole)
        return fail(error, "threads kept starting while sampling began; some may have no samples");
    return check_rate(sampler, error);
}

void sampler_remove_process(struct sampler *sampler, pid_t pid)
{
    g_hash_table_remove(sampler->timers, GINT_TO_POINTER(pid));
}

/* If that fails, the timers that were running go on. */
static bool switch_to_cpus(struct sampler *sampler, unsigned hz, GError **error)
{
    g_autoptr(GArray) timers = timers_new();
    long cpu_count = sysconf(_SC_NPROCESSORS_CONF);

    sampler->has_tried_cpus = true;
    for (int cpu = 0; cpu < cpu_count; cpu++) {
        if (!start_timer(sampler, hz, ANY, cpu, timers, error))
            return false;
    }
    sampler->hz = hz;
    g_hash_table_remove_all(sampler->timers);
    g_hash_table_insert(sampler->timers, GINT_TO_POINTER(ANY), g_steal_pointer(&timers));
    return true;
}

bool sampler_add_everything(struct sampler *sampler, GError **error)
{
    return switch_to_cpus(sampler, sampler->hz, error) && check_rate(sampler, error);
}

static void change_rate(struct sampler *sampler, unsigned hz)
{
    g_autoptr(GError) error = NULL;

    if (!switch_to_cpus(sampler, hz, &error))
        sampler->rate.fixed_hz = sampler->hz;
    log_debug(LOG_PROBES, "to suit the cost of the stacks, each CPU samples at %u Hz: %s", hz,
              error ? error->message : "done");
}

static void spare_switches(struct sampler *sampler)
{
    g_autoptr(GError) error = NULL;

    switch_to_cpus(sampler, sampler->hz, &error);
    log_debug(LOG_PROBES, "threads switch often, so each CPU gets a timer in their place: %s",
              error ? error->message : "done");
}

bool sampler_adapt(struct sampler *sampler, const struct kp_sampling_costs *costs,
                   uint64_t elapsed_ns, GError **error)
{
    bool was_crowded = sampler->rate.was_crowded;
    unsigned hz = sample_rate_update(&sampler->rate, costs->handler_ns, costs->sampled_ns);

    if (hz != sampler->hz)
        change_rate(sampler, hz);
    if (!sampler->has_tried_cpus &&
        (double)costs->brief_runs_ns >= BRIEF_RUNS_SHARE * (double)elapsed_ns)
        spare_switches(sampler);
    return sampler->rate.was_crowded == was_crowded ||
           fail(error, "at times, walking the stacks of CPU samples took over half of the sampled "
                       "time: that slowed the targets, counts as their CPU time, and can leave "
                       "samples out; give a lower rate, such as --cpu=99");
}
