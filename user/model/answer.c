/* Each kind of run has a rule, and the first that has something to say gives the answer. */
#include "model/answer.h"

#include "model/advice.h"
#include "model/partial.h"
#include "model/verdict.h"

/* Traced calls that fill less of the run than this say little about it. */
#define TELLING_SHARE 0.1

/* It leaves the headline empty if it does not apply. */
typedef void answer_rule(const struct report *report, GString *headline, struct advice *advice);

static double kernel_time(const struct row *row)
{
    return row->operation->kind == KIND_KERNEL ? (double)row->device.total_ns : 0;
}

static double transfer_time(const struct row *row)
{
    return row->operation->kind == KIND_TRANSFER ? (double)row->device.total_ns : 0;
}

static double command_time(const struct row *row)
{
    return kernel_time(row) + transfer_time(row);
}

static double launches(const struct row *row)
{
    return row->operation->kind == KIND_KERNEL ? (double)row->count : 0;
}

static double self_time(const struct row *row)
{
    return (double)row->self_ns;
}

static double calls(const struct row *row)
{
    return (double)row->count;
}

static void advise_of_row(struct advice *advice, const struct report *report, const struct row *row)
{
    g_autofree char *partial = partial_words(row->partiality.covered_share);

    if (partial)
        advise(advice, " That row is %s.", partial);
    else if (report->dropped_operations)
        advise(advice, " A partial row may have more.");
    advice->evidence = row;
}

static void advise_largest_command(struct advice *advice, const struct report *report,
                                   const struct row *row)
{
    if (!row)
        return;
    advise(advice, " %s has %.1f%% of the measured device time: %s in %s run%s.", row->title,
           100 * row->device_share, time_text(advice, row->device.total_ns),
           count_text(advice, row->device.count), row->device.count == 1 ? "" : "s");
    advise_of_row(advice, report, row);
}

static const struct device_use *busiest_device(const struct report *report)
{
    const struct device_use *best = NULL;

    for (guint i = 0; i < report->devices->len; i++) {
        const struct device_use *device = &g_array_index(report->devices, struct device_use, i);

        best = device->busy_ns > (best ? best->busy_ns : 0) ? device : best;
    }
    return best;
}

static void answer_by_bound(const struct report *report, GString *headline, struct advice *advice)
{
    const struct device_use *device = busiest_device(report);

    if (!device || !device->verdict)
        return;
    enum device_bound bound = device->whole.bound_by;
    bool is_in_step = bound == BOUND_HOST && device->steady.bound_by == BOUND_HOST &&
                      steady_state_decides(device) && device->step.name;

    g_string_printf(headline, "Bound by %s", device_bound_words(bound));
    if (is_in_step && 2 * device->step.steady_ns > device_split_idle_ns(&device->steady))
        g_string_append_printf(headline, ": %s starves the device", device->step.name);
    advise(advice, "The %sdevice was ", report->devices->len > 1 ? "busiest " : "");
    advise_idle_share(advice, device);
    advice->evidence = device;
    if (is_in_step)
        advise_idle_step(advice, device);
    else if (bound == BOUND_BUILDS)
        advise(advice, " Builds kept it idle for %s.", time_text(advice, device->whole.builds_ns));
    else if (bound == BOUND_KERNELS || bound == BOUND_TRANSFERS)
        advise_largest_command(
            advice, report,
            best_row(report, bound == BOUND_KERNELS ? kernel_time : transfer_time, NULL));
}

static void answer_by_device_time(const struct report *report, GString *headline,
                                  struct advice *advice)
{
    const struct device_use *device = busiest_device(report);
    const struct row *row = best_row(report, command_time, NULL);

    if (!row)
        return;
    g_string_printf(headline, "Of the timed commands, %s has the most device time", row->title);
    advise(advice, "What bounds the device is not known");
    if (device && device->gap)
        advise(advice, ", since %s", device->gap);
    advise(advice, ".");
    advise_largest_command(advice, report, row);
}

static void answer_by_launches(const struct report *report, GString *headline,
                               struct advice *advice)
{
    const struct row *row = best_row(report, launches, NULL);

    if (!row)
        return;
    g_string_assign(headline, "Kernels were counted, but not timed on the device");
    advise(advice,
           "%s was launched most often (%s launches). A kernel's time here is only the time to "
           "queue it; --inject or `kprof-bpf -- CMD` measures the device.",
           row->title, count_text(advice, row->count));
    advise_of_row(advice, report, row);
}

static void answer_by_self_time(const struct report *report, GString *headline,
                                struct advice *advice)
{
    const struct row *row = best_row(report, self_time, NULL);

