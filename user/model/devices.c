#include "model/devices.h"

#include "base/clock.h"
#include "model/verdict.h"

#include <math.h>

/* Gaps are settled after one or two of either: late enough for most commands, and soon enough that
 * the threads' calls, waits and samples are still kept. */
#define AGE_NS (4 * NS_PER_S)
#define AGE_EVENTS (LOGGED_CALLS_MAX / 4)

/* Some commands are always still in flight when tracing stops. */
#define NEARLY_ALL 0.95

/* A smaller error is below what the report shows of a share. */
#define NEGLIGIBLE_SHARE 0.005

static const struct limit disorder_limit = {
    "command-order", COVERAGE_SPANS_MAX, "commands of a device came out of order",
    "where they overlapped others, its busy time is too high"};

struct command_counts {
    uint64_t queued;
    uint64_t timed;
};

struct device {
    struct key key; /* see device_ids.h */
    uint32_t index;
    uint64_t commands;
    uint64_t late_commands;
    bool has_totals;
    struct coverage busy;
    struct coverage kernels; /* from its first transfer on; until then it is `busy` */
    bool has_transfers;
    struct device_time *time;
};

static void free_device(void *entry)
{
    struct device *device = entry;

    coverage_clear(&device->busy);
    coverage_clear(&device->kernels);
    device_time_free(device->time);
    g_free(device);
}

void devices_init(struct devices *devices, const struct catalog *catalog,
                  const struct run_clock *clock)
{
    *devices = (struct devices){
        .catalog = catalog,
        .ids = device_ids_new(catalog),
        .devices = keyed_table_new(sizeof(struct device), G_MAXUINT, free_device),
        .by_operation = g_array_new(FALSE, TRUE, sizeof(struct command_counts)),
        .calls = call_log_new(),
        .untraced = untraced_times_new(),
        .evidence = {{catalog, &devices->calls, NULL}, &devices->untraced, clock},
        .builders = g_hash_table_new(NULL, NULL),
    };
}

void devices_clear(struct devices *devices)
{
    device_ids_clear(&devices->ids);
    keyed_table_clear(&devices->devices);
    g_array_unref(devices->by_operation);
    g_hash_table_unref(devices->builders);
    call_log_clear(&devices->calls);
    untraced_times_clear(&devices->untraced);
    for (int direction = 0; direction < DIRECTION_COUNT; direction++)
        coverage_clear(&devices->bounds[direction]);
}

static struct device *device_at(const struct devices *devices, guint index)
{
    return devices->devices.entries->pdata[index];
}

void devices_end_run(struct devices *devices)
{
    for (guint i = 0; i < devices->devices.entries->len; i++)
        device_time_end_run(device_at(devices, i)->time, &devices->evidence);
    call_log_clear(&devices->calls);
    devices->calls = call_log_new();
    devices->evidence.host.activity = NULL;
    devices->aged_ns = 0;
}

static void age_gaps(struct devices *devices, uint64_t now_ns)
{
    if (++devices->unaged_events < AGE_EVENTS && now_ns < devices->aged_ns + AGE_NS)
        return;
    devices->unaged_events = 0;
    devices->aged_ns = MAX(devices->aged_ns, now_ns);
    for (guint i = 0; i < devices->devices.entries->len; i++)
        device_time_age(device_at(devices, i)->time, &devices->evidence);
}

void devices_note_activity(struct devices *devices, const struct activity *activity,
                           const struct event *event)
{
    devices->evidence.host.activity = activity;
    age_gaps(devices, event->time_ns);
}

static struct command_counts *counts_of(struct devices *devices, uint32_t operation)
{
    if (operation >= devices->by_operation->len)
        g_array_set_size(devices->by_operation, operation + 1);
    return &g_array_index(devices->by_operation, struct command_counts, operation);
}

static void watch_waits(struct devices *devices, const struct operation *operation,
                        const struct event *event)
{
    typeof(devices->threads[0]) *thread = &devices->threads[event->tid % WATCHED_THREADS];

    if (thread->tid != event->tid) {
        thread->tid = event->tid;
        thread->launches = 0;
    }
    if (operation->kind == KIND_KERNEL) {
        devices->patterns.launches++;
        thread->launches++;
    } else if (operation->role == ROLE_WAIT || (event->call.flags & CALL_BLOCKING)) {
        devices->patterns.lone_launches += thread->launches == 1;
        thread->launches = 0;
    }
}

