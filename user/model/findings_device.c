/* Findings on how a device is fed. Most look at its steady state. */
#include "model/findings.h"

#include "base/clock.h"
#include "base/text.h"
#include "model/verdict.h"

#include <math.h>

#define MANY_TRANSFERS 100U
#define MANY_LAUNCHES 20U
#define MOST_LAUNCHES 0.9
#define IDLE_FOR_HOST 0.2
#define IDLE_FOR_ANYTHING 0.5
#define SLOW_START_SHARE 0.5
#define SLOW_START_NS NS_PER_S
#define MANY_BUILDS 5U
#define MANY_VARIANTS 4U
#define NOTABLE_OVERHEAD 0.1

/* Of the devices whose idle time is explained, the one with the highest score above 0. */
static const struct device_use *best_device(const struct report *report,
                                            uint64_t (*score)(const struct device_use *))
{
    const struct device_use *best = NULL;

    for (guint i = 0; i < report->devices->len; i++) {
        const struct device_use *device = &g_array_index(report->devices, struct device_use, i);

        if (device->idle && score(device) > (best ? score(best) : 0))
            best = device;
    }
    return best;
}

static uint64_t steady_ns(const struct device_use *device)
{
    return device_split_total_ns(&device->steady);
}

static uint64_t steady_busy_ns(const struct device_use *device)
{
    return device->steady.kernels_ns + device->steady.transfers_ns;
}

static uint64_t steady_commands(const struct device_use *device)
{
    return device->steady_commands;
}

/* The run stays as long as the work of its other devices, however well this one is fed. */
static uint64_t within_reach_ns(uint64_t idle_ns, const struct device_use *device,
                                const struct report *report)
{
    for (guint i = 0; i < report->devices->len; i++) {
        const struct device_use *other = &g_array_index(report->devices, struct device_use, i);

        if (other != device)
            idle_ns = MIN(idle_ns, report->duration_ns - MIN(other->busy_ns, report->duration_ns));
    }
    return MAX(idle_ns, 1);
}

/* Otherwise nothing follows from the launches that were not seen. */
static bool has_all_launches(const struct report *report)
{
    return !report->has_unseen_work && !report->has_partial_commands &&
           !report->options.is_narrowed && !report->lost.uncounted;
}

static void advise_of_doubts(struct advice *advice, const struct report *report)
{
    bool is_partial = false;

    for (guint i = 0; i < report->rows->len; i++)
        is_partial |=
            row_at(report, i)->partial && row_at(report, i)->operation->backend != BACKEND_CPU;
    if (is_partial || report->lost.events || report->lost.uncounted)
        advise(advice, " These figures lack calls that were lost or had no probes.");
}

/* After the saving is set. */
static void advise_of_overhead(struct advice *advice, const struct report *report)
{
    double probes_ns = 0;

    for (guint i = 0; i < report->rows->len; i++)
        if (!isnan(row_at(report, i)->probe_per_call_ns))
            probes_ns += row_at(report, i)->probe_per_call_ns * (double)row_at(report, i)->count;
    if (probes_ns >= NOTABLE_OVERHEAD * (double)advice->saving_ns)
        advise(advice, " Tracing itself added an estimated %s to the calls.",
               time_text(advice, (uint64_t)MIN(probes_ns, 0x1p63)));
}

struct builds {
    uint64_t count;
    uint64_t total_ns;
    uint64_t needed; /* if every kernel that ran had a program of its own */
    guint kernels;   /* a variant counts as one */
    guint variants;
    const struct row *longest;
    const char *endless; /* a kernel with more variants than are told apart */
};

static struct builds count_builds(const struct report *report)
{
    g_autoptr(GHashTable) kernels = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) builders = g_hash_table_new(NULL, NULL);
    struct builds builds = {0};

    for (guint i = 0; i < report->rows->len; i++) {
        const struct row *row = row_at(report, i);
        const struct operation *operation = row->operation;

        if (operation->kind == KIND_KERNEL && g_hash_table_add(kernels, (void *)operation))
            builds.variants += is_later_variant(operation);
        if (is_later_variant(operation) && g_str_equal(operation->object, OTHER_VARIANTS))
            builds.endless = operation->name;
        if (operation->role != ROLE_BUILD)
            continue;
        g_hash_table_add(builders, (void *)operation);
        builds.longest = builds.longest ?: row;
        builds.count += row->count;
        builds.total_ns += row->host.total_ns;
    }
    builds.kernels = g_hash_table_size(kernels);
    /* Compiling and linking are two calls for one program, and each process needs its own. */
    builds.needed = (uint64_t)builds.kernels * g_hash_table_size(builders) *
                    MAX(report->patterns.building_processes, 1);
    return builds;
}

/*
 * Only the kernels that ran show that programs were alike. A program with many variants of a
 * kernel, such as a tuner, may also build others that it then cannot launch.
 */
