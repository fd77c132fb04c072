#include "store/schema.h"

#include "event/contribution.h"
#include "model/histogram.h"

#include <math.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

/* A column has the name of its member, so renaming a member changes the format. */
#define COLUMN(row, path, member, ...)                                                             \
    {                                                                                              \
        .name = #member, .offset = offsetof(row, path member), __VA_ARGS__                         \
    }
// clang-format off
#define TYPE_OF(value)                                                                             \
    _Generic((value), uint32_t: COLUMN_U32, int32_t: COLUMN_I32, uint64_t: COLUMN_64,              \
             int64_t: COLUMN_64, bool: COLUMN_BOOL, double: COLUMN_REAL, const char *: COLUMN_TEXT)
// clang-format on
#define PLAIN(row, path, member, ...)                                                              \
    COLUMN(row, path, member, .type = TYPE_OF(((row *)0)->path member), .most = UINT32_MAX,        \
           __VA_ARGS__)
#define ID_OF(table) .type = COLUMN_ID, .refers_to = (table)
#define ONE_OF(list) .type = COLUMN_U32, .most = ENUM_END(list) - 1

/* Columns of a catalog entry, an event's own part, and every event. An _AS is told its type. */
#define ENTRY(part, member, ...) PLAIN(union catalog_entry, part., member, __VA_ARGS__)
#define ENTRY_AS(part, member, ...) COLUMN(union catalog_entry, part., member, __VA_ARGS__)
#define FIELD(part, member, ...) PLAIN(struct event, part., member, __VA_ARGS__)
#define FIELD_AS(part, member, ...) COLUMN(struct event, part., member, __VA_ARGS__)
#define COMMON(member) PLAIN(struct event, , member, )
#define COMMON_AS(member, ...) COLUMN(struct event, , member, __VA_ARGS__)

#define WORK(part)                                                                                 \
    FIELD(part, bytes), FIELD(part, read_bytes), FIELD(part, write_bytes), FIELD(part, flops)
#define QUEUE(part) FIELD_AS(part, queue, ID_OF(TABLE_QUEUES), .since = 2)
#define OFF_CPU(part) FIELD(part, runnable_ns, .since = 5), FIELD(part, blocked_ns, .since = 5)
#define TOTAL(part)                                                                                \
    FIELD(part, count), FIELD(part, total_ns), FIELD(part, self_ns), FIELD(part, min_ns),          \
        FIELD(part, max_ns), FIELD(part, bytes), FIELD(part, flags), QUEUE(part), OFF_CPU(part)
#define SOURCE(part) FIELD_AS(part, source, ONE_OF(TIME_SOURCES), .least = 1)
#define LABEL COMMON_AS(label, ID_OF(TABLE_LABELS))

#define TABLE(name_, ...)                                                                          \
    .name = (name_), .columns = ((const struct sql_column[]){__VA_ARGS__, {0}})
#define UNLABELLED_TABLE(name, ...)                                                                \
    TABLE(name, COMMON(time_ns), COMMON_AS(process, ID_OF(TABLE_PROCESSES)), COMMON(tid),          \
          COMMON_AS(operation, ID_OF(TABLE_OPERATIONS)), COMMON_AS(parent, ID_OF(TABLE_PATHS)),    \
          COMMON_AS(stack, ID_OF(TABLE_STACKS)), __VA_ARGS__)
#define EVENTS(type_, part, name, ...)                                                             \
    .type = (type_), .part_size = sizeof(((struct event *)0)->part),                               \
    UNLABELLED_TABLE(name, LABEL, __VA_ARGS__)