static bool crosses(const struct operation *operation)
{
    return operation->kind == KIND_TRANSFER &&
           (operation->direction == DIRECTION_H2D || operation->direction == DIRECTION_D2H);
}

/* A blocking call also waits for earlier commands, so only the quickest tells what one costs. */
static void add_small_transfer(struct gpu_patterns *patterns, const struct call_event *call)
{
    patterns->small_transfers++;
    patterns->small_bytes += call->work.bytes;
    if (!(call->flags & CALL_BLOCKING))
        patterns->small_host_ns += call->duration_ns;
    else if (!patterns->small_blocking++ || call->duration_ns < patterns->quickest_blocking_ns)
        patterns->quickest_blocking_ns = call->duration_ns;
}

void devices_add_call(struct devices *devices, const struct operation *operation,
                      const struct event *event)
{
    const struct call_event *call = &event->call;

    if (call_log_add(&devices->calls, operation, event))
        age_gaps(devices, event->time_ns);
    if (operation->backend == BACKEND_CPU || !call_did_work(call->flags))
        return;
    if (is_command(operation) || call->command)
        counts_of(devices, event->operation)->queued++;
    watch_waits(devices, operation, event);
    if (operation->role == ROLE_BUILD)
        devices->patterns.building_processes +=
            g_hash_table_add(devices->builders, GUINT_TO_POINTER(event->process));
    if (crosses(operation) && call_has_bytes(call->flags)) {
        devices->patterns.transfers++;
        if (call->work.bytes < SMALL_TRANSFER_BYTES)
            add_small_transfer(&devices->patterns, call);
    }
}

void devices_add_total(struct devices *devices, uint32_t operation, const struct total_event *calls)
{
    if (is_command(catalog_operation(devices->catalog, operation)) && call_did_work(calls->flags))
        counts_of(devices, operation)->queued += calls->count;
}

static struct device *device_of(struct devices *devices, uint32_t queue)
{
    struct device *device =
        keyed_table_get(&devices->devices, &(struct key){{device_of_queue(&devices->ids, queue)}});

    if (!device->time) {
        device->index = devices->watch.device = devices->devices.entries->len - 1;
        device->time = device_time_new(devices->catalog, devices->watch);
    }
    return device;
}

uint32_t devices_index_of(struct devices *devices, uint32_t queue)
{
    return device_of(devices, queue)->index;
}

void devices_add_execution(struct devices *devices, uint32_t call, const struct event *event,
                           uint64_t start_ns)
{
    const struct device_event *ran = &event->device;
    const struct operation *operation = catalog_operation(devices->catalog, event->operation);
    struct device *device = device_of(devices, ran->queue);
    struct execution execution = {start_ns,
                                  start_ns + ran->duration_ns,
                                  {ran->enqueued_ns, event->process, event->tid, event->operation,
                                   event->stack, event->parent, call_has_sampled_stack(ran->flags),
                                   .is_kernel = operation->kind != KIND_TRANSFER}};

    counts_of(devices, call)->timed++;
    device->commands++;
    device->late_commands += start_ns < device->busy.forgotten_until_ns;
    if (!execution.feeder.is_kernel && !device->has_transfers) {
        device->kernels = coverage_copy(&device->busy);
        device->has_transfers = true;
    }
    coverage_add(&device->busy, start_ns, execution.end_ns);
    if (execution.feeder.is_kernel && device->has_transfers)
        coverage_add(&device->kernels, start_ns, execution.end_ns);
    if (crosses(operation) && ran->flags & CALL_HAS_BYTES && ran->work.bytes < SMALL_TRANSFER_BYTES)
        devices->patterns.small_device_ns += ran->duration_ns;
    device_time_add(device->time, &execution, &devices->evidence);
}

