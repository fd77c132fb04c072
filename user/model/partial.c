#include "model/partial.h"

#include "base/text.h"
#include "model/rows.h"

#include <math.h>

static double share_of_run(const struct report *report, uint64_t ns)
{
    return ns < report->duration_ns ? (double)ns / (double)report->duration_ns : 1;
}

static struct partiality *entry_of(struct report *report, const struct operation *operation)
{
    if (!g_hash_table_contains(report->partialities, operation))
        g_hash_table_insert(report->partialities, (void *)operation,
                            g_memdup2(&(struct partiality){NAN, false}, sizeof(struct partiality)));
    return g_hash_table_lookup(report->partialities, operation);
}

struct partiality partiality_of(const struct report *report, const struct operation *operation)
{
    const struct partiality *entry = g_hash_table_lookup(report->partialities, operation);

    return entry ? *entry : (struct partiality){NAN, false};
}

static bool is_partial(const struct report *report, const struct operation *operation)
{
    return !isnan(partiality_of(report, operation).covered_share);
}

void partial_add(struct report *report, const struct operation *operation, uint64_t covered_ns)
{
    entry_of(report, operation)->covered_share = share_of_run(report, covered_ns);
    report->dropped_operations++;
    report->has_partial_commands |= is_command(operation);
    /* The probes of a GPU API go together, and its allocations with them. */
    report->memory[MEMORY_DEVICE].is_partial |= operation->backend != BACKEND_CPU;
}

void partial_cover_memory(const struct report *report, struct memory_use *use, uint64_t covered_ns)
{
    use->covered_share = use->is_partial ? share_of_run(report, covered_ns) : NAN;
}

static void mark_callers(struct report *report)
{
    g_autoptr(GPtrArray) around = g_ptr_array_new(); /* struct operation, by depth */

    for (guint i = 0; i < report->tree->len; i++) {
        const struct tree_node *node = &g_array_index(report->tree, struct tree_node, i);
        const struct operation *caller = node->depth ? around->pdata[node->depth - 1] : NULL;

        if (caller && caller != node->operation && is_partial(report, node->operation))
            entry_of(report, caller)->self_holds_partial = true;
        g_ptr_array_set_size(around, (int)node->depth);
        g_ptr_array_add(around, (void *)node->operation);
    }
}

/* A cache is counted by the function of its name, or else by markers, whose probes go together. */
static void mark_caches(struct report *report)
{
    g_autoptr(GHashTable) functions = g_hash_table_new(g_str_hash, g_str_equal);
    double markers_share = NAN;

    for (guint i = 0; i < report->rows->len; i++) {
        struct row *row = report->rows->pdata[i];

        if (row->operation->kind == KIND_FUNCTION)
            g_hash_table_insert(functions, (void *)row->operation->name, row);
        else if (row->operation->kind == KIND_MARKER)
            markers_share = fmax(markers_share, row->partiality.covered_share);
    }
    for (guint i = 0; i < report->caches->len; i++) {
        struct cache *cache = &g_array_index(report->caches, struct cache, i);
        const struct row *row = g_hash_table_lookup(functions, cache->name);

        cache->covered_share = row ? row->partiality.covered_share : markers_share;
    }
}

void partial_report(struct report *report)
{
    mark_callers(report);
    for (guint i = 0; i < report->rows->len; i++) {
        struct row *row = report->rows->pdata[i];

        row->partiality = partiality_of(report, row->operation);
        row->partial = is_partial(report, row->operation);
        row->heap.is_partial = row->partial || report->memory[MEMORY_HEAP].is_partial;
        row->heap.covered_share =
            fmin(row->partiality.covered_share, report->memory[MEMORY_HEAP].covered_share);
        /* Its calls were counted for only a part of the run, so the rate would be false. */
        if (row->partial)
            row->ops_per_second = NAN;
    }
    mark_caches(report);
}

/* It is rounded up, so that it stays a bound. */
static char *words_of(const char *who_covers, double share)
{
    double percent = fmax(ceil(1000 * share - 1e-6), 1) / 10;

    if (percent >= 100)
        return g_strdup_printf("partial: %s an unknown part of the run", who_covers);
    return g_strdup_printf("partial: %s at most %.1f%% of the run", who_covers, percent);
}

char *partial_words(double covered_share)
{
    return isnan(covered_share) ? NULL : words_of("covers", covered_share);
}

static bool is_in_group(const struct operation *operation, enum row_group group)
{
    if (group == ROWS_COMMANDS)
        return is_command(operation);
    return group == ROWS_ALL ||
           operation->kind == (group == ROWS_TRANSFERS ? KIND_TRANSFER : KIND_MARKER);
}

char *partial_group_words(const struct report *report, enum row_group group)
{
    uint64_t count = 0;
    double most = 0;

    for (guint i = 0; i < report->rows->len; i++) {
        const struct row *row = report->rows->pdata[i];

        if (!row->partial || !is_in_group(row->operation, group))
            continue;
        count++;
        most = fmax(most, row->partiality.covered_share);
    }
    g_autofree char *digits = text_count(count);
    g_autofree char *rows = g_strconcat(digits, count == 1 ? " row covers" : " rows cover", NULL);

    return count ? words_of(rows, most) : NULL;
}
