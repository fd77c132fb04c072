#include "model/device_time.h"

#include "model/coverage.h"

#define PENDING_MAX (2 * COVERAGE_SPANS_MAX)
#define UNTRACED_KEPT 1024U
/*
 * A command that comes after its gap was settled leaves too much with the causes. Up to this share
 * of the run they are scaled down, and beyond it none is given.
 */
#define MOST_EXCESS 0.02
#define NEGLIGIBLE_EXCESS 0.01 /* of the idle time */

struct untraced_span {
    uint64_t from_ns;
    uint64_t to_ns; /* UINT64_MAX while it lasts */
};

struct part_sums {
    uint64_t start_ns;
    uint64_t commands;
    uint64_t busy_ns;
    uint64_t kernels_ns;
};

/* How far the settling has got. A report goes on from here in a copy. */
struct sweep {
    struct idle_causes causes;
    struct part_sums parts[PART_COUNT];
    struct part_sums untraced; /* what ran while nothing was traced */
    uint64_t busy_until_ns;
    uint64_t kernels_until_ns;
    uint64_t preparing_ns; /* in PART_LATEST */
    bool is_in_use;        /* this run has had a command */
    GArray *has_run;       /* bool, by operation, in this run */
    struct feeding_call last_feeder;
};

struct device_time {
    GArray *pending; /* struct execution */
    bool is_out_of_order;
    uint64_t aged_until_ns;
    struct sweep sweep;
};

struct untraced_times untraced_times_new(void)
{
    return (struct untraced_times){.spans =
                                       g_array_new(FALSE, FALSE, sizeof(struct untraced_span))};
}

void untraced_times_clear(struct untraced_times *times)
{
    g_array_unref(times->spans);
}

static struct untraced_span *untraced_at(const struct untraced_times *times, guint index)
{
    return &g_array_index(times->spans, struct untraced_span, index);
}

static struct untraced_span *lasting_span(const struct untraced_times *times)
{
    struct untraced_span *last =
        times->spans->len ? untraced_at(times, times->spans->len - 1) : NULL;

    return last && last->to_ns == UINT64_MAX ? last : NULL;
}

/* A merged run may begin, and even end, before the one before it has ended. */
void untraced_times_set(struct untraced_times *times, bool is_tracing, uint64_t now_ns)
{
    struct untraced_span *lasting = lasting_span(times);

    now_ns = MAX(now_ns, times->latest_end_of_tracing_ns);
    if (lasting && is_tracing) {
        lasting->to_ns = now_ns;
        times->ended_ns += now_ns - lasting->from_ns;
    } else if (!lasting && !is_tracing) {
        if (times->spans->len == UNTRACED_KEPT)
            g_array_remove_index(times->spans, 0);
        g_array_append_vals(times->spans, &(struct untraced_span){now_ns, UINT64_MAX}, 1);
        times->latest_end_of_tracing_ns = now_ns;
    }
}

/* Moves `from_ns` to the next traced time before `to_ns`, and returns where that stretch ends. */
static uint64_t next_traced(const struct untraced_times *times, uint64_t *from_ns, uint64_t to_ns)
{
    guint at = times->spans->len;

    while (at && untraced_at(times, at - 1)->to_ns > *from_ns)
        at--;
    for (; at < times->spans->len && untraced_at(times, at)->from_ns <= *from_ns; at++)
        *from_ns = MIN(untraced_at(times, at)->to_ns, to_ns);
    return at < times->spans->len ? MIN(untraced_at(times, at)->from_ns, to_ns) : to_ns;
}

struct device_time *device_time_new(const struct catalog *catalog, struct gap_watch watch)
{
    struct device_time *time = g_new0(struct device_time, 1);

    time->pending = g_array_new(FALSE, FALSE, sizeof(struct execution));
    time->sweep.causes = idle_causes_new(catalog);
    time->sweep.causes.watch = watch;
    time->sweep.has_run = g_array_new(FALSE, TRUE, sizeof(bool));
    return time;
}

void device_time_free(struct device_time *time)
{
    g_array_unref(time->pending);
    g_array_unref(time->sweep.has_run);
    idle_causes_clear(&time->sweep.causes);
    g_free(time);
}

static void charge_gap(struct sweep *sweep, struct idle_gap gap, uint64_t to_ns,
                       const struct gap_evidence *evidence)
{
    while (sweep->busy_until_ns < to_ns) {
        uint64_t end_ns = next_traced(evidence->untraced, &sweep->busy_until_ns, to_ns);

        gap.from_ns = sweep->busy_until_ns - evidence->clock->offset_ns;
        gap.to_ns = end_ns - evidence->clock->offset_ns;
        /* The time of an earlier run may lie before this one's clock began. */
        if (gap.from_ns <= gap.to_ns)
            idle_gap_charge(&gap, &evidence->host, &sweep->causes);
        if (sweep->causes.watch.tell)
            idle_causes_end_gap(&sweep->causes, sweep->busy_until_ns, end_ns,
                                gap.place == BETWEEN_COMMANDS);
        sweep->busy_until_ns = end_ns;
    }
}

