#include "model/rows.h"

#include "base/clock.h"
#include "model/counters.h"
#include "model/warmup.h"

#include <math.h>

#define SAMPLES_PER_ROW 10000U
#define SAMPLES_IN_ALL 100000U

static const struct limit split_rows_limit = {
    "split-rows", SPLIT_ROWS_MAX, "rows made by --by",
    "later ones are merged into one [other] row for each operation"};

enum key_part {
    KEY_OPERATION,
    KEY_PROCESS,
    KEY_TID,
    KEY_SHAPE,
    KEY_TAGS,
    KEY_DEVICE,
    KEY_ORIGIN,
};

#define REMAINDER UINT32_MAX /* in place of a device */

static void free_tally(void *entry)
{
    struct tally *tally = entry;

    row_clear(&tally->row);
    coverage_clear(&tally->bounds);
    g_free(tally->samples.calls);
    g_queue_clear_full(&tally->held, g_free);
    g_free(tally);
}

struct rows rows_new(const struct catalog *catalog, const struct model_options *options)
{
    return (struct rows){
        .catalog = catalog,
        .options = options,
        .tallies = keyed_table_new(sizeof(struct tally),
                                   options->splits ? SPLIT_ROWS_MAX : G_MAXUINT, free_tally),
        .device_ids = device_ids_new(catalog),
        .origins = origins_new(catalog, options->splits),
        .held_counters = g_array_new(FALSE, FALSE, sizeof(struct event)),
        .sample_budget = SAMPLES_IN_ALL,
    };
}

void rows_clear(struct rows *rows)
{
    keyed_table_clear(&rows->tallies);
    device_ids_clear(&rows->device_ids);
    origins_free(rows->origins);
    g_array_unref(rows->held_counters);
}

static void name_row(const struct rows *rows, struct tally *tally)
{
    const struct catalog *catalog = rows->catalog;
    const uint32_t *key = tally->key.parts;
    struct row *row = &tally->row;

    row->number = rows->tallies.entries->len;
    row->operation_id = key[KEY_OPERATION];
    row->operation = catalog_operation(catalog, row->operation_id);
    row->process_id = key[KEY_PROCESS];
    row->process = row->process_id ? catalog_process(catalog, row->process_id) : NULL;
    row->tid = key[KEY_TID];
    row->shape = key[KEY_SHAPE] ? catalog_label(catalog, key[KEY_SHAPE]) : NULL;
    row->tags = key[KEY_TAGS] ? catalog_label(catalog, key[KEY_TAGS]) : NULL;
    row->is_remainder = key[KEY_DEVICE] == REMAINDER;
    tally->first_ns = UINT64_MAX;
}

static struct tally *tally_at(struct rows *rows, const struct key *key)
{
    const uint32_t *parts = key->parts;
    /* Another operation's many rows must not cost this one its only row. */
    bool is_whole = rows->options->splits && !parts[KEY_PROCESS] && !parts[KEY_TID] &&
                    !parts[KEY_SHAPE] && !parts[KEY_TAGS] && !parts[KEY_DEVICE] &&
                    !parts[KEY_ORIGIN];
    struct tally *tally =
        (is_whole ? keyed_table_get_always : keyed_table_get)(&rows->tallies, key);

    if (!tally)
        tally = keyed_table_get_always(
            &rows->tallies,
            &(struct key){{[KEY_OPERATION] = key->parts[KEY_OPERATION], [KEY_DEVICE] = REMAINDER}});
    if (!tally->row.operation)
        name_row(rows, tally);
    return tally;
}

static uint32_t device_part(struct rows *rows, uint32_t queue)
{
    if (!(rows->options->splits & SPLIT_DEVICE) || !device_is_named(rows->catalog, queue))
        return 0;
    return device_of_queue(&rows->device_ids, queue);
}

struct detail {
    uint32_t queue;
    uint32_t shape;
    uint32_t tags;
};

static struct detail detail_of(const struct event *event)
{
    switch (event->type) {
    case EVENT_CALL:
        return (struct detail){event->call.queue, event->call.shape, event->call.tags};
    case EVENT_TOTAL:
        return (struct detail){.queue = event->total.queue};
    case EVENT_DEVICE:
        return (struct detail){.queue = event->device.queue, .shape = event->device.shape};
    case EVENT_DEVICE_TOTAL:
        return (struct detail){.queue = event->device_total.queue};
    case EVENT_SUMS:
        return (struct detail){event->sums.total.queue, event->sums.shape, event->sums.tags};
    case EVENT_BOUND:
        return (struct detail){.queue = event->bound.queue, .shape = event->label};
    default:
        return (struct detail){0};
    }
}

