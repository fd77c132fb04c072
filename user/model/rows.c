#include "model/rows.h"

#include "base/clock.h"
#include "model/counters.h"

#include <math.h>

#define SAMPLES_PER_ROW 10000U
#define SAMPLES_IN_ALL 100000U

enum key_part {
    KEY_OPERATION,
    KEY_PROCESS,
    KEY_TID,
    KEY_SHAPE,
    KEY_TAGS,
    KEY_IS_REMAINDER,
};

static void free_tally(void *entry)
{
    struct tally *tally = entry;

    row_clear(&tally->row);
    coverage_clear(&tally->bounds);
    g_free(tally->samples.calls);
    g_free(tally);
}

struct rows rows_new(const struct catalog *catalog, const struct model_options *options)
{
    return (struct rows){
        .catalog = catalog,
        .options = options,
        .tallies = keyed_table_new(sizeof(struct tally),
                                   options->splits ? SPLIT_ROWS_MAX : G_MAXUINT, free_tally),
        .held_counters = g_array_new(FALSE, FALSE, sizeof(struct event)),
        .sample_budget = SAMPLES_IN_ALL,
    };
}

void rows_clear(struct rows *rows)
{
    keyed_table_clear(&rows->tallies);
    g_array_unref(rows->held_counters);
}

static void name_row(const struct catalog *catalog, struct tally *tally)
{
    const uint32_t *key = tally->key.parts;
    struct row *row = &tally->row;

    row->operation_id = key[KEY_OPERATION];
    row->operation = catalog_operation(catalog, row->operation_id);
    row->process_id = key[KEY_PROCESS];
    row->process = row->process_id ? catalog_process(catalog, row->process_id) : NULL;
    row->tid = key[KEY_TID];
    row->shape = key[KEY_SHAPE] ? catalog_label(catalog, key[KEY_SHAPE]) : NULL;
    row->tags = key[KEY_TAGS] ? catalog_label(catalog, key[KEY_TAGS]) : NULL;
    row->is_remainder = key[KEY_IS_REMAINDER];
    tally->first_ns = UINT64_MAX;
}

struct tally *rows_tally(struct rows *rows, const struct event *event, uint32_t shape,
                         uint32_t tags)
{
    unsigned splits = rows->options->splits;
    struct key key = {{
        [KEY_OPERATION] = event->operation,
        [KEY_PROCESS] = splits & (SPLIT_PROCESS | SPLIT_THREAD) ? event->process : 0,
        [KEY_TID] = splits & SPLIT_THREAD ? event->tid : 0,
        [KEY_SHAPE] = splits & SPLIT_SHAPE ? shape : 0,
        [KEY_TAGS] = splits & SPLIT_TAG ? tags : 0,
    }};
    struct tally *tally = keyed_table_get(&rows->tallies, &key);

    if (!tally) {
        key = (struct key){{[KEY_OPERATION] = event->operation, [KEY_IS_REMAINDER] = true}};
        tally = keyed_table_get_always(&rows->tallies, &key);
    }
    if (!tally->row.operation)
        name_row(rows->catalog, tally);
    return tally;
}

void rows_inherit_live_heap(struct rows *rows, const struct rows *old)
{
    for (guint i = 0; i < old->tallies.entries->len; i++) {
        const struct tally *from = old->tallies.entries->pdata[i];
        uint64_t live = from->row.heap.live_bytes;

        if (!live)
            continue;
        struct tally *tally = keyed_table_get_always(&rows->tallies, &from->key);
        name_row(rows->catalog, tally);
        tally->row.heap =
            (struct memory_use){.is_measured = true, .live_bytes = live, .peak_bytes = live};
    }
}

static void count_calls(struct row *row, uint32_t flags, uint64_t count)
{
    row->count += count;
    if (flags & CALL_UNFINISHED)
        row->unfinished += count;
    else if (flags & CALL_UNTIMED)
        row->untimed += count;
    if (flags & CALL_FAILED)
        row->errors += count;
    if (flags & CALL_ASYNCHRONOUS)
        row->is_asynchronous = true;
}

/* Even a blocking transfer's host time is not its own: it includes the work queued before it. */
static bool host_time_gives_rate(const struct row *row, uint32_t flags)
{
    return (row->operation->kind == KIND_FUNCTION || row->operation->kind == KIND_MARKER) &&
           call_is_timed(flags) && !(flags & CALL_ASYNCHRONOUS);
}