/*
 * A program prepares new work in a gap that has a build, or that ends with a new kind of command.
 * It is still starting up as long as such gaps take half of the time.
 */
static bool is_starting_up(struct sweep *sweep, const struct execution *next, bool is_first,
                           const struct gap_evidence *evidence)
{
    uint64_t offset_ns = evidence->clock->offset_ns;
    struct idle_gap gap = {sweep->busy_until_ns - offset_ns, next->start_ns - offset_ns,
                           .feeder = &next->feeder};

    if (!is_first && !idle_gap_has_build(&gap, &evidence->host))
        return false;
    sweep->preparing_ns += next->start_ns - sweep->busy_until_ns;
    return 2 * sweep->preparing_ns >= next->start_ns - sweep->parts[PART_LATEST].start_ns;
}

static void begin_part(struct sweep *sweep, uint64_t start_ns)
{
    bool was_busiest = sweep->parts[PART_LATEST].commands > sweep->parts[PART_BUSIEST].commands;

    if (was_busiest)
        sweep->parts[PART_BUSIEST] = sweep->parts[PART_LATEST];
    idle_causes_begin_part(&sweep->causes, was_busiest);
    sweep->parts[PART_LATEST] = (struct part_sums){.start_ns = start_ns};
    sweep->preparing_ns = 0;
}

/* Returns the traced time that the execution adds, and adds the rest to `untraced_ns`. */
static uint64_t cover(uint64_t *until_ns, const struct execution *execution,
                      const struct untraced_times *untraced, uint64_t *untraced_ns)
{
    uint64_t from_ns = MAX(*until_ns, execution->start_ns);
    uint64_t traced_ns = 0;

    *until_ns = MAX(from_ns, execution->end_ns);
    *untraced_ns += *until_ns - from_ns;
    while (from_ns < *until_ns) {
        uint64_t end_ns = next_traced(untraced, &from_ns, *until_ns);

        traced_ns += end_ns - from_ns;
        from_ns = end_ns;
    }
    *untraced_ns -= traced_ns;
    return traced_ns;
}

static bool note_first_run(struct sweep *sweep, uint32_t operation)
{
    if (operation >= sweep->has_run->len)
        g_array_set_size(sweep->has_run, operation + 1);
    bool is_first = !g_array_index(sweep->has_run, bool, operation);

    g_array_index(sweep->has_run, bool, operation) = true;
    return is_first;
}

static void settle(struct sweep *sweep, const struct execution *execution,
                   const struct gap_evidence *evidence)
{
    bool is_first = note_first_run(sweep, execution->feeder.operation);

    if (!sweep->parts[PART_IN_USE].commands)
        sweep->parts[PART_IN_USE].start_ns = sweep->parts[PART_LATEST].start_ns =
            execution->start_ns;
    if (execution->start_ns > sweep->busy_until_ns) {
        sweep->causes.last_part = sweep->is_in_use ? PART_LATEST : PART_WHOLE;
        if (sweep->is_in_use && is_starting_up(sweep, execution, is_first, evidence)) {
            begin_part(sweep, execution->start_ns);
            sweep->causes.last_part = PART_IN_USE;
        }
        charge_gap(sweep,
                   (struct idle_gap){.feeder = &execution->feeder,
                                     .place = sweep->is_in_use ? BETWEEN_COMMANDS : BEFORE_COMMANDS,
                                     .ends_with_first = is_first},
                   execution->start_ns, evidence);
    }
    uint64_t busy_ns =
        cover(&sweep->busy_until_ns, execution, evidence->untraced, &sweep->untraced.busy_ns);
    uint64_t kernels_ns = execution->feeder.is_kernel
                              ? cover(&sweep->kernels_until_ns, execution, evidence->untraced,
                                      &sweep->untraced.kernels_ns)
                              : 0;

    for (enum run_part part = PART_IN_USE; part <= PART_LATEST; part++) {
        sweep->parts[part].commands++;
        sweep->parts[part].busy_ns += busy_ns;
        sweep->parts[part].kernels_ns += kernels_ns;
    }
    sweep->is_in_use = true;
    sweep->last_feeder = execution->feeder;
}

static int earliest_first(const void *left, const void *right)
{
    return DESCENDING(((const struct execution *)right)->start_ns,
                      ((const struct execution *)left)->start_ns);
}

static struct execution *pending_at(const struct device_time *time, guint index)
{
    return &g_array_index(time->pending, struct execution, index);
}

static void settle_oldest(struct device_time *time, guint most, uint64_t until_ns,
                          const struct gap_evidence *evidence)
{
    guint count = 0;

    if (time->is_out_of_order)
        g_array_sort(time->pending, earliest_first);
    time->is_out_of_order = false;
    for (; count < MIN(most, time->pending->len) && pending_at(time, count)->start_ns <= until_ns;
         count++)
        settle(&time->sweep, pending_at(time, count), evidence);
    if (count)
        g_array_remove_range(time->pending, 0, count);
}

void device_time_add(struct device_time *time, const struct execution *execution,
                     const struct gap_evidence *evidence)
{
    guint count = time->pending->len;

    time->is_out_of_order |= count && execution->start_ns < pending_at(time, count - 1)->start_ns;
    g_array_append_vals(time->pending, execution, 1);
    if (time->pending->len == PENDING_MAX)
        settle_oldest(time, PENDING_MAX / 2, UINT64_MAX, evidence);
}