/* A heap block must be freed in the row that allocated it, and its release has no stack. */
static uint32_t origin_part(struct rows *rows, const struct event *event)
{
    if (!(rows->options->splits & SPLIT_ORIGIN) || event->type == EVENT_MEMORY ||
        event->type == EVENT_COUNTER)
        return 0;
    return origins_number(rows->origins, event->stack);
}

struct tally *rows_tally(struct rows *rows, const struct event *event)
{
    unsigned splits = rows->options->splits;

    if (!splits)
        return tally_at(rows, &(struct key){{[KEY_OPERATION] = event->operation}});
    struct detail detail = detail_of(event);

    return tally_at(
        rows, &(struct key){{
                  [KEY_OPERATION] = event->operation,
                  [KEY_PROCESS] = splits & (SPLIT_PROCESS | SPLIT_THREAD) ? event->process : 0,
                  [KEY_TID] = splits & SPLIT_THREAD ? event->tid : 0,
                  [KEY_SHAPE] = splits & SPLIT_SHAPE ? detail.shape : 0,
                  [KEY_TAGS] = splits & SPLIT_TAG ? detail.tags : 0,
                  [KEY_DEVICE] = device_part(rows, detail.queue),
                  [KEY_ORIGIN] = origin_part(rows, event),
              }});
}

struct tally *rows_tally_on_device(struct rows *rows, struct tally *tally, uint32_t queue)
{
    uint32_t device = device_part(rows, queue);

    if (!device || tally->row.is_remainder)
        return tally;
    struct key key = tally->key;

    key.parts[KEY_DEVICE] = device;
    return tally_at(rows, &key);
}

void rows_inherit_live_heap(struct rows *rows, const struct rows *old)
{
    for (guint i = 0; i < old->tallies.entries->len; i++) {
        const struct tally *from = old->tallies.entries->pdata[i];
        uint64_t live = from->row.heap.live_bytes;

        if (!live)
            continue;
        struct tally *tally = keyed_table_get_always(&rows->tallies, &from->key);
        name_row(rows, tally);
        tally->row.heap =
            (struct memory_use){.is_measured = true, .live_bytes = live, .peak_bytes = live};
    }
}

/* Even a blocking transfer's host time is not its own: it includes the work queued before it. */
static bool host_time_gives_rate(const struct row *row, uint32_t flags)
{
    return (row->operation->kind == KIND_FUNCTION || row->operation->kind == KIND_MARKER) &&
           call_is_timed(flags) && !(flags & CALL_ASYNCHRONOUS);
}

/* Sums do not say how many were slow, so this is the fewest that can have been. */
static uint64_t slow_among(const struct rows *rows, uint64_t count, uint64_t min_ns,
                           uint64_t max_ns)
{
    return min_ns > rows->options->slow_ns ? count : max_ns > rows->options->slow_ns;
}

static void add_work(struct tally *tally, uint32_t flags, const struct work *work, uint64_t ns)
{
    uint32_t work_flags = call_work_flags(flags);

    if (!work_flags)
        return;
    work_sum_add(&tally->asked, work_flags, work, 0);
    if (host_time_gives_rate(&tally->row, flags))
        work_sum_add(&tally->timed, work_flags, work, ns);
}

/* Returns how many of them were slow. */
static uint64_t add_summed_times(const struct rows *rows, struct stats *into,
                                 const struct sums_event *sums)
{
    struct stats times = stats_of_sums(sums);
    uint64_t slow = stats_count_above(&times, rows->options->slow_ns);

    stats_merge(into, &times);
    stats_clear(&times);
    return slow;
}

static void add_summed_detail(const struct rows *rows, struct tally *tally,
                              const struct sums_event *sums)
{
    struct work work = summed_work(sums);

    if (call_has_failed(sums->total.flags))
        tally->row.last_error = sums->error;
    if (call_is_timed(sums->total.flags))
        tally->row.slow += add_summed_times(rows, &tally->row.host, sums);
    add_work(tally, sums->total.flags, &work, sums->total.total_ns);
}