void find_repeated_builds(const struct report *report, struct advice *advice)
{
    struct builds builds = count_builds(report);

    if (!has_all_launches(report) || builds.count < MANY_BUILDS || !builds.kernels ||
        builds.count <= 2 * builds.needed ||
        (builds.variants >= MANY_VARIANTS && !builds.endless) || !builds.total_ns)
        return;
    advise(advice, "Kernels seem to be %s in a loop: %s builds took %s, and ",
           builds.endless ? "generated" : "rebuilt", count_text(advice, builds.count),
           time_text(advice, builds.total_ns));
    if (builds.endless)
        advise(advice,
               "%s has too many variants to list. Unless each is needed, as in a tuner, pass what "
               "changes as an argument.",
               builds.endless);
    else
        advise(advice,
               "the number of distinct kernels launched is %u. Build once and keep the program.",
               builds.kernels);
    advise_of_doubts(advice, report);
    advice->evidence = builds.longest;
    advice->saving_ns = builds.total_ns - builds.total_ns / builds.count * builds.needed;
}

static uint64_t idle_for_builds_ns(const struct device_use *device)
{
    return device->whole.builds_ns;
}

static uint64_t first_launches_ns(const struct device_use *device)
{
    for (guint i = 0; i < device->idle->len; i++)
        if (g_array_index(device->idle, struct idle_cause, i).kind == IDLE_FIRST_LAUNCH)
            return g_array_index(device->idle, struct idle_cause, i).total_ns;
    return 0;
}

void find_slow_builds(const struct report *report, struct advice *advice)
{
    const struct device_use *device = best_device(report, idle_for_builds_ns);
    struct builds builds = count_builds(report);

    /* Builds that left a device busy have cost it nothing. */
    if (!builds.count || saving_found(report, "repeated-builds") ||
        (!device && best_device(report, steady_commands)))
        return;
    advice->saving_ns =
        device ? within_reach_ns(device->whole.builds_ns, device, report) : MAX(builds.total_ns, 1);
    advice->evidence = builds.longest;
    advise(advice, "%s build%s took %s", count_text(advice, builds.count),
           builds.count == 1 ? "" : "s", time_text(advice, builds.total_ns));
    if (device) {
        uint64_t first_ns = first_launches_ns(device);

        advise(advice, ", and the device was idle for %s during builds",
               time_text(advice, device->whole.builds_ns - first_ns));
        if (percent_of(first_ns, device->whole.builds_ns) >= 100 * SMALL_SHARE)
            advise(advice,
                   ". It was idle for %s more at kernels' first launches, where a runtime may "
                   "finish a build",
                   time_text(advice, first_ns));
    }
    if (device && device->steady_commands >= FEW_COMMANDS &&
        percent_of(device->steady.builds_ns, device->whole.builds_ns) < 100 * SMALL_SHARE)
        advise(advice, ". After the start-up the device was %.1f%% busy",
               percent_of(steady_busy_ns(device), steady_ns(device)));
    if (builds.variants >= MANY_VARIANTS)
        advise(advice, ". Many are variants of one kernel, so build several at a time, or keep "
                       "their binaries between runs.");
    else
        advise(advice, ". Keep the binaries between runs, or turn the runtime's cache on.");
    advise_of_doubts(advice, report);
}

static uint64_t starved_ns(const struct device_use *device)
{
    uint64_t host_ns = steady_idle_ns(device, BOUND_HOST);
    uint64_t idle_ns = host_ns + steady_idle_ns(device, BOUND_LAUNCHES);

    if (device->steady_commands < FEW_COMMANDS || steady_ns(device) < STEADY_SPAN_NS)
        return 0;
    return (double)host_ns >= IDLE_FOR_HOST * (double)steady_ns(device) ||
                   (double)idle_ns > IDLE_FOR_ANYTHING * (double)steady_ns(device)
               ? idle_ns
               : 0;
}

static uint64_t in_steady_state_ns(const struct idle_cause *cause)
{
    enum device_bound bound = idle_cause_bound(cause);

    return bound == BOUND_HOST || bound == BOUND_LAUNCHES ? cause->steady_ns : 0;
}

static uint64_t outside_steady_state_ns(const struct idle_cause *cause)
{
    return idle_cause_bound(cause) == BOUND_HOST && cause->kind != IDLE_ENDING
               ? cause->total_ns - cause->steady_ns
               : 0;
}

typedef uint64_t cause_part(const struct idle_cause *cause);

static const struct idle_cause *main_cause(const struct device_use *device, cause_part *part)
{
    const struct idle_cause *largest = &g_array_index(device->idle, struct idle_cause, 0);

    for (guint i = 1; i < device->idle->len; i++) {
        const struct idle_cause *cause = &g_array_index(device->idle, struct idle_cause, i);

        largest = part(cause) > part(largest) ? cause : largest;
    }
    return largest;
}