const struct sql_table catalog_tables[TABLE_COUNT] = {
    [TABLE_LABELS] = {TABLE("labels", {.name = "text", .type = COLUMN_TEXT})},
    [TABLE_OPERATIONS] = {TABLE("operations", ENTRY(operation, name), ENTRY(operation, object),
                                ENTRY_AS(operation, kind, ONE_OF(OPERATION_KINDS)),
                                ENTRY_AS(operation, backend, ONE_OF(BACKENDS)),
                                ENTRY_AS(operation, direction, ONE_OF(DIRECTIONS)),
                                ENTRY_AS(operation, role, ONE_OF(API_ROLES)))},
    [TABLE_PROCESSES] = {TABLE("processes", ENTRY(process, name), ENTRY(process, host),
                               ENTRY(process, pid), ENTRY(process, first_seen_ns),
                               ENTRY(process, container, .since = 6),
                               ENTRY(process, unit, .since = 6))},
    [TABLE_BINARIES] = {TABLE("binaries", ENTRY(binary, path), ENTRY(binary, build_id),
                              ENTRY(binary, modified_ns), ENTRY(binary, code_address),
                              ENTRY(binary, code_bytes), ENTRY(binary, code_offset)),
                        .since = 5},
    [TABLE_FRAMES] = {TABLE("frames", ENTRY(frame, name), ENTRY(frame, file), ENTRY(frame, line),
                            ENTRY_AS(frame, kind, ONE_OF(FRAME_KINDS)),
                            ENTRY(frame, address, .since = 5),
                            ENTRY_AS(frame, binary, ID_OF(TABLE_BINARIES), .since = 5))},
    [TABLE_SOURCES] = {TABLE("sources", ENTRY_AS(source, caller, ID_OF(TABLE_SOURCES)),
                             ENTRY_AS(source, frame, ID_OF(TABLE_FRAMES), .least = 1),
                             ENTRY(source, name), ENTRY(source, file), ENTRY(source, line)),
                       .since = 5},
    [TABLE_STACKS] = {TABLE("stacks", ENTRY_AS(stack, callers, ID_OF(TABLE_STACKS)),
                            ENTRY_AS(stack, frame, ID_OF(TABLE_FRAMES), .least = 1))},
    [TABLE_PATHS] = {TABLE("paths", ENTRY_AS(path, parent, ID_OF(TABLE_PATHS)),
                           ENTRY_AS(path, operation, ID_OF(TABLE_OPERATIONS), .least = 1))},
    [TABLE_QUEUES] = {TABLE("queues", ENTRY(queue, name), ENTRY(queue, device),
                            ENTRY_AS(queue, process, ID_OF(TABLE_PROCESSES)),
                            ENTRY(queue, device_id, .since = 2))},
};

enum {
    NOTES,
    PLAIN_CALLS,
};

