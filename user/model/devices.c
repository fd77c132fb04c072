#include "model/devices.h"

#include <math.h>

/* Some commands are always still in flight when tracing stops. */
#define NEARLY_ALL 0.95

/* Two cards of one model in one machine cannot be told apart. Both texts are interned. */
struct device {
    const char *name;
    const char *host;
    uint64_t commands;
    uint64_t first_ns;
    uint64_t last_ns;
    struct coverage busy;
};

static void free_device(void *device)
{
    coverage_clear(&((struct device *)device)->busy);
    g_free(device);
}

void devices_init(struct devices *devices, const struct catalog *catalog)
{
    *devices = (struct devices){
        .catalog = catalog,
        .devices = g_ptr_array_new_with_free_func(free_device),
        .builders = g_hash_table_new(NULL, NULL),
    };
}

void devices_clear(struct devices *devices)
{
    g_ptr_array_unref(devices->devices);
    g_hash_table_unref(devices->builders);
    for (int direction = 0; direction <= DIRECTION_D2D; direction++)
        coverage_clear(&devices->bounds[direction]);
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
        devices->habits.launches++;
        thread->launches++;
    } else if (operation->role == ROLE_WAIT || (event->call.flags & CALL_BLOCKING)) {
        devices->habits.lone_launches += thread->launches == 1;
        thread->launches = 0;
    }
}

void devices_add_call(struct devices *devices, const struct operation *operation,
                      const struct event *event)
{
    const struct call_event *call = &event->call;
    bool crosses = operation->direction == DIRECTION_H2D || operation->direction == DIRECTION_D2H;

    if (call->flags & (CALL_FAILED | CALL_UNFINISHED))
        return;
    devices->issued += is_command(operation);
    watch_waits(devices, operation, event);
    if (operation->role == ROLE_BUILD)
        devices->habits.building_processes +=
            g_hash_table_add(devices->builders, GUINT_TO_POINTER(event->process));
    if (operation->kind == KIND_TRANSFER && crosses && (call->flags & CALL_HAS_BYTES)) {
        devices->habits.transfers++;
        if (call->work.bytes < SMALL_TRANSFER_BYTES) {
            devices->habits.small_transfers++;
            devices->habits.small_bytes += call->work.bytes;
        }
    }
}

static struct device *device_of(struct devices *devices, uint32_t queue_id)
{
    const struct queue *queue = queue_id ? catalog_queue(devices->catalog, queue_id) : NULL;
    struct device wanted = {.first_ns = UINT64_MAX};

    if (queue && queue->device[0])
        wanted.name = queue->device;
    if (queue && queue->process)
        wanted.host = catalog_process(devices->catalog, queue->process)->host;
    for (guint i = devices->devices->len; i > 0; i--) {
        struct device *device = devices->devices->pdata[i - 1];

        if (device->name == wanted.name && device->host == wanted.host)
            return device;
    }
    g_ptr_array_add(devices->devices, g_memdup2(&wanted, sizeof(wanted)));
    return devices->devices->pdata[devices->devices->len - 1];
}

void devices_add_execution(struct devices *devices, const struct device_event *execution,
                           uint64_t start_ns)
{
    struct device *device = device_of(devices, execution->queue);
    uint64_t end_ns = start_ns + execution->duration_ns;

    devices->executed++;
    device->commands++;
    device->first_ns = MIN(device->first_ns, start_ns);
    device->last_ns = MAX(device->last_ns, end_ns);
    coverage_add(&device->busy, start_ns, end_ns);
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

struct flow {
    uint64_t timed_bytes;
    uint64_t timed_ns;
    uint64_t bound_bytes;
    double bytes_at_peak;
};

static void add_flow(struct flow *flow, const struct tally *tally, double peak)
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
    struct flow flows[DIRECTION_D2D + 1] = {0};

    for (guint i = 0; i < report->rows->len; i++) {
        const struct tally *tally = rows->tallies.entries->pdata[i];
        struct row *row = report->rows->pdata[i];
        const struct peak_event *peak =
            tally->device ? g_hash_table_lookup(peaks, tally->device) : NULL;
        double best_gbps = peak ? peak_gbps(peak, row->operation) : NAN;
        enum direction direction = row->operation->direction;

        row->rates.share_of_peak_gbps = ratio(row->rates.gbps, best_gbps);
        row->rates.share_of_peak_gflops = ratio(row->rates.gflops, peak ? peak->gflops : NAN);
        if (row->operation->kind != KIND_TRANSFER)
            continue;
        add_flow(&flows[DIRECTION_NONE], tally, best_gbps);
        report->bandwidth[DIRECTION_NONE].bytes += row->work.bytes;
        if (direction != DIRECTION_NONE) {
            add_flow(&flows[direction], tally, best_gbps);
            report->bandwidth[direction].bytes += row->work.bytes;
        }
    }
    for (int direction = 0; direction <= DIRECTION_D2D; direction++) {
        struct bandwidth *bandwidth = &report->bandwidth[direction];
        const struct flow *flow = &flows[direction];

        bandwidth->gbps = ratio((double)flow->timed_bytes, (double)flow->timed_ns);
        bandwidth->at_least_gbps =
            ratio((double)flow->bound_bytes, (double)devices->bounds[direction].covered_ns);
        bandwidth->share_of_peak = ratio((double)flow->timed_bytes, flow->bytes_at_peak);
    }
}

void devices_report(const struct devices *devices, const struct rows *rows, GHashTable *peaks,
                    struct report *report)
{
    bool is_complete = (double)devices->executed >= NEARLY_ALL * (double)devices->issued &&
                       !report->lost.events && !report->lost.uncounted;

    report->habits = devices->habits;
    report_rates(devices, rows, peaks, report);
    for (guint i = 0; i < devices->devices->len; i++) {
        const struct device *device = devices->devices->pdata[i];
        const void *peak = device->name ? g_hash_table_lookup(peaks, device->name) : NULL;
        double share = ratio((double)device->busy.covered_ns, (double)report->duration_ns);
        uint64_t span_ns = device->last_ns - device->first_ns;
        struct device_use use = {
            .name = device->name ? device->name : "unnamed device",
            .commands = device->commands,
            .busy_ns = device->busy.covered_ns,
            .in_use_ns = span_ns - MIN(span_ns, report->paused_ns),
            .busy_share = share > 1 ? 1 : share,
            .is_complete = is_complete,
            .peak = g_memdup2(peak, sizeof(struct peak_event)),
        };

        g_array_append_val(report->devices, use);
    }
}