static const char *remedy_for_wait(enum wait_reason reason)
{
    if (reason == WAIT_UNKNOWN)
        return "A larger --buffer would show what it waited for.";
    if (reason != WAIT_SLEEP &&
        (wait_reason_may_be_idle(reason) || reason == WAIT_SOCKET || reason == WAIT_PIPE))
        return "Unless it waits for work there, shorten that wait, or queue work ahead of it.";
    return "Shorten that wait, or queue work ahead of it.";
}

static const char *remedy_for(const struct idle_cause *cause, const struct report *report)
{
    switch (cause->kind) {
    case IDLE_LAUNCH:
        return "Queue fewer, larger commands.";
    case IDLE_QUEUED:
        return "Queue fewer, larger commands, flush the queue, and check what they depend on.";
    case IDLE_SYNCHRONISATION:
        return "Queue the next commands before waiting for these.";
    case IDLE_API_CALL:
        return "Make fewer of these calls, or make them while the device works.";
    case IDLE_RUNNABLE:
        return "Give the feeding thread a CPU of its own.";
    case IDLE_WAIT:
        return remedy_for_wait(cause->reason);
    default:
        if (cause->may_hold_waits)
            return report->threads->len
                       ? "The thread's waits are not known for all of that time, so it may have "
                         "computed or waited."
                       : "Add --wall to see whether the thread computes or waits there.";
        return "Speed that code up, or run it while the device works.";
    }
}

static void advise_cause(struct advice *advice, const struct report *report,
                         const struct device_use *device, cause_part *part)
{
    const struct idle_cause *cause = main_cause(device, part);

    advice->evidence = cause;
    advise(advice, " The largest cause, with %s%s, is %s",
           cause->is_estimate ? "an estimated " : "", time_text(advice, part(cause)), cause->words);
    if ((cause->kind == IDLE_HOST_CODE || cause->kind == IDLE_START_UP) &&
        (cause->stack || cause->parent))
        advise(advice, " was queued");
    advise_stack(advice, report, cause->stack, cause->parent);
    advise(advice, ". %s", remedy_for(cause, report));
    advice->saver = "Removing all causes";
    advise_of_doubts(advice, report);
}

void find_idle_device(const struct report *report, struct advice *advice)
{
    const struct device_use *device = best_device(report, starved_ns);

    /* That finding has the same time, and says where it comes from. */
    if (!device || (idle_cause_bound(main_cause(device, in_steady_state_ns)) == BOUND_LAUNCHES &&
                    !device->step.name && saving_found(report, "wait-after-launch")))
        return;
    advice->saving_ns = within_reach_ns(starved_ns(device), device, report);
    advice->out_of_ns = steady_ns(device);
    advise(advice, "The device%s%s%s was ", report->devices->len > 1 ? " (" : "",
           report->devices->len > 1 ? device->name : "", report->devices->len > 1 ? ")" : "");
    advise_idle_share(advice, device);
    advise_idle_step(advice, device);
    advise_cause(advice, report, device, in_steady_state_ns);
    advise_of_overhead(advice, report);
}

static uint64_t preparing_ns(const struct device_use *device)
{
    uint64_t ns = 0;

    for (guint i = 0; i < device->idle->len; i++)
        ns += outside_steady_state_ns(&g_array_index(device->idle, struct idle_cause, i));
    return ns;
}

/* Every program takes a moment to start, so only one that takes most of the run is told. */
void find_slow_start(const struct report *report, struct advice *advice)
{
    const struct device_use *device = best_device(report, preparing_ns);

    if (!device)
        return;
    uint64_t own_ns = preparing_ns(device);

    /* Where the waits are not known, this tool's holds pass for the program's code. */
    if (main_cause(device, outside_steady_state_ns)->may_hold_waits)
        own_ns -= MIN(report->overhead_ns, own_ns);
    uint64_t saving_ns = within_reach_ns(own_ns, device, report);

    if (saving_ns < SLOW_START_NS ||
        (double)saving_ns < SLOW_START_SHARE * (double)report->duration_ns)
        return;
    advice->saving_ns = saving_ns;
    advise(advice,
           "Apart from builds, the host took %s to prepare for the device's %s of work (%s).",
           time_text(advice, own_ns), time_text(advice, steady_ns(device)), device->name);
    advise_cause(advice, report, device, outside_steady_state_ns);
}

static bool may_wait(const struct row *row)
{
    return row->operation->role == ROLE_WAIT || row->operation->kind == KIND_TRANSFER;
}

static bool is_transfer(const struct row *row)
{
    return row->operation->kind == KIND_TRANSFER;
}