/* What a total cannot tell. */
static void add_call_detail(struct tally *tally, const struct event *event)
{
    const struct call_event *call = &event->call;

    if (call_has_failed(call->flags))
        tally->row.last_error = call->error;
    if (call_is_timed(call->flags))
        stats_add(&tally->row.host, call->duration_ns);
    add_work(tally, call->flags, &call->work, call->duration_ns);
    tally->first_ns = MIN(tally->first_ns, event->time_ns);
    tally->last_ns = MAX(tally->last_ns, event->time_ns + call->duration_ns);
}

uint64_t rows_add_calls(const struct rows *rows, struct tally *tally, const struct event *event)
{
    struct total_event sums = call_sums(event);
    struct row *row = &tally->row;

    if (event->type == EVENT_CALL) {
        add_call_detail(tally, event);
    } else if (event->type == EVENT_SUMS) {
        add_summed_detail(rows, tally, &event->sums);
    } else {
        if (call_is_timed(sums.flags))
            stats_add_sums(&row->host, sums.count, sums.total_ns, sums.min_ns, sums.max_ns);
        if (call_has_bytes(sums.flags))
            work_sum_add(&tally->asked, CALL_HAS_BYTES, &(struct work){.bytes = sums.bytes}, 0);
    }
    if (call_has_split(sums.flags)) {
        struct time_split split = call_split(&sums);

        split_add(&row->split, &split);
        row->split_count += sums.count;
    }
    row->self_ns += sums.self_ns;
    if (event->type != EVENT_SUMS)
        row->slow += slow_among(rows, sums.count, sums.min_ns, sums.max_ns);
    row->is_asynchronous |= sums.flags & CALL_ASYNCHRONOUS;
    return call_counts_add(&tally->counts, sums.flags, sums.count);
}

GList *rows_hold_call(struct tally *tally, const struct event *call)
{
    g_queue_push_tail(&tally->held, g_memdup2(call, sizeof(*call)));
    return tally->held.tail;
}

struct event rows_take_call(struct tally *tally, GList *held)
{
    g_autofree struct event *call = held->data;

    g_queue_delete_link(&tally->held, held);
    return *call;
}

void rows_add_sample(struct rows *rows, struct tally *tally, const struct single_call *call)
{
    latest_calls_add(&tally->samples, call, SAMPLES_PER_ROW, &rows->sample_budget);
}

/* Executions do not always arrive in the order of their calls. */
static void keep_if_first(struct first_transfer *first, const struct device_event *device)
{
    if (!first->duration_ns || device->enqueued_ns < first->enqueued_ns)
        *first =
            (struct first_transfer){device->enqueued_ns, device->work.bytes, device->duration_ns};
}

static void note_device(const struct rows *rows, struct tally *tally, uint32_t queue,
                        enum time_source source)
{
    const char *name = queue ? catalog_queue(rows->catalog, queue)->device : "";

    tally->device = !tally->device || tally->device == name ? name : "";
    tally->row.source = tally->row.source ? MIN(tally->row.source, source) : source;
}

void rows_add_device_total(struct rows *rows, struct tally *tally,
                           const struct device_total_event *total)
{
    note_device(rows, tally, total->queue, total->source);
    stats_add_sums(&tally->row.device, total->count, total->total_ns, total->min_ns, total->max_ns);
    tally->slow_on_device += slow_among(rows, total->count, total->min_ns, total->max_ns);
    work_sum_add(&tally->timed, total->flags & CALL_HAS_BYTES,
                 &(struct work){.bytes = total->bytes}, total->total_ns);
}

void rows_add_device_sums(struct rows *rows, struct tally *tally, const struct sums_event *sums)
{
    struct work work = summed_work(sums);

    note_device(rows, tally, sums->total.queue, sums->source);
    tally->slow_on_device += add_summed_times(rows, &tally->row.device, sums);
    tally->has_device_sums = true;
    work_sum_add(&tally->timed, sums->total.flags, &work, sums->total.total_ns);
}

void rows_add_device_time(struct rows *rows, struct tally *tally, const struct device_event *device)
{
    struct row *row = &tally->row;

    note_device(rows, tally, device->queue, device->source);
    stats_add(&row->device, device->duration_ns);
    tally->slow_on_device += device->duration_ns > rows->options->slow_ns;
    work_sum_add(&tally->timed, device->flags, &device->work, device->duration_ns);
    if (row->operation->kind == KIND_TRANSFER && (device->flags & CALL_HAS_BYTES))
        keep_if_first(&tally->first_transfer, device);
}

