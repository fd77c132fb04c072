/* Findings on where the host's time goes: waits, slow calls and phases. */
#include "model/findings.h"

#include "base/each.h"
#include "event/pytorch.h"
#include "model/slow_calls.h"
#include "model/stack_places.h"

#define CLEAR_LEAD 1.2
#define PROBES_DOMINATE 0.5
#define LONG_WAIT_SHARE 0.2
#define RUNNABLE_SHARE 0.2
#define TIMES_TYPICAL 3U

static void advise_thread(struct advice *advice, const char *name, uint32_t tid)
{
    advise(advice, "Thread %s%s%u%s", name ?: "", name ? " (" : "", tid, name ? ")" : "");
}

static void advise_wait(struct advice *advice, const struct report *report, const struct wait *wait)
{
    advise(advice, "blocked on %s for %s", wait_reason_words(wait->reason),
           time_text(advice, wait->total_ns));
    advise_stack(advice, report, wait->stack, 0);
    if (wait->is_estimate)
        advise(advice, " (a sampled stack, so an estimate)");
    if (wait->woken_by && wait->reason != WAIT_SLEEP)
        advise(advice, ", mostly ended by %s", wait->woken_by);
}

static const char *remedy_for(enum wait_reason reason)
{
    switch (reason) {
    case WAIT_SLEEP:
        return "Sleep less, or do other work meanwhile.";
    case WAIT_LOCK:
        return "Hold that lock for less time, or share less.";
    case WAIT_GIL:
        return "Run less Python on other threads, or use processes.";
    case WAIT_PYTHON_PAUSE:
        return "Collect garbage less often, or over fewer objects: see gc.set_threshold and "
               "gc.freeze.";
    case WAIT_DISK:
    case WAIT_PAGE_FAULT:
        return "Read ahead, batch the writes, or keep the data in memory.";
    default:
        return "Unless it waits for work there, speed up what it waits for, or ask for that "
               "earlier.";
    }
}

/* A wait for a device is no fault, and others are judged by the idle time that they cause. */
static bool may_concern_device(const struct wait *wait, const struct report *report)
{
    uint64_t api_ns = 0;

    for (guint i = 0; i < report->devices->len; i++)
        if (g_array_index(report->devices, struct device_use, i).idle ||
            report->options.is_narrowed)
            return true;
    for (guint i = 0; i < report->rows->len; i++)
        if (row_at(report, i)->operation->backend != BACKEND_CPU)
            api_ns += row_at(report, i)->host.total_ns;
    return wait->total_ns <= api_ns;
}

static const struct thread_use *use_of_main_thread(const struct report *report)
{
    for (guint i = 0; i < report->threads->len; i++) {
        const struct thread_use *use = &g_array_index(report->threads, struct thread_use, i);

        if (use->tid == report->main_thread.tid && use->process == report->main_thread.process)
            return use;
    }
    return NULL;
}

/* The report's wait that the main thread's is a part of; failing that, the thread. */
static const void *evidence_of_long_wait(const struct report *report)
{
    const struct main_thread *thread = &report->main_thread;

    for (guint i = 0; i < report->waits->len; i++) {
        const struct wait *wait = &g_array_index(report->waits, struct wait, i);

        if (wait->reason == thread->wait.reason && (!wait->tid || wait->tid == thread->tid) &&
            stack_place(report->catalog, wait->stack) ==
                stack_place(report->catalog, thread->wait.stack))
            return wait;
    }
    return use_of_main_thread(report);
}

void find_long_wait(const struct report *report, struct advice *advice)
{
    const struct main_thread *thread = &report->main_thread;

    if (may_concern_device(&thread->wait, report) ||
        (double)thread->wait.total_ns < LONG_WAIT_SHARE * (double)report->watched_ns)
        return;
    advise_thread(advice, thread->name, thread->tid);
    advise(advice, " was ");
    advise_wait(advice, report, &thread->wait);
    advise(advice, ". %s", remedy_for(thread->wait.reason));
    advice->evidence = evidence_of_long_wait(report);
    advice->saving_ns = thread->wait.total_ns;
    advice->out_of_ns = advice->seen_ns = report->watched_ns;
}

