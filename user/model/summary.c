#include "model/report.h"

#include "base/clock.h"
#include "model/rows.h"

#include <math.h>
#include <string.h>

#define BOTTLENECKS_MAX 5U

/* What tells the operation from others of its name; NULL if there are none. */
static const char *distinction(const struct operation *operation, bool has_namesake,
                               bool has_variants)
{
    if (has_variants)
        return operation->object[0] ? operation->object : "variant 1";
    if (!has_namesake)
        return NULL;
    if (operation->direction != DIRECTION_NONE)
        return direction_name(operation->direction);
    return operation->object[0] ? operation->object : operation_kind_name(operation->kind);
}

static char *title_of(const struct row *row, const char *distinction, unsigned splits)
{
    g_autoptr(GString) parts = g_string_new(NULL);
    g_autofree char *origin = origin_title(&row->origin);

    if (distinction)
        g_string_append_printf(parts, ", %s", distinction);
    if (row->device_name ||
        ((splits & SPLIT_DEVICE) && is_command(row->operation) && !row->is_remainder))
        g_string_append_printf(parts, ", %s", row->device_name ?: "device unknown");
    if (row->process && ((splits & SPLIT_PROCESS) || !row->tid)) {
        g_string_append_printf(parts, ", %s %u", row->process->name, row->process->pid);
        if (process_workload(row->process))
            g_string_append_printf(parts, " in %s", process_workload(row->process));
    }
    if (row->tid)
        g_string_append_printf(parts, ", %s %u", row->thread ?: "thread", row->tid);
    if (row->shape)
        g_string_append_printf(parts, ", %s", row->shape);
    if (row->tags)
        g_string_append_printf(parts, ", %s", row->tags);
    if (origin)
        g_string_append_printf(parts, ", %s", origin);
    if (row->is_remainder)
        g_string_append(parts, ", other");
    if (!parts->len)
        return g_strdup(row->operation->name);
    return g_strdup_printf("%s [%s]", row->operation->name, parts->str + strlen(", "));
}

static void give_titles(struct report *report)
{
    /* An interned name -> its one operation, or NULL if there are several. */
    g_autoptr(GHashTable) owners = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) varied = g_hash_table_new(NULL, NULL); /* the names of kernels */

    for (guint i = 0; i < report->rows->len; i++) {
        const struct operation *operation = ((struct row *)report->rows->pdata[i])->operation;
        bool is_alone = !g_hash_table_contains(owners, operation->name) ||
                        g_hash_table_lookup(owners, operation->name) == operation;

        g_hash_table_insert(owners, (void *)operation->name, is_alone ? (void *)operation : NULL);
        if (is_later_variant(operation))
            g_hash_table_add(varied, (void *)operation->name);
    }
    for (guint i = 0; i < report->rows->len; i++) {
        struct row *row = report->rows->pdata[i];
        const struct operation *operation = row->operation;
        bool has_variants =
            operation->kind == KIND_KERNEL && g_hash_table_contains(varied, operation->name);
        const char *which =
            distinction(operation, !g_hash_table_lookup(owners, operation->name), has_variants);

        row->title = title_of(row, which, report->options.splits);
        if (has_variants)
            g_hash_table_insert(report->variant_titles, (void *)operation,
                                g_strdup_printf("%s [%s]", operation->name, which));
    }
}

static int largest_first(const void *left, const void *right)
{
    const struct row *one = *(struct row *const *)left;
    const struct row *other = *(struct row *const *)right;
    int order = DESCENDING(row_time_ns(one), row_time_ns(other));

    if (!order)
        order = DESCENDING(one->count, other->count);
    return order ? order : strcmp(one->title, other->title);
}

static double mean_of(const struct row *row)
{
    return stats_mean(row_stats(row));
}

static int slowest_first(const void *left, const void *right)
{
    return DESCENDING(mean_of(*(struct row *const *)left), mean_of(*(struct row *const *)right));
}

static void add_row(struct summary *summary, struct row *row, uint64_t bottleneck_ns)
{
    summary->total_operations += row->count;
    summary->slow_operations += row->slow;
    stats_merge(&summary->all, &row->host);
    if (!row_stats(row)->count)
        return;
    if (!summary->slowest || mean_of(row) > mean_of(summary->slowest))
        summary->slowest = row;
    if (!summary->fastest || mean_of(row) < mean_of(summary->fastest))
        summary->fastest = row;
    if (mean_of(row) > (double)bottleneck_ns && !row_stats_are_probes(row))
        g_ptr_array_add(summary->bottlenecks, row);
}

/*
 * Such a row exists only to follow heap blocks of calls that a reset, --warmup or --iterations left
 * out, or it held calls until their device was known.
 */
static bool is_empty_row(const struct row *row)
{
    return !row->heap.allocations && !row->count && !row->device.count && !row->counters->len &&
           isnan(row->rates.at_least_gbps);
}

void summary_report(struct report *report)
{
    struct summary *summary = &report->summary;

    for (guint i = report->rows->len; i > 0; i--)
        if (is_empty_row(report->rows->pdata[i - 1]))
            g_ptr_array_remove_index_fast(report->rows, i - 1);
    give_titles(report);
    g_ptr_array_sort(report->rows, largest_first);
    for (guint i = 0; i < report->rows->len; i++)
        add_row(summary, report->rows->pdata[i], report->options.bottleneck_ns);
    g_ptr_array_sort(summary->bottlenecks, slowest_first);
    g_ptr_array_set_size(summary->bottlenecks,
                         (int)MIN(summary->bottlenecks->len, BOTTLENECKS_MAX));
    summary->ops_per_second =
        ratio((double)summary->total_operations * NS_PER_S, (double)report->duration_ns);
}