void device_time_age(struct device_time *time, const struct gap_evidence *evidence)
{
    settle_oldest(time, G_MAXUINT, time->aged_until_ns, evidence);
    if (time->pending->len)
        time->aged_until_ns = pending_at(time, time->pending->len - 1)->start_ns;
}

static void settle_all(struct device_time *time, uint64_t end_ns,
                       const struct gap_evidence *evidence)
{
    struct sweep *sweep = &time->sweep;

    settle_oldest(time, G_MAXUINT, UINT64_MAX, evidence);
    sweep->causes.last_part = PART_WHOLE;
    charge_gap(sweep, (struct idle_gap){.feeder = &sweep->last_feeder, .place = AFTER_COMMANDS},
               end_ns, evidence);
}

void device_time_end_run(struct device_time *time, const struct gap_evidence *evidence)
{
    settle_all(time, evidence->untraced->latest_end_of_tracing_ns, evidence);
    time->sweep.is_in_use = false;
    g_array_set_size(time->sweep.has_run, 0);
    time->aged_until_ns = 0;
}

/* A program that never stops preparing, such as a tuner, has no state that is steadier than all. */
static enum run_part steady_part(const struct part_sums *parts)
{
    enum run_part busiest =
        parts[PART_LATEST].commands >= parts[PART_BUSIEST].commands ? PART_LATEST : PART_BUSIEST;

    return 2 * parts[busiest].commands > parts[PART_IN_USE].commands ? busiest : PART_IN_USE;
}

static uint64_t sum_of_causes(const GArray *causes)
{
    uint64_t sum_ns = 0;

    for (guint i = 0; i < causes->len; i++)
        sum_ns += g_array_index(causes, struct idle_cause, i).total_ns;
    return sum_ns;
}

static void scale_down(GArray *causes, uint64_t idle_ns)
{
    uint64_t sum_ns = sum_of_causes(causes);

    if (sum_ns <= idle_ns)
        return;
    for (guint i = 0; i < causes->len; i++) {
        struct idle_cause *cause = &g_array_index(causes, struct idle_cause, i);

        cause->total_ns = (uint64_t)((unsigned __int128)cause->total_ns * idle_ns / sum_ns);
        cause->steady_ns = MIN(cause->steady_ns, cause->total_ns);
        cause->is_estimate |= (double)(sum_ns - idle_ns) > NEGLIGIBLE_EXCESS * (double)idle_ns;
    }
    g_array_index(causes, struct idle_cause, 0).total_ns += idle_ns - sum_of_causes(causes);
}

static void explain(struct sweep *sweep, struct device_use *use, struct report *report)
{
    uint64_t idle_ns = report->duration_ns - MIN(use->busy_ns, report->duration_ns);
    enum run_part part = steady_part(sweep->parts);
    const struct part_sums *steady = &sweep->parts[part];
    uint64_t charged_ns = idle_causes_total_ns(&sweep->causes);

    if ((double)charged_ns > (double)idle_ns + MOST_EXCESS * (double)report->duration_ns)
        return;
    if (charged_ns < idle_ns)
        idle_causes_add(&sweep->causes, &(struct idle_place){.kind = IDLE_UNKNOWN},
                        idle_ns - charged_ns);
    use->idle = idle_causes_list(&sweep->causes, part, report);
    scale_down(use->idle, idle_ns);
    use->start_up_ns = steady->start_ns;
    use->steady_commands = steady->commands;
    use->steady.kernels_ns = MIN(steady->kernels_ns, steady->busy_ns);
    use->steady.transfers_ns = steady->busy_ns - use->steady.kernels_ns;
    idle_causes_report_limits(&sweep->causes, report);
}

void device_time_report(const struct device_time *time, const struct gap_evidence *evidence,
                        struct device_use *use, struct report *report)
{
    struct device_time copy = *time;
    const struct part_sums *untraced = &copy.sweep.untraced;

    copy.pending = g_array_copy(time->pending);
    copy.sweep.has_run = g_array_new(FALSE, TRUE, sizeof(bool));
    g_array_append_vals(copy.sweep.has_run, time->sweep.has_run->data, time->sweep.has_run->len);
    copy.sweep.causes = idle_causes_copy(&time->sweep.causes);
    settle_all(&copy, report->duration_ns + evidence->untraced->ended_ns, evidence);
    use->busy_ns -= MIN(untraced->busy_ns, use->busy_ns);
    use->whole.kernels_ns -= MIN(untraced->kernels_ns, use->whole.kernels_ns);
    use->whole.kernels_ns = MIN(use->whole.kernels_ns, use->busy_ns);
    use->whole.transfers_ns = use->busy_ns - use->whole.kernels_ns;
    if (!use->gap && !report->options.is_narrowed)
        explain(&copy.sweep, use, report);
    g_array_unref(copy.pending);
    g_array_unref(copy.sweep.has_run);
    idle_causes_clear(&copy.sweep.causes);
}