void find_cpu_shortage(const struct report *report, struct advice *advice)
{
    const struct time_split *all = &report->all_threads.split;
    const struct thread_use *worst = NULL;

    for (guint i = 0; i < report->threads->len; i++) {
        const struct thread_use *thread = &g_array_index(report->threads, struct thread_use, i);

        if (thread->tid && thread->split.runnable_ns > (worst ? worst->split.runnable_ns : 0))
            worst = thread;
    }
    if (!worst || (double)worst->split.runnable_ns < RUNNABLE_SHARE * (double)report->watched_ns)
        return;
    advise_thread(advice, worst->name, worst->tid);
    advise(advice, " waited %s for a CPU", time_text(advice, worst->split.runnable_ns));
    if (report->threads->len > 1)
        advise(advice, ", and all threads did for %.0f%% of the time in which they could have run",
               percent_of(all->runnable_ns, all->runnable_ns + all->cpu_ns));
    advise(advice, ". Give the program more CPUs or a higher quota, or run less beside it.");
    advice->evidence = worst;
    advice->saving_ns = worst->split.runnable_ns;
    advice->out_of_ns = advice->seen_ns = report->watched_ns;
}

/* What it took beyond a typical call, if that is much. A stop is not the program's doing. */
static uint64_t excess_ns(const struct single_call *call, const struct report *report)
{
    uint64_t typical_ns = split_total_ns(&call->typical);
    uint64_t own_ns = call->duration_ns;

    if (!call->explanation || !typical_ns ||
        catalog_operation(report->catalog, call->operation)->backend != BACKEND_CPU)
        return 0;
    for (guint i = 0; i < call->explanation->waits->len; i++) {
        const struct wait *wait = &g_array_index(call->explanation->waits, struct wait, i);

        own_ns -= wait->reason == WAIT_STOPPED ? MIN(wait->total_ns, own_ns) : 0;
    }
    return own_ns >= TIMES_TYPICAL * typical_ns && 2 * own_ns > call->duration_ns
               ? own_ns - typical_ns
               : 0;
}

static void advise_explanation(struct advice *advice, const struct report *report,
                               const struct single_call *call)
{
    const GArray *waits = call->explanation->waits;
    const GArray *samples = call->explanation->samples;

    if (waits->len && call->split.blocked_ns > MAX(call->split.cpu_ns, call->split.runnable_ns)) {
        advise(advice, " It was ");
        advise_wait(advice, report, &g_array_index(waits, struct wait, 0));
        advise(advice, ".");
    } else if (samples->len && call->split.cpu_ns > call->split.runnable_ns) {
        advise(advice, " Its commonest sample was on the CPU");
        advise_stack(advice, report, g_array_index(samples, struct sampled_stack, 0).stack, 0);
        advise(advice, ".");
    }
    if (call->explanation->lacks_start)
        advise(advice, " Its first waits and samples were no longer kept.");
}

static bool is_in_long_wait(const struct single_call *call, const struct report *report)
{
    const GArray *waits = call->explanation->waits;

    return saving_found(report, "long-wait") && waits->len &&
           2 * g_array_index(waits, struct wait, 0).total_ns > call->duration_ns &&
           g_array_index(waits, struct wait, 0).stack == report->main_thread.wait.stack;
}

void find_slow_calls(const struct report *report, struct advice *advice)
{
    const struct single_call *slowest = NULL;
    uint64_t count = 0;
    uint64_t in_long_wait = 0;
    bool is_partial = report->lost.events;

    for (guint i = 0; i < report->slowest_calls->len; i++) {
        const struct single_call *call =
            &g_array_index(report->slowest_calls, struct single_call, i);

        if (!excess_ns(call, report) || (slowest && call->operation != slowest->operation))
            continue;
        slowest = slowest ?: call;
        advice->saving_ns += excess_ns(call, report);
        count++;
        in_long_wait += is_in_long_wait(call, report);
    }
    /* A wait that keeps coming back is no outlier, and has its finding already. */
    if (!slowest || (count > 1 && 2 * in_long_wait > count))
        return;
    g_autofree char *difference = call_difference(slowest);

    advice->evidence = slowest;
    advice->out_of_ns = 0;
    for (guint i = 0; i < report->rows->len; i++) {
        if (row_at(report, i)->operation_id != slowest->operation)
            continue;
        advice->out_of_ns += row_at(report, i)->host.total_ns;
        is_partial |= row_at(report, i)->partial;
    }
    advise(advice, "The slowest call of %s took %s, %s.",
           catalog_operation(report->catalog, slowest->operation)->name,
           time_text(advice, slowest->duration_ns), difference);
    advise_explanation(advice, report, slowest);
    if (is_partial)
        advise(advice, " Some of its calls were not seen one by one.");
    if (count > 1)
        advise(advice, " Bring its %s slowest calls down to the typical one.",
               count_text(advice, count));
    else
        advise(advice, " Bring it down to the typical one.");
}