/* Of those that pass the test, the row with the most calls. */
static const struct row *most_called(const struct report *report,
                                     bool (*passes)(const struct row *))
{
    const struct row *best = NULL;

    for (guint i = 0; i < report->rows->len; i++)
        if (passes(row_at(report, i)) && (!best || row_at(report, i)->count > best->count))
            best = row_at(report, i);
    return best;
}

static uint64_t time_in_waits_ns(const struct report *report)
{
    uint64_t ns = 0;

    for (guint i = 0; i < report->rows->len; i++) {
        const struct row *row = row_at(report, i);

        if (may_wait(row))
            ns += row->host.total_ns;
    }
    return ns;
}

/* Queueing ahead hides the round trips, and the host's work up to the length of the device's. */
void find_wait_after_launch(const struct report *report, struct advice *advice)
{
    const struct gpu_patterns *patterns = &report->patterns;
    const struct device_use *device = best_device(report, steady_commands);

    /* Any call that lost its detail may have been a launch among others. */
    if (!has_all_launches(report) || patterns->launches < MANY_LAUNCHES ||
        (double)patterns->lone_launches <
            MOST_LAUNCHES * (double)(patterns->launches + report->lost.events) ||
        (!device && (double)time_in_waits_ns(report) < SMALL_SHARE * (double)report->duration_ns))
        return;
    advice->evidence = most_called(report, may_wait);
    advise(advice,
           "The host waits after every launch (%s of %s), so it never overlaps with the device. "
           "Queue several launches and wait once.",
           count_text(advice, patterns->lone_launches), count_text(advice, patterns->launches));
    advise_of_doubts(advice, report);
    if (!device) {
        advise(advice, " What that would save is not known without the device's idle time.");
        return;
    }
    advice->saving_ns =
        within_reach_ns(steady_idle_ns(device, BOUND_LAUNCHES) +
                            MIN(steady_idle_ns(device, BOUND_HOST), steady_busy_ns(device)),
                        device, report);
    advice->out_of_ns = steady_ns(device);
    advise_of_overhead(advice, report);
}

void find_small_transfers(const struct report *report, struct advice *advice)
{
    const struct gpu_patterns *patterns = &report->patterns;
    const struct device_use *device = best_device(report, steady_commands);
    uint64_t host_ns =
        patterns->small_host_ns + patterns->small_blocking * patterns->quickest_blocking_ns;

    if (patterns->small_transfers < MANY_TRANSFERS)
        return;
    g_autofree char *mean =
        text_bytes((double)patterns->small_bytes / (double)patterns->small_transfers);

    advice->evidence = most_called(report, is_transfer);
    advise(advice,
           "Many small transfers: %s of %s are under 64 KiB (%s on average), where the fixed cost "
           "of a call outweighs the copy. Batch them into fewer, larger ones.",
           count_text(advice, patterns->small_transfers), count_text(advice, patterns->transfers),
           mean);
    advise_of_doubts(advice, report);
    /* The host's time matters only as far as the device had to wait. */
    if (device) {
        host_ns = MIN(host_ns, device->whole.idle_ns);
        advice->out_of_ns = steady_ns(device);
    }
    advice->saving_ns = MAX(host_ns + patterns->small_device_ns, 1);
    advise_of_overhead(advice, report);
}

static uint64_t heavy_transfers_ns(const struct device_use *device)
{
    const struct device_split *split = &device->steady;

    return split->kernels_ns && 2 * split->transfers_ns >= split->kernels_ns ? split->transfers_ns
                                                                             : 0;
}

void find_heavy_transfers(const struct report *report, struct advice *advice)
{
    const struct device_use *device = best_device(report, heavy_transfers_ns);
    const struct row *largest = NULL;

    for (guint i = 0; i < report->rows->len; i++) {
        const struct row *row = row_at(report, i);

        if (row->operation->kind == KIND_TRANSFER &&
            row->device.total_ns > (largest ? largest->device.total_ns : 0))
            largest = row;
    }
    if (!device || !largest || device->steady_commands < FEW_COMMANDS ||
        (saving_found(report, "small-transfers") &&
         2 * report->patterns.small_device_ns > device->steady.transfers_ns))
        return;
    advice->evidence = largest;
    advice->saving_ns = device->steady.transfers_ns;
    advice->out_of_ns = steady_ns(device);
    advise(advice,
           "Transfers took %.0f%% of the device's busy time, with no kernel running beside them "
           "(%s); the largest is %s, with %s. %s, or copy on a second queue while kernels run.",
           percent_of(advice->saving_ns, steady_busy_ns(device)), device->name, largest->title,
           time_text(advice, largest->device.total_ns),
           largest->operation->direction == DIRECTION_D2D
               ? "Let the kernels use the data where it is"
               : "Keep the data on the device, move less of it");
    advise_of_doubts(advice, report);
}