/* Sums do not say when the commands ran, or how they overlapped, so they add no busy time. */
void devices_add_device_total(struct devices *devices, uint32_t operation, uint32_t queue,
                              uint64_t count)
{
    struct device *device = device_of(devices, queue);

    counts_of(devices, operation)->timed += count;
    device->commands += count;
    device->has_totals = true;
}

void devices_add_bound(struct devices *devices, struct tally *tally,
                       const struct bound_event *bound, uint64_t start_ns)
{
    uint64_t end_ns = start_ns + bound->duration_ns;

    tally->bound_bytes += bound->bytes;
    coverage_add(&tally->bounds, start_ns, end_ns);
    coverage_add(&devices->bounds[tally->row.operation->direction], start_ns, end_ns);
    coverage_add(&devices->bounds[DIRECTION_NONE], start_ns, end_ns);
}

/* A kernel's traffic stays on the device. A copy there both reads and writes each of its bytes. */
static double peak_gbps(const struct peak_event *peak, const struct operation *operation)
{
    if (operation->kind != KIND_TRANSFER)
        return peak->d2d_gbps;
    if (operation->direction == DIRECTION_H2D)
        return peak->h2d_gbps;
    return operation->direction == DIRECTION_D2H ? peak->d2h_gbps : NAN;
}

struct transfer_flow {
    uint64_t timed_bytes;
    uint64_t timed_ns;
    uint64_t bound_bytes;
    double bytes_at_peak;
};

static void add_flow(struct transfer_flow *flow, const struct tally *tally, double peak)
{
    flow->timed_bytes += tally->timed.work.bytes;
    flow->timed_ns += tally->timed.bytes_ns;
    flow->bound_bytes += tally->bound_bytes;
    if (tally->timed.bytes_ns)
        flow->bytes_at_peak += peak > 0 ? peak * (double)tally->timed.bytes_ns : NAN;
}

static void report_rates(const struct devices *devices, const struct rows *rows, GHashTable *peaks,
                         struct report *report)
{
    struct transfer_flow flows[DIRECTION_COUNT] = {0};

    for (guint i = 0; i < report->rows->len; i++) {
        const struct tally *tally = rows->tallies.entries->pdata[i];
        struct row *row = report->rows->pdata[i];
        const struct peak_event *peak =
            tally->device ? g_hash_table_lookup(peaks, tally->device) : NULL;
        double best_gbps = peak ? peak_gbps(peak, row->operation) : NAN;
        enum direction direction = row->operation->direction;

        row->rates.peak_device = peak ? tally->device : NULL;
        row->rates.peak_gbps = best_gbps;
        row->rates.peak_gflops = peak ? peak->gflops : NAN;
        row->rates.share_of_peak_gbps = ratio(row->rates.gbps, best_gbps);
        row->rates.share_of_peak_gflops = ratio(row->rates.gflops, row->rates.peak_gflops);
        if (row->operation->kind != KIND_TRANSFER)
            continue;
        add_flow(&flows[DIRECTION_NONE], tally, best_gbps);
        report->bandwidth[DIRECTION_NONE].bytes += row->work.bytes;
        if (direction != DIRECTION_NONE) {
            add_flow(&flows[direction], tally, best_gbps);
            report->bandwidth[direction].bytes += row->work.bytes;
        }
    }
    for (int direction = 0; direction < DIRECTION_COUNT; direction++) {
        struct bandwidth *bandwidth = &report->bandwidth[direction];
        const struct transfer_flow *flow = &flows[direction];

        bandwidth->gbps = ratio((double)flow->timed_bytes, (double)flow->timed_ns);
        bandwidth->at_least_gbps =
            ratio((double)flow->bound_bytes, (double)devices->bounds[direction].covered_ns);
        bandwidth->share_of_peak = ratio((double)flow->timed_bytes, flow->bytes_at_peak);
    }
}

static bool is_nearly_all(struct command_counts counts)
{
    return (double)counts.timed >= NEARLY_ALL * (double)counts.queued;
}

