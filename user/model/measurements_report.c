/* Reads the measurements into a report, and leaves them as they are. */
#include "model/measurements.h"

#include "base/text.h"
#include "model/caches.h"
#include "model/probe_cost.h"
#include "model/tree.h"

#include <math.h>

struct progress measurements_progress(const struct measurements *measurements)
{
    const struct model_options *options = measurements->options;
    struct progress progress = {.lost = measurements->lost.events + measurements->lost.uncounted};
    uint64_t wanted = options->warmup + options->iterations;
    uint64_t fewest = UINT64_MAX;

    for (guint id = 1; id < measurements->operations->len; id++) {
        const struct operation_state *state =
            &g_array_index(measurements->operations, struct operation_state, id);

        if (!state->calls)
            continue;
        progress.calls += state->calls;
        progress.operations++;
        fewest = MIN(fewest, state->warmup.calls);
    }
    if (!options->iterations)
        progress.iterations_done = -1;
    else if (progress.operations)
        progress.iterations_done = (double)MIN(fewest, wanted) / (double)wanted;
    return progress;
}

static const struct probe_cost_event *find_probe_cost(const void *self, uint32_t operation,
                                                      uint64_t *calls)
{
    const GArray *operations = ((const struct measurements *)self)->operations;

    if (operation >= operations->len)
        return NULL;
    const struct operation_state *state =
        &g_array_index(operations, struct operation_state, operation);

    *calls = state->calls;
    return state->has_probe_cost ? &state->probe_cost : NULL;
}

static void warn_of_warmup(const struct measurements *measurements, struct report *report)
{
    uint64_t hidden = 0;

    for (guint id = 1; id < measurements->operations->len; id++) {
        uint64_t calls = g_array_index(measurements->operations, struct operation_state, id).calls;

        hidden += calls && calls <= measurements->options->warmup;
    }
    if (hidden) {
        g_autofree char *count = text_count(hidden);

        report_warn(report, "operations left out, as --warmup took all their calls: %s", count);
    }
}

static const struct operation_state *find_state(const struct measurements *measurements,
                                                uint32_t operation)
{
    static const struct operation_state none;

    return operation < measurements->operations->len
               ? &g_array_index(measurements->operations, struct operation_state, operation)
               : &none;
}

struct probed_span measurements_probed(const struct measurements *measurements, uint32_t operation)
{
    return find_state(measurements, operation)->probed;
}

static void report_slowest_calls(const struct measurements *measurements, struct report *report)
{
    for (unsigned i = 0; i < measurements->slowest.count; i++) {
        struct single_call call = measurements->slowest.calls[i];

        if (call.explanation) {
            call.explanation = g_rc_box_acquire(call.explanation);
            find_typical_call(find_state(measurements, call.operation)->splits, report, &call);
        }
        g_array_append_val(report->slowest_calls, call);
    }
}

/* A borrowed stack adds to one caller what it takes from another, so all of them are in doubt. */
static void mark_estimates(const struct measurements *measurements, struct report *report)
{
    g_autoptr(GHashTable) sampled = g_hash_table_new(NULL, NULL);

    for (guint i = 0; i < report->rows->len; i++) {
        struct row *row = report->rows->pdata[i];

        row->has_sampled_stacks = find_state(measurements, row->operation_id)->has_sampled_stacks;
        row->is_origin_estimated = row->has_sampled_stacks && report->options.splits & SPLIT_ORIGIN;
        row->is_split_estimated = find_state(measurements, row->operation_id)->has_estimated_splits;
        if (row->has_sampled_stacks)
            g_hash_table_add(sampled, (void *)row->operation);
    }
    for (guint i = 0; i < report->stacks->len; i++) {
        struct weighted_stack *stack = &g_array_index(report->stacks, struct weighted_stack, i);

        stack->is_estimate |= find_state(measurements, stack->operation)->has_sampled_stacks;
    }
    for (guint i = 0; i < report->tree->len; i++) {
        struct tree_node *node = &g_array_index(report->tree, struct tree_node, i);

        node->is_estimate = g_hash_table_contains(sampled, node->operation);
    }
}

