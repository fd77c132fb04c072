/* Reading the ledger, which changes nothing in it. */
#include "model/ledger.h"

#include "base/text.h"
#include "model/caches.h"
#include "model/tree.h"

#include <math.h>

struct progress ledger_progress(const struct ledger *ledger)
{
    const struct model_options *options = ledger->options;
    struct progress progress = {.lost = ledger->lost.events + ledger->lost.uncounted};
    uint64_t wanted = options->warmup + options->iterations;
    uint64_t fewest = UINT64_MAX;

    for (guint id = 1; id < ledger->operations->len; id++) {
        const struct operation_state *state =
            &g_array_index(ledger->operations, struct operation_state, id);

        if (!state->calls)
            continue;
        progress.calls += state->calls;
        progress.operations++;
        fewest = MIN(fewest, state->calls_in_run);
    }
    if (!options->iterations)
        progress.iterations_done = -1;
    else if (progress.operations)
        progress.iterations_done = (double)MIN(fewest, wanted) / (double)wanted;
    return progress;
}

/* An operation's rows share its estimate by their number of calls. */
static void report_probe_costs(const struct ledger *ledger, struct report *report)
{
    for (guint i = 0; i < report->rows->len; i++) {
        struct row *row = report->rows->pdata[i];

        if (row->operation_id >= ledger->operations->len || !row->host.count)
            continue;
        const struct operation_state *state =
            &g_array_index(ledger->operations, struct operation_state, row->operation_id);
        double share = ratio((double)row->count, (double)state->calls);
        if (!state->has_probe_cost)
            continue;
        row->probe_own_ns = MIN(round(share * (double)state->probe_cost.own_ns), row->self_ns);
        row->probe_children_ns = MIN(round(share * (double)state->probe_cost.children_ns),
                                     (double)row->self_ns - row->probe_own_ns);
    }
}

static void warn_of_warmup(const struct ledger *ledger, struct report *report)
{
    uint64_t hidden = 0;

    for (guint id = 1; id < ledger->operations->len; id++) {
        uint64_t calls = g_array_index(ledger->operations, struct operation_state, id).calls;

        hidden += calls && !kept_of(ledger->options, calls);
    }
    if (hidden) {
        g_autofree char *count = text_count(hidden);

        report_warn(report, "operations left out, as --warmup took all their calls: %s", count);
    }
}

void ledger_report(const struct ledger *ledger, GHashTable *peaks, enum report_scope scope,
                   struct report *report)
{
    report->lost = ledger->lost;
    report->lost.stacks += ledger->weights.lost;
    report->overhead =
        ratio((double)ledger->overhead.probes_ns, (double)ledger->overhead.elapsed_ns);
    if (ledger->counters)
        g_array_append_vals(report->counters, ledger->counters->data, ledger->counters->len);
    rows_report(&ledger->rows, report, scope == REPORT_WHOLE);
    report_probe_costs(ledger, report);
    devices_report(&ledger->devices, &ledger->rows, peaks, report);
    history_report(&ledger->history, report->duration_ns + report->paused_ns, report);
    caches_report(&ledger->caches, report);
    g_array_append_vals(report->slowest_calls, ledger->slowest.calls, ledger->slowest.count);
    latest_calls_copy(&ledger->recent, report->recent_calls);
    warn_of_warmup(ledger, report);
    if (scope == REPORT_WHOLE) {
        tree_report(&ledger->tree, report);
        weights_report(&ledger->weights, report);
    }
}