const struct sql_table event_tables[] = {
    /* Every type that has no fields of its own. */
    [NOTES] = {UNLABELLED_TABLE("note_events", LABEL,
                                COMMON_AS(type, ONE_OF(EVENT_TYPES), .least = EVENT_STOP)),
               .type = EVENT_STOP},
    /* Most calls need no more, and the time to write or read a row goes with its width. */
    [PLAIN_CALLS] = {UNLABELLED_TABLE("plain_call_events", FIELD(call, duration_ns),
                                      FIELD(call, self_ns), FIELD(call, flags)),
                     .type = EVENT_CALL},
    {EVENTS(EVENT_START, start, "start_events", FIELD(start, wall_clock_ns),
            FIELD(start, skipped_ns, .since = 3), FIELD(start, part, .since = 6))},
    {EVENTS(EVENT_CALL, call, "full_call_events", FIELD(call, duration_ns), FIELD(call, self_ns),
            FIELD(call, flags), WORK(call.work), FIELD(call, command), FIELD(call, error),
            FIELD_AS(call, shape, ID_OF(TABLE_LABELS)), FIELD_AS(call, tags, ID_OF(TABLE_LABELS)),
            QUEUE(call), OFF_CPU(call))},
    {EVENTS(EVENT_TOTAL, total, "total_events", TOTAL(total))},
    {EVENTS(EVENT_DEVICE, device, "device_events", FIELD(device, duration_ns),
            FIELD(device, enqueued_ns), FIELD(device, flags), WORK(device.work),
            FIELD(device, command), FIELD_AS(device, queue, ID_OF(TABLE_QUEUES)),
            FIELD_AS(device, shape, ID_OF(TABLE_LABELS)), SOURCE(device))},
    {EVENTS(EVENT_BOUND, bound, "bound_events", FIELD(bound, duration_ns), FIELD(bound, bytes),
            FIELD(bound, count), QUEUE(bound))},
    {EVENTS(EVENT_SAMPLE, sample, "sample_events", FIELD(sample, period_ns),
            FIELD(sample, summed, .since = 6))},
    {EVENTS(EVENT_MEMORY, memory, "memory_events", FIELD(memory, allocations),
            FIELD(memory, allocated_bytes), FIELD(memory, freed_bytes),
            FIELD_AS(memory, space, ONE_OF(MEMORY_SPACES)))},
    {EVENTS(EVENT_CACHE, cache, "cache_events", FIELD(cache, hits), FIELD(cache, misses),
            FIELD(cache, evictions), FIELD(cache, counts_evictions))},
    {EVENTS(EVENT_COUNTER, counter, "counter_events", FIELD(counter, amount))},
    {EVENTS(EVENT_PEAK, peak, "peak_events", FIELD(peak, h2d_gbps), FIELD(peak, d2h_gbps),
            FIELD(peak, d2d_gbps), FIELD(peak, gflops))},
    {EVENTS(EVENT_PROBE_COST, probe_cost, "probe_cost_events", FIELD(probe_cost, own_ns),
            FIELD(probe_cost, children_ns), FIELD(probe_cost, nested_ns, .since = 3),
            FIELD(probe_cost, outside_ns, .since = 3), FIELD(probe_cost, calls, .since = 3))},
    {EVENTS(EVENT_OVERHEAD, overhead, "overhead_events", FIELD(overhead, probes_ns),
            FIELD(overhead, elapsed_ns))},
    {EVENTS(EVENT_LOSS, loss, "loss_events", FIELD(loss, events), FIELD(loss, uncounted),
            FIELD(loss, stacks), FIELD(loss, cut_stacks), FIELD(loss, names, .since = 3))},
    {EVENTS(EVENT_DEVICE_TOTAL, device_total, "device_total_events", FIELD(device_total, count),
            FIELD(device_total, total_ns), FIELD(device_total, min_ns), FIELD(device_total, max_ns),
            FIELD(device_total, bytes), FIELD(device_total, flags), QUEUE(device_total),
            SOURCE(device_total)),
     .since = 2},
    {EVENTS(EVENT_LIMIT, limit, "limit_events", FIELD(limit, times),
            FIELD_AS(limit, warning, ID_OF(TABLE_LABELS), .least = 1)),
     .since = 3},
    {EVENTS(EVENT_PERIOD, period, "period_events", FIELD(period.split, cpu_ns),
            FIELD(period.split, runnable_ns), FIELD(period.split, blocked_ns),
            FIELD(period, kernel_ns), FIELD(period, delay_ns), FIELD(period, wakeups),
            FIELD(period, waker_tid), FIELD(period, flags),
            FIELD_AS(period, reason, ONE_OF(WAIT_REASONS))),
     .since = 5},
    {EVENTS(EVENT_INTERVAL, interval, "interval_events", FIELD(interval, slow_ns),
            FIELD(interval, splits)),
     .since = 6},
    {EVENTS(EVENT_SUMS, sums, "sum_events", TOTAL(sums.total), FIELD(sums, read_bytes),
            FIELD(sums, write_bytes), FIELD(sums, flops), FIELD(sums, span_ns),
            FIELD(sums, squares_high), FIELD(sums, squares_low), FIELD(sums, histogram),
            FIELD_AS(sums, shape, ID_OF(TABLE_LABELS)), FIELD_AS(sums, tags, ID_OF(TABLE_LABELS)),
            FIELD(sums, error), FIELD_AS(sums, source, ONE_OF(TIME_SOURCES))),
     .since = 6},
    {EVENTS(EVENT_EXPLANATION, explanation, "explanation_events", FIELD(explanation, count),
            FIELD(explanation, unfinished), FIELD(explanation, total_ns),
            FIELD(explanation, delay_ns), FIELD(explanation, woken_by),
            FIELD_AS(explanation, reason, ONE_OF(WAIT_REASONS)), FIELD(explanation, is_on_cpu),
            FIELD(explanation, is_estimate)),
     .since = 6},
    {0},
};