/* A total does not say which library call queued its commands. */
static void warn_of_library_calls(const struct measurements *measurements, struct report *report)
{
    for (guint i = 0; measurements->has_command_totals && i < report->rows->len; i++) {
        const struct row *row = report->rows->pdata[i];

        if (row->operation->kind == KIND_FUNCTION && row->device.count) {
            report_warn(report,
                        "the device time of library calls such as %s leaves out any of their "
                        "commands that %s, so their rates may be too high",
                        row->operation->name,
                        report->has_only_slow ? "were quick" : "met a full ring");
            return;
        }
    }
}

static void warn_of_sums(const struct only_slow_facts *facts, struct report *report)
{
    const struct model_options *options = &report->options;
    g_autofree char *slow = text_duration((double)facts->slow_ns);

    report_warn(report,
                "recorded with --only-slow: counts, times and percentiles are of all calls, but "
                "only those above %s are listed, in the timeline, or have %s",
                slow, facts->lost_splits & SPLIT_ORIGIN ? "stacks and waits" : "waits");
    if (options->splits & facts->lost_splits)
        report_warn(report,
                    "--by splits off only the calls above %s: quicker ones, CPU samples and "
                    "counters stay together unless that --by is given when recording",
                    slow);
    if (options->slow_ns < facts->slow_ns)
        report_warn(report, "the count of slow calls may lack those within 1.6%% of --slow, as it "
                            "comes from histograms");
    if (!warmup_keeps_all(options))
        report_warn(report, "--warmup and --iterations keep or leave out an interval's quick calls "
                            "all together, so fewer calls count than were asked for");
}

void measurements_report(const struct measurements *measurements, GHashTable *peaks,
                         enum report_scope scope, struct report *report)
{
    report->has_only_slow = measurements->only_slow.is_on;
    if (report->has_only_slow)
        warn_of_sums(&measurements->only_slow, report);
    report->lost = measurements->lost;
    report->lost_executions = measurements->lost_executions;
    report->lost.stacks += measurements->weights.lost;
    report->overhead_ns = measurements->overhead.probes_ns;
    report->overhead =
        ratio((double)MIN(measurements->overhead.probes_ns, measurements->overhead.elapsed_ns),
              (double)measurements->overhead.elapsed_ns);
    if (measurements->counters)
        g_array_append_vals(report->counters, measurements->counters->data,
                            measurements->counters->len);
    rows_report(&measurements->rows, report, scope == REPORT_WHOLE);
    for (guint i = 0; i < report->rows->len; i++) {
        const struct row *row = report->rows->pdata[i];

        report->lost.names += is_stand_in(row->operation) ? row->count : 0;
    }
    report_limit(report, &held_counters_limit, measurements->rows.unheld_counters);
    probe_costs_report(find_probe_cost, measurements, report);
    waits_report(&measurements->waits, report);
    devices_report(&measurements->devices, &measurements->rows, peaks, report);
    /* Without a source of device times, no limit is to blame. */
    report_limit(report, &commands_limit,
                 report->devices->len ? measurements->commands.given_up : 0);
    history_report(&measurements->history, report->duration_ns + report->paused_ns, report);
    caches_report(&measurements->caches, report);
    report_slowest_calls(measurements, report);
    latest_calls_copy(&measurements->recent, report->recent_calls);
    warn_of_warmup(measurements, report);
    warn_of_library_calls(measurements, report);
    if (scope == REPORT_WHOLE) {
        main_threads_report(&measurements->main_threads, report);
        tree_report(&measurements->tree, report);
        weights_report(&measurements->weights, report);
        waits_report_stacks(&measurements->waits, report);
    }
    mark_estimates(measurements, report);
}