/* Each marker's time without the markers inside it: operation -> int64_t nanoseconds. */
static GHashTable *phase_times(const struct report *report)
{
    GHashTable *times = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GPtrArray) around = g_ptr_array_new(); /* by depth: the nearest marker's time */

    for (guint i = 0; i < report->tree->len; i++) {
        const struct tree_node *node = &g_array_index(report->tree, struct tree_node, i);
        int64_t *outer = node->depth ? around->pdata[node->depth - 1] : NULL;
        int64_t *own = outer;

        /* PyTorch marks its optimiser and its loader, but not the work between them. */
        if (node->operation->kind == KIND_MARKER && !is_pytorch_range(node->operation) &&
            node->timed) {
            if (!g_hash_table_contains(times, node->operation))
                g_hash_table_insert(times, (void *)node->operation, g_new0(int64_t, 1));
            own = g_hash_table_lookup(times, node->operation);
            *own += (int64_t)node->total_ns;
            if (outer)
                *outer -= (int64_t)node->total_ns;
        }
        g_ptr_array_set_size(around, (int)node->depth);
        g_ptr_array_add(around, own);
    }
    return times;
}

/* The time between markers may be the largest phase of all, and no row shows it. */
void find_unmarked_time(const struct report *report, struct advice *advice)
{
    const struct main_thread *thread = &report->main_thread;
    g_autoptr(GHashTable) phases = phase_times(report);
    uint64_t outside_ns = thread->span_ns - MIN(thread->traced_ns, thread->span_ns);

    /* Calls that were not seen, and probes, would pass for time outside. */
    if (g_hash_table_size(phases) < 2 || outside_ns <= thread->traced_ns ||
        report->options.is_narrowed || report->dropped_operations || report->lost.events ||
        report->lost.uncounted || report->overhead > PROBES_DOMINATE / 2 ||
        2 * MAX(saving_found(report, "long-wait"), saving_found(report, "idle-device")) >
            outside_ns)
        return;
    advise_thread(advice, thread->name, thread->tid);
    advise(advice,
           " spent %.0f%% of the %s from its first traced call to its last outside all of "
           "them, so the markers miss most of its time. %s",
           percent_of(outside_ns, thread->span_ns), time_text(advice, thread->span_ns),
           report->threads->len ? "Unless it waits for work there, see its waits and samples."
                                : "Add --wall to see whether it computes or waits there.");
    advice->evidence = (const void *)use_of_main_thread(report) ?: row_at(report, 0);
    advice->saving_ns = outside_ns;
}

/* Of all the rows of an operation. */
struct phase_sums {
    uint64_t total_ns;
    uint64_t self_ns;
    uint64_t blocked_ns;
    const struct row *largest;
    bool is_partial;
};

static struct phase_sums sums_of(const struct report *report, const struct operation *marker)
{
    struct phase_sums sums = {0};

    for (guint i = 0; i < report->rows->len; i++) {
        const struct row *row = row_at(report, i);

        sums.is_partial |= row->partial && row->operation->kind == KIND_MARKER;
        if (row->operation != marker)
            continue;
        sums.largest = sums.largest ?: row;
        sums.total_ns += row->host.total_ns;
        sums.self_ns += row->self_ns;
        sums.blocked_ns += row->split.blocked_ns;
    }
    return sums;
}

void find_costliest_phase(const struct report *report, struct advice *advice)
{
    g_autoptr(GHashTable) times = phase_times(report);
    const struct operation *costliest = NULL;
    uint64_t most_ns = 0;
    uint64_t second_ns = 0;

    EACH_ENTRY (times, operation, time) {
        uint64_t ns = (uint64_t)MAX(*(int64_t *)time, 0);

        second_ns = MAX(second_ns, MIN(most_ns, ns));
        costliest = ns > most_ns ? operation : costliest;
        most_ns = MAX(most_ns, ns);
    }
    if (!costliest || g_hash_table_size(times) < 2 ||
        (double)most_ns < CLEAR_LEAD * (double)second_ns)
        return;
    struct phase_sums sums = sums_of(report, costliest);
    enum probe_weight weight = report_probe_weight(report, costliest);

    /* Probes can also dominate a phase that is little more than its marker's self time. */
    if (weight == PROBES_FILL_TOTAL ||
        (weight == PROBES_FILL_SELF && (double)sums.self_ns > PROBES_DOMINATE * (double)most_ns))
        return;
    /* The finding on the wait says the same, and says where. */
    if (2 * MIN(sums.blocked_ns, saving_found(report, "long-wait")) > most_ns)
        return;
    advise(advice, "The costliest phase is %s: %s%s%s.", costliest->name,
           time_text(advice, most_ns),
           most_ns < sums.total_ns ? " without the markers inside it" : "",
           most_ns > report->duration_ns ? ", summed over its threads" : "");
    advise(advice,
           sums.is_partial
               ? " Some markers lacked their probes for a while, so another may be costlier."
               : " Of the phases, optimise it first.");
    advice->evidence = sums.largest;
    advice->saving_ns = most_ns;
}