uint64_t rows_add_call(struct rows *rows, struct tally *tally, const struct event *event)
{
    const struct call_event *call = &event->call;
    struct row *row = &tally->row;
    bool was_counted = (call->flags & CALL_RESUMED) && row->unfinished;
    uint32_t work_flags = call_work_flags(call->flags);

    row->count -= was_counted;
    row->unfinished -= was_counted;
    count_calls(row, call->flags, 1);
    if (call->flags & CALL_FAILED)
        row->last_error = call->error;
    if (call_is_timed(call->flags)) {
        stats_add(&row->host, call->duration_ns);
        row->self_ns += call->self_ns;
        row->slow += call->duration_ns > rows->options->slow_ns;
    }
    if (work_flags) {
        work_sum_add(&tally->asked, work_flags, &call->work, 0);
        if (host_time_gives_rate(row, call->flags))
            work_sum_add(&tally->timed, work_flags, &call->work, call->duration_ns);
    }
    tally->first_ns = MIN(tally->first_ns, event->time_ns);
    tally->last_ns = MAX(tally->last_ns, event->time_ns + call->duration_ns);
    return !was_counted;
}

void rows_add_total(struct rows *rows, struct tally *tally, const struct total_event *total)
{
    struct row *row = &tally->row;
    uint64_t slow_ns = rows->options->slow_ns;

    if (total->flags & CALL_RESUMED) {
        uint64_t counted = MIN(total->count, row->unfinished);

        row->count -= counted;
        row->unfinished -= counted;
    }
    count_calls(row, total->flags, total->count);
    if (call_is_timed(total->flags)) {
        stats_add_sums(&row->host, total->count, total->total_ns, total->min_ns, total->max_ns);
        row->self_ns += total->self_ns;
        row->slow += total->min_ns > slow_ns ? total->count : total->max_ns > slow_ns;
    }
    work_sum_add(&tally->asked, call_work_flags(total->flags) & CALL_HAS_BYTES,
                 &(struct work){.bytes = total->bytes}, 0);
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

void rows_add_device_time(struct rows *rows, struct tally *tally, const struct device_event *device)
{
    struct row *row = &tally->row;
    const char *name = device->queue ? catalog_queue(rows->catalog, device->queue)->device : "";

    tally->device = !tally->device || tally->device == name ? name : "";
    row->source = row->source ? MIN(row->source, device->source) : device->source;
    stats_add(&row->device, device->duration_ns);
    tally->slow_on_device += device->duration_ns > rows->options->slow_ns;
    work_sum_add(&tally->timed, device->flags, &device->work, device->duration_ns);
    if (row->operation->kind == KIND_TRANSFER && (device->flags & CALL_HAS_BYTES))
        keep_if_first(&tally->first_transfer, device);
}

static double gbps_after_first(const struct tally *tally)
{
    const struct first_transfer *first = &tally->first_transfer;

    if (!first->duration_ns)
        return NAN;
    return ratio((double)(tally->timed.work.bytes - first->bytes),
                 (double)(tally->timed.bytes_ns - first->duration_ns));
}

/* The calls that --warmup and --iterations keep took only a part of the run. */
static double calls_per_second(const struct tally *tally, const struct report *report)
{
    uint64_t ns = report->duration_ns;

    if ((report->options.warmup || report->options.iterations) && tally->last_ns > tally->first_ns)
        ns = MIN(ns, tally->last_ns - tally->first_ns);
    return ratio((double)tally->row.count * NS_PER_S, (double)ns);
}

static struct row *finished_row(const struct tally *tally, const struct report *report)
{
    struct row *row = g_memdup2(&tally->row, sizeof(*row));

    row->host = row->device = row->queued = (struct stats){0};
    stats_merge(&row->host, &tally->row.host);
    stats_merge(&row->device, &tally->row.device);
    stats_merge(&row->queued, &tally->row.queued);
    row->counters = counters_copy(tally->row.counters);
    row->samples = g_array_new(FALSE, FALSE, sizeof(struct single_call));

    /* The larger and not the sum, since a blocking call is slow on both sides. */
    row->slow = MAX(row->slow, tally->slow_on_device);
    row->ops_per_second = calls_per_second(tally, report);
    work_fill_row(row, &tally->asked, &tally->timed);
    row->rates.gbps_after_first = gbps_after_first(tally);
    row->rates.at_least_gbps = ratio((double)tally->bound_bytes, (double)tally->bounds.covered_ns);
    row->rates.share_of_peak_gbps = row->rates.share_of_peak_gflops = NAN;
    row->probe_own_ns = row->probe_children_ns = NAN;
    return row;
}

void rows_report(const struct rows *rows, struct report *report, bool with_samples)
{
    for (guint i = 0; i < rows->tallies.entries->len; i++) {
        const struct tally *tally = rows->tallies.entries->pdata[i];
        struct row *row = finished_row(tally, report);

        if (with_samples)
            latest_calls_copy(&tally->samples, row->samples);
        g_ptr_array_add(report->rows, row);
    }
    if (rows->tallies.overflowed)
        report_warn(report, "--by made more than %u rows; later ones are merged as [other]",
                    SPLIT_ROWS_MAX);
}
