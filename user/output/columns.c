#include "output/columns.h"

#include "base/text.h"
#include "model/partial.h"
#include "model/verdict.h"
#include "model/work.h"

#include <math.h>

#define NOTABLE_PROBE_SHARE 0.1
#define UNMEASURED ((struct column_value){NOT_MEASURED, .number = NAN})

/* What the values in columns.def are made with. */
#define whole(value) whole_if(true, value)
#define nonzero(value) whole_if(value, value)
#define flag(value) flag_if(true, value)
#define error_code(code) real((code) ? (double)(code) : NAN)
#define pid_of(process) ((process) ? whole((process)->pid) : UNMEASURED)
#define text_of(process, field) text((process) && (process)->field[0] ? (process)->field : NULL)
#define label_of(report, id) text((id) ? catalog_label((report)->catalog, id) : NULL)
#define of_samples(report, part) real(ratio((double)(part), (double)(report)->sampled_ns))
#define of_split(split, part) real(ratio((double)(part), (double)split_total_ns(split)))
#define of_run(report, ns) real(ratio((double)(ns), (double)(report)->duration_ns))

static struct column_value text(const char *value)
{
    return value ? (struct column_value){IS_TEXT, value, 0, NAN} : UNMEASURED;
}

static struct column_value flag_if(bool is_measured, bool value)
{
    return is_measured ? (struct column_value){IS_FLAG, NULL, value, NAN} : UNMEASURED;
}

static struct column_value whole_if(bool is_measured, uint64_t value)
{
    return is_measured ? (struct column_value){IS_WHOLE, NULL, value, (double)value} : UNMEASURED;
}

static struct column_value real(double value)
{
    return (struct column_value){isnan(value) ? NOT_MEASURED : IS_REAL, .number = value};
}

static uint64_t without_detail(const struct stats *stats)
{
    return stats->count - stats->histogram.count;
}

static double flops_of(const struct row *row)
{
    return row->work_flags & CALL_HAS_FLOPS ? row->work.flops : NAN;
}

static const char *clock_of(const struct row *row)
{
    if (row->device.count)
        return time_source_name(row->source);
    return row->is_asynchronous ? "enqueue" : "host";
}

static double notable_probe_share(const struct row *row)
{
    double share = ratio(row->probe_own_ns + row->probe_children_ns, (double)row->self_ns);

    return share >= NOTABLE_PROBE_SHARE ? share : NAN;
}

/* It says "on average" because a slow call may well be an exception. */
static const char *call_caveat(const struct report *report, const struct single_call *call)
{
    enum probe_weight weight =
        report_probe_weight(report, catalog_operation(report->catalog, call->operation));

    return call->duration_ns && weight == PROBES_FILL_TOTAL ? "on average " MOSTLY_PROBES : NULL;
}

#define COLUMN(table, ...) MEMBER(table, , __VA_ARGS__)

#define MEMBER(table, group, name, title, unit, value, ...)                                        \
    static struct column_value get_##table##_##group##_##name(                                     \
        G_GNUC_UNUSED const struct report *report, const void *item)                               \
    {                                                                                              \
        G_GNUC_UNUSED const struct table *it = item;                                               \
        return value;                                                                              \
    }
#include "output/columns.def"
#undef MEMBER

#define KEY(group, name) (sizeof(group) > 1 ? group "_" name : (name))
#define NAMES(table, unit, group, name)                                                            \
    TABLE_##table, #table, #unit, #group, #name, KEY(#group, #name)
#define MEMBER(table, group, name, title, kind, value, words, ...)                                 \
    {NAMES(table, kind, group, name),       title,      .unit = UNIT_##kind, .meaning = words,     \
     .get = get_##table##_##group##_##name, __VA_ARGS__},
const struct column columns[] = {
#include "output/columns.def" // NOLINT(readability-duplicate-include)
    {0},
};

const struct column *column_find(enum table table, const char *key)
{
    for (const struct column *column = columns; column->key; column++)
        if (column->table == table && g_str_equal(column->key, key))
            return column;
    g_error("there is no column %s", key);
}

struct column_value column_get(enum table table, const char *key, const struct report *report,
                               const void *item)
{
    return column_find(table, key)->get(report, item);
}

char *row_caveats(const struct row *row)
{
    g_autofree char *partial = partial_words(row->partiality.covered_share);
    GString *list = g_string_new(partial);
    uint64_t succeeded = row->count - MIN(row->count, row->errors);

    if (row->had_late_probes)
        list_text(list, ", ", "may lack first calls");
    list_count(list, ", ", row->errors, "failed");
    if (row->last_error)
        g_string_append_printf(list, " (last error %d)", row->last_error);
    list_count(list, ", ", row->unfinished, "unfinished");
    list_count(list, ", ", row->untimed, "untimed");
    list_count(list, ", ", without_detail(&row->host), "without detail");
    list_count(list, ", ", without_detail(&row->device), "without detail on the device");
    if (row->device.count && row->device.count < succeeded) {
        g_autofree char *timed = text_count(row->device.count);
        g_autofree char *all = text_count(succeeded);

        list_text(list, ", ", "device time of");
        g_string_append_printf(list, " %s of %s", timed, all);
    }
    if (row->split_count && row->split_count < row->host.count)
        list_count(list, ", ", row->host.count - row->split_count, "without a split");
    if (row->is_origin_estimated)
        list_text(list, ", ", "estimated from sampled stacks");
    if (row->partiality.self_holds_partial)
        list_text(list, ", ", SELF_HOLDS_PARTIAL);
    if (row->probe_weight)
        list_text(list, ", ", probe_weight_words(row->probe_weight));
    return g_string_free(list, !list->len);
}
