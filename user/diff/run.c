#include "diff/run.h"

#include "event/contribution.h"

#include <math.h>

struct diff_run *diff_run_new(const char *path, struct catalog *catalog,
                              const struct model_options *options)
{
    struct diff_run run = {
        .path = path,
        .catalog = catalog,
        .model = model_new(catalog, options),
        .plain_ids = g_array_new(FALSE, TRUE, sizeof(uint32_t)),
        .series = g_array_new(FALSE, TRUE, sizeof(struct series)),
        .exit_ns = UINT64_MAX,
    };

    g_array_set_clear_func(run.series, (GDestroyNotify)series_clear);
    return g_memdup2(&run, sizeof(run));
}

void diff_run_free(struct diff_run *run)
{
    if (!run)
        return;
    report_free(run->report);
    model_free(run->model);
    g_array_unref(run->plain_ids);
    g_array_unref(run->series);
    g_free(run);
}

static uint32_t id_without_object(struct diff_run *run, uint32_t operation)
{
    if (operation >= run->plain_ids->len)
        g_array_set_size(run->plain_ids, operation + 1);
    uint32_t *id = &g_array_index(run->plain_ids, uint32_t, operation);

    if (operation && !*id) {
        struct operation plain = *catalog_operation(run->catalog, operation);

        /* This drops a kernel's variant too, whose number depends on when tracing began. */
        plain.object = NULL;
        *id = catalog_add_operation(run->catalog, &plain);
    }
    return *id;
}

static struct series *latest_series(struct diff_run *run, enum timing timing)
{
    guint at = model_latest_row(run->model) * TIMING_COUNT + timing;

    if (at >= run->series->len)
        g_array_set_size(run->series, at + 1);
    return &g_array_index(run->series, struct series, at);
}

static double known_bytes(uint32_t flags, const struct work *work)
{
    uint32_t known = call_work_flags(flags) & (CALL_HAS_BYTES | CALL_HAS_TRAFFIC);

    return known ? (double)work_bytes(known, work) : NAN;
}

static void add_to_series(struct diff_run *run, enum timing timing, uint64_t ns, uint32_t flags,
                          const struct work *work)
{
    series_add(latest_series(run, timing), run->intervals, ns, known_bytes(flags, work));
}

static void add_sums_to_series(struct diff_run *run, const struct sums_event *sums)
{
    struct work work = summed_work(sums);

    if (call_is_timed(sums->total.flags))
        series_add_sums(latest_series(run, sums->source ? TIMING_DEVICE : TIMING_HOST),
                        run->intervals, sums, known_bytes(sums->total.flags, &work));
}

/* A series holds what the model kept, so a verdict is about the calls that the figures are of. */
static void accept_event(void *self, const struct event *recorded)
{
    struct diff_run *run = self;
    struct event event = *recorded;

    event.operation = id_without_object(run, event.operation);
    if (!model_add(run->model, &event))
        return;
    switch (event.type) {
    case EVENT_CALL:
        if (call_is_timed(event.call.flags))
            add_to_series(run, TIMING_HOST, event.call.duration_ns, event.call.flags,
                          &event.call.work);
        break;
    case EVENT_DEVICE:
        add_to_series(run, TIMING_DEVICE, event.device.duration_ns, event.device.flags,
                      &event.device.work);
        break;
    case EVENT_SUMS:
        add_sums_to_series(run, &event.sums);
        break;
    case EVENT_INTERVAL:
        run->intervals++;
        break;
    case EVENT_SAMPLE:
        run->longest_period_ns =
            MAX(run->longest_period_ns, event.sample.period_ns / MAX(event.sample.summed, 1));
        break;
    case EVENT_OVERHEAD:
        /* A shim's events lack the one, and those of a run without probes the other. */
        run->has_probes |= event.overhead.elapsed_ns && event.overhead.probes_ns;
        run->cpu_ns += (double)event.overhead.elapsed_ns - (double)event.overhead.probes_ns;
        break;
    case EVENT_START:
        run->has_gap |= event.start.skipped_ns != 0;
        break;
    case EVENT_RESET:
        g_array_set_size(run->series, 0);
        run->cpu_ns = 0;
        run->has_gap = true;
        break;
    case EVENT_PAUSE:
        run->has_gap = true;
        break;
    case EVENT_PROCESS:
        run->target = run->target ?: event.process;
        break;
    case EVENT_PROCESS_EXIT:
        run->exit_ns = event.process == run->target ? event.time_ns : run->exit_ns;
        break;
    case EVENT_STOP:
        run->has_gap |= run->exit_ns > event.time_ns;
        run->target = 0;
        run->exit_ns = UINT64_MAX;
        break;
    default:
        break;
    }
}

struct sink diff_run_sink(struct diff_run *run)
{
    return (struct sink){accept_event, run};
}

struct report *diff_run_report(struct diff_run *run)
{
    if (!run->report)
        run->report = model_report(run->model, 0, REPORT_WHOLE);
    return run->report;
}

const struct series *diff_run_series(struct diff_run *run, const struct row *row,
                                     enum timing timing)
{
    static const struct series none;
    guint at = row->number * TIMING_COUNT + timing;

    return at < run->series->len ? &g_array_index(run->series, struct series, at) : &none;
}

double diff_run_cpu_ns(const struct diff_run *run)
{
    /* Without probes, the elapsed time is the wall's. */
    return run->has_cpu_clock && run->has_probes ? run->cpu_ns : NAN;
}

bool diff_run_is_whole(const struct diff_run *run)
{
    return !run->has_gap;
}