    if (!row || ((report->cpu_samples || report->threads->len) &&
                 (double)row->self_ns < TELLING_SHARE * (double)report->duration_ns))
        return;
    g_string_printf(headline, "Of the traced calls, %s has the most self time", row->title);
    advise(advice, "It has %s in %s call%s, ", time_text(advice, row->self_ns),
           count_text(advice, row->host.count), row->host.count == 1 ? "" : "s");
    if (row->self_ns > report->duration_ns)
        advise(advice, "summed over its threads.");
    else
        advise(advice, "which is %.1f%% of the run's length.",
               percent_of(row->self_ns, report->duration_ns));
    if (row->probe_weight)
        advise(advice, " That time is " MOSTLY_PROBES ".");
    if (row->partiality.self_holds_partial)
        advise(advice, " Its " SELF_HOLDS_PARTIAL ".");
    advise_of_row(advice, report, row);
}

/* A wait for a child or a thread only repeats what that one does. */
static bool is_telling(const struct wait *wait, const struct report *report)
{
    return !wait->is_idle && wait->reason != WAIT_CHILD && wait->reason != WAIT_JOIN &&
           wait->reason != WAIT_STOPPED &&
           (double)wait->total_ns >= SMALL_SHARE * (double)report->watched_ns;
}

/* The others count only if next to nothing else happened, as in a hang. */
static const struct wait *longest_wait(const struct report *report, uint64_t active_ns)
{
    for (guint i = 0; i < report->waits->len; i++)
        if (is_telling(&g_array_index(report->waits, struct wait, i), report))
            return &g_array_index(report->waits, struct wait, i);
    return report->waits->len && (double)active_ns < SMALL_SHARE * (double)report->watched_ns
               ? &g_array_index(report->waits, struct wait, 0)
               : NULL;
}

static void answer_by_waits(const struct report *report, GString *headline, struct advice *advice)
{
    const struct time_split *all = &report->all_threads.split;
    uint64_t active_ns = all->cpu_ns + all->runnable_ns;
    const struct wait *wait = longest_wait(report, active_ns);

    /* While one thread works, the waits of the others are most likely for that work. */
    if (!wait || wait->total_ns <= active_ns || 2 * active_ns > report->watched_ns)
        return;
    g_string_printf(headline, "%s on %s", wait->is_idle ? "Idle, or stuck," : "Mostly blocked,",
                    wait_reason_words(wait->reason));
    advise(advice, "The threads ran for %s. The waits at one place took %s",
           time_text(advice, all->cpu_ns), time_text(advice, wait->total_ns));
    advise_stack(advice, report, wait->stack, 0);
    advise(advice, "%s.", wait->is_estimate ? " (a sampled stack, so an estimate)" : "");
    advice->evidence = wait;
}

static void answer_by_samples(const struct report *report, GString *headline, struct advice *advice)
{
    const GArray *functions = report->hot_python->len ? report->hot_python : report->hot_functions;

    if (!functions->len)
        return;
    const struct hot_function *hottest = &g_array_index(functions, struct hot_function, 0);

    /* A little Python in a native program, or at its start, is not where the time goes. */
    if (report->hot_functions->len &&
        2 * hottest->self_ns < g_array_index(report->hot_functions, struct hot_function, 0).self_ns)
        hottest = &g_array_index(report->hot_functions, struct hot_function, 0);
    g_string_printf(headline, "On the CPU, %s is the hottest function", hottest->frame->name);
    advise(advice, "It has %.1f%% of the %s that %s samples stand for%s.",
           percent_of(hottest->self_ns, report->sampled_ns), time_text(advice, report->sampled_ns),
           count_text(advice, report->cpu_samples),
           hottest->frame->kind == FRAME_PYTHON ? ", with the native code that it calls" : "");
    advice->evidence = hottest;
}

static void answer_by_counts(const struct report *report, GString *headline, struct advice *advice)
{
    const struct row *row = best_row(report, calls, NULL);

    if (!row) {
        g_string_assign(headline, "No calls were seen while tracing");
        if (!report->caches->len && !report->memory[MEMORY_HEAP].is_measured)
            advise(advice, "`kprof-bpf list` shows what can be traced.");
        return;
    }
    g_string_printf(headline, "%s was called most often", row->title);
    advise(advice, "Of its %s calls, %s were timed.", count_text(advice, row->count),
           count_text(advice, row->host.count));
    advise_of_row(advice, report, row);
}

void answer_report(struct report *report)
{
    static answer_rule *const rules[] = {
        answer_by_bound, answer_by_device_time, answer_by_launches, answer_by_self_time,
        answer_by_waits, answer_by_samples,     answer_by_counts,
    };
    g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
    GString *headline = g_string_new(NULL);
    struct advice advice = {g_string_new(NULL), .texts = texts};

    for (size_t i = 0; i < G_N_ELEMENTS(rules) && !headline->len; i++)
        rules[i](report, headline, &advice);
    report->answer = (struct answer){g_string_free(headline, FALSE),
                                     g_string_free(advice.text, FALSE), advice.evidence};
}