size_t event_table_count(void)
{
    return G_N_ELEMENTS(event_tables) - 1;
}

static bool is_plain_call(const struct event *event)
{
    const struct call_event *call = &event->call;
    const struct work *work = &call->work;

    G_STATIC_ASSERT(sizeof(*call) == 96); /* a field added later must count here too */
    return event->type == EVENT_CALL && !event->label && !call->command && !call->error &&
           !call->runnable_ns && !call->blocked_ns && !call->shape && !call->tags && !call->queue &&
           !work->bytes && !work->read_bytes && !work->write_bytes && !real_cell(work->flops);
}

size_t event_table_of(const struct event *event)
{
    if (is_plain_call(event))
        return PLAIN_CALLS;
    for (size_t i = PLAIN_CALLS + 1; i < event_table_count(); i++)
        if (event_tables[i].type == event->type)
            return i;
    return NOTES;
}

bool event_is_complete(const struct event *event)
{
    return !event_has_trait(event, (event->operation ? 0 : TRAIT_NEEDS_OPERATION) |
                                       (event->process ? 0 : TRAIT_NEEDS_PROCESS) |
                                       (event->label ? 0 : TRAIT_NEEDS_LABEL));
}

bool period_is_possible(const struct event *event)
{
    const struct period_event *period = &event->period;
    unsigned __int128 end_ns = (unsigned __int128)event->time_ns + period->split.cpu_ns +
                               period->split.runnable_ns + period->split.blocked_ns;

    return end_ns <= INT64_MAX && period->delay_ns <= period->split.runnable_ns &&
           period->kernel_ns <= period->split.cpu_ns;
}

bool sums_are_possible(const struct sums_event *sums)
{
    struct histogram histogram = {0};
    bool is_timed = sums->source || call_is_timed(sums->total.flags);
    bool is_possible = histogram_add_text(&histogram, sums->histogram) && sums->total.count &&
                       histogram.count == (is_timed ? sums->total.count : 0);

    histogram_clear(&histogram);
    return is_possible;
}

uint32_t catalog_entry_add(struct catalog *catalog, enum catalog_table table,
                           const union catalog_entry *entry)
{
    switch (table) {
    case TABLE_LABELS:
        return catalog_keep_label(catalog, entry->label);
    case TABLE_OPERATIONS:
        return catalog_add_operation(catalog, &entry->operation);
    case TABLE_PROCESSES:
        return catalog_add_process(catalog, &entry->process);
    case TABLE_BINARIES:
        return catalog_add_binary(catalog, &entry->binary);
    case TABLE_SOURCES:
        return catalog_add_source(catalog, &entry->source);
    case TABLE_FRAMES:
        return catalog_add_frame(catalog, &entry->frame);
    case TABLE_STACKS:
        return catalog_add_stack(catalog, entry->stack.callers, entry->stack.frame);
    case TABLE_PATHS:
        return catalog_add_path(catalog, entry->path.parent, entry->path.operation);
    case TABLE_QUEUES:
        return catalog_add_queue(catalog, &entry->queue);
    case TABLE_COUNT:
        break;
    }
    g_assert_not_reached();
}

uint64_t recording_row_checksum(const struct recording_row *row, int version)
{
    return version >= WHOLE_CHECKSUM_SINCE ? XXH3_64bits(row, sizeof(*row)) : 0;
}

uint64_t row_checksum(const int64_t *cells, size_t count, uint64_t seed)
{
    return XXH3_64bits_withSeed(cells, count * sizeof(*cells), seed);
}

int64_t text_cell(const char *text, int version)
{
    return version >= WHOLE_CHECKSUM_SINCE && text ? (int64_t)XXH3_64bits(text, strlen(text)) : 0;
}

/* SQLite keeps neither the sign of a zero nor the bits of a NaN. */
int64_t real_cell(double value)
{
    int64_t bits = 0;

    if (isnan(value))
        return -1;
    if (value != 0)
        memcpy(&bits, &value, sizeof(bits));
    return bits;
}