/* One kernel may take longer than all other commands, so each needs at least one time. */
static bool has_untimed_commands(const struct devices *devices)
{
    struct command_counts sums[2] = {0};

    for (guint id = 1; id < devices->by_operation->len; id++) {
        struct command_counts counts =
            g_array_index(devices->by_operation, struct command_counts, id);
        bool is_launch = catalog_operation(devices->catalog, id)->kind != KIND_TRANSFER;

        if (is_launch && counts.queued && !counts.timed)
            return true;
        for (int launches_only = 0; launches_only <= is_launch; launches_only++) {
            sums[launches_only].queued += counts.queued;
            sums[launches_only].timed += MIN(counts.timed, counts.queued);
        }
    }
    return !is_nearly_all(sums[0]) || !is_nearly_all(sums[1]);
}

/* Why the busy time of every device may be too low, or NULL. */
static const char *common_gap(const struct devices *devices, const struct report *report)
{
    if (report->has_unseen_work)
        return "some device work is not traced";
    if (report->has_partial_commands)
        return "some commands lacked their probes for a while";
    if (has_untimed_commands(devices))
        return "some commands have no device time";
    return report->lost.events || report->lost.uncounted ? "some events were lost" : NULL;
}

static bool may_count_twice(const struct device *device)
{
    return (double)device->busy.doubtful_ns > NEGLIGIBLE_SHARE * (double)device->busy.covered_ns;
}

static const char *own_gap(const struct devices *devices, const struct device *device)
{
    if (device->has_totals)
        return "some device times lost their detail";
    if (may_count_twice(device))
        return "some commands came too late to see what they overlapped";
    for (guint i = 0; i < devices->devices.entries->len; i++) {
        const struct device *other = devices->devices.entries->pdata[i];

        if (other != device &&
            devices_may_be_one(devices->catalog, device->key.parts[0], other->key.parts[0]))
            return "another line of this table may be the same device";
    }
    return NULL;
}

static struct device_use use_of(const struct device *device, GHashTable *peaks,
                                const struct report *report)
{
    uint32_t id = device->key.parts[0];
    const struct queue *queue = id ? catalog_queue(report->catalog, id) : NULL;
    const void *peak = queue && queue->device[0] ? g_hash_table_lookup(peaks, queue->device) : NULL;

    return (struct device_use){
        .name = device_title(report->catalog, id),
        .host = device_host(report->catalog, id),
        .id = queue && queue->device_id[0] ? queue->device_id : NULL,
        .commands = device->commands,
        .busy_ns = device->busy.covered_ns,
        .whole.kernels_ns = (device->has_transfers ? device->kernels : device->busy).covered_ns,
        .peak = g_memdup2(peak, sizeof(struct peak_event)),
    };
}

/* A library call's device time is that of its commands, and so is no part of the sum. */
static void report_shares(struct report *report)
{
    double all_ns = 0;

    for (guint i = 0; i < report->rows->len; i++) {
        const struct row *row = report->rows->pdata[i];

        all_ns += row->operation->backend != BACKEND_CPU ? (double)row->device.total_ns : 0;
    }
    for (guint i = 0; i < report->rows->len; i++) {
        struct row *row = report->rows->pdata[i];

        row->device_share = row->device.count ? ratio((double)row->device.total_ns, all_ns) : NAN;
    }
}

void devices_report(const struct devices *devices, const struct rows *rows, GHashTable *peaks,
                    struct report *report)
{
    const char *gap = common_gap(devices, report);

    /* The slow calls alone would pass for a pattern. */
    report->patterns = report->has_only_slow ? (struct gpu_patterns){0} : devices->patterns;
    report_rates(devices, rows, peaks, report);
    report_shares(report);
    for (guint i = 0; i < devices->devices.entries->len; i++) {
        const struct device *device = devices->devices.entries->pdata[i];
        struct device_use use = use_of(device, peaks, report);

        report_limit(report, &disorder_limit, may_count_twice(device) ? device->late_commands : 0);
        use.gap = report->has_only_slow ? "quick commands were recorded only as sums" : own_gap(devices, device) ?: gap;
        device_time_report(device->time, &devices->evidence, &use, report);
        use.busy_share =
            ratio((double)MIN(use.busy_ns, report->duration_ns), (double)report->duration_ns);
        verdict_fill(&use);
        g_array_append_val(report->devices, use);
    }
}