static double gbps_after_first(const struct tally *tally)
{
    const struct first_transfer *first = &tally->first_transfer;

    if (!first->duration_ns || tally->has_device_sums)
        return NAN;
    return ratio((double)(tally->timed.work.bytes - first->bytes),
                 (double)(tally->timed.bytes_ns - first->duration_ns));
}

/* The calls that --warmup and --iterations keep took only a part of the run. */
static double calls_per_second(const struct tally *tally, const struct report *report)
{
    uint64_t ns = report->duration_ns;

    if (!warmup_keeps_all(&report->options) && tally->last_ns > tally->first_ns)
        ns = MIN(ns, tally->last_ns - tally->first_ns);
    return ratio((double)call_counts_all(&tally->counts) * NS_PER_S, (double)ns);
}

/* The copy's statistics are its own, and the rest still belongs to the tally. */
static struct tally with_held_calls(const struct rows *rows, const struct tally *tally)
{
    struct tally copy = *tally;

    copy.row.host = copy.row.device = copy.row.queued = (struct stats){0};
    stats_merge(&copy.row.host, &tally->row.host);
    stats_merge(&copy.row.device, &tally->row.device);
    if (!tally->has_device_sums)
        stats_merge(&copy.row.queued, &tally->row.queued);
    for (const GList *held = tally->held.head; held; held = held->next)
        rows_add_calls(rows, &copy, held->data);
    return copy;
}

/* Takes over the tally's statistics. */
static struct row *finished_row(const struct tally *tally, const struct report *report)
{
    struct row *row = g_memdup2(&tally->row, sizeof(*row));

    row->count = call_counts_all(&tally->counts);
    row->unfinished = call_counts_unfinished(&tally->counts);
    row->untimed = tally->counts.untimed;
    row->errors = tally->counts.errors;
    if (tally->key.parts[KEY_DEVICE] && !row->is_remainder)
        row->device_name = device_title(report->catalog, tally->key.parts[KEY_DEVICE]);
    row->counters = counters_copy(tally->row.counters);
    row->samples = g_array_new(FALSE, FALSE, sizeof(struct single_call));

    /* The larger and not the sum, since a blocking call is slow on both sides. */
    row->slow = MAX(row->slow, tally->slow_on_device);
    row->ops_per_second = calls_per_second(tally, report);
    work_fill_row(row, &tally->asked, &tally->timed);
    row->rates.gbps_after_first = gbps_after_first(tally);
    row->rates.at_least_gbps = ratio((double)tally->bound_bytes, (double)tally->bounds.covered_ns);
    row->rates.share_of_peak_gbps = row->rates.share_of_peak_gflops = NAN;
    row->probe_own_ns = row->probe_children_ns = row->probe_nested_ns = NAN;
    row->probe_per_call_ns = NAN;
    return row;
}

/* Executions whose calls went to another row, as part of a total, have their work counted there. */
static void count_work_once(const GPtrArray *rows)
{
    struct keyed_table called = keyed_table_new(sizeof(struct key), G_MAXUINT, g_free);

    for (guint i = 0; i < rows->len; i++) {
        const struct row *row = rows->pdata[i];

        if (row->count && row->work_flags)
            keyed_table_get(&called, &(struct key){{row->operation_id, row->process_id}});
    }
    for (guint i = 0; i < rows->len; i++) {
        struct row *row = rows->pdata[i];

        if (!row->count &&
            keyed_table_find(&called, &(struct key){{row->operation_id, row->process_id}})) {
            row->work_flags = 0;
            row->work = (struct work){0};
        }
    }
    keyed_table_clear(&called);
}

void rows_report(const struct rows *rows, struct report *report, bool with_samples)
{
    for (guint i = 0; i < rows->tallies.entries->len; i++) {
        struct tally tally = with_held_calls(rows, rows->tallies.entries->pdata[i]);
        struct row *row = finished_row(&tally, report);

        row->origin = origins_copy(rows->origins, tally.key.parts[KEY_ORIGIN]);
        if (with_samples)
            latest_calls_copy(&tally.samples, row->samples);
        g_ptr_array_add(report->rows, row);
    }
    count_work_once(report->rows);
    report_limit(report, &split_rows_limit, rows->tallies.refusals);
    report_limit(report, &counters_limit, rows->merged_counters);
}
