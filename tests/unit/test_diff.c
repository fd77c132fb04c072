#include "recordings.h"

#include "diff/gate.h"
#include "diff/noise.h"

#include <math.h>

#define MS 1e6
#define RUNS(...) ((const struct shape[]){__VA_ARGS__, {0}})
#define LIMIT(percent) ((struct diff_request){percent, 0, NAN})
#define LIMIT_ON(percent, metric) ((struct diff_request){percent, METRIC_BIT(metric), NAN})

/* A made-up run of the operation "work". */
struct shape {
    int calls;
    double ns;
    double jitter;    /* each call varies by up to this share */
    double drift;     /* so does each stretch of a tenth of the calls */
    double ramp;      /* the last call is this many times longer than the first, less one */
    double tail_ns;   /* added to one call in `tail_every`, or in fifty */
    double device_ns; /* if above 0, it is a transfer of 1 MB that takes so long */
    const char *object;
    int tail_every;
    int late_calls; /* the last so many take `late_ns` */
    double late_ns;
    double other_ns; /* one in ten is followed by a call of "other" */
    double odd_ns;   /* odd calls take this long, on a thread and with a tag of their own */
    int unfinished;  /* further calls */
    int in_total;    /* further calls, which met a full ring */
    int samples[2];  /* of a millisecond each, in "parse" and "emit" */
    double lock_ns;
    double idle_ns;
    double seconds;
    double untraced_ns; /* more CPU time */
    double period_ns;   /* of the first sample, if not a millisecond */
    bool is_preempted;  /* `tail_ns` passes in a wait for a CPU */
    bool is_blocked;    /* or in another wait */
    bool has_split;
    bool is_old_format;
    bool is_excerpt;
    bool is_partial;
    bool has_late_probes;
    bool is_cut_off;
    bool loses_events;
};

struct trial {
    GRand *random;
    struct catalog *catalog;
    struct model_options options;
    GPtrArray *runs[2];
    struct comparison *comparison;
    uint32_t pid;
    char *text;
};

static struct trial trial;

static void forget_comparison(void)
{
    g_clear_pointer(&trial.comparison, comparison_free);
    g_clear_pointer(&trial.runs[SIDE_OLD], g_ptr_array_unref);
    g_clear_pointer(&trial.runs[SIDE_NEW], g_ptr_array_unref);
    g_clear_pointer(&trial.catalog, catalog_free);
}

static int set_up(void **state G_GNUC_UNUSED)
{
    trial = (struct trial){g_rand_new_with_seed(1), .options = MODEL_DEFAULTS};
    return 0;
}

static int tear_down(void **state G_GNUC_UNUSED)
{
    forget_comparison();
    g_rand_free(trial.random);
    free(trial.text);
    return 0;
}

static double varied(double share)
{
    return 1 + share * g_rand_double_range(trial.random, -1, 1);
}

static double tail_of(const struct shape *shape, int call)
{
    int every = shape->tail_every ?: 50;

    return call % every == every / 2 ? shape->tail_ns : 0;
}

static uint64_t duration_of(const struct shape *shape, int call, double factor)
{
    double ns = call >= shape->calls - shape->late_calls ? shape->late_ns : shape->ns;

    ns = shape->odd_ns > 0 && call % 2 ? shape->odd_ns : ns;
    return (uint64_t)(ns * factor + tail_of(shape, call));
}

static void play_calls(struct sink sink, struct event event, const struct shape *shape)
{
    uint32_t other = catalog_add_operation(trial.catalog, &(struct operation){.name = "other"});
    double level = 1;
    uint64_t cpu_ns = (uint64_t)shape->untraced_ns;

    for (int i = 0; i < shape->calls + shape->unfinished; i++) {
        if (i % MAX(1, shape->calls / 10) == 0)
            level = varied(shape->drift);
        double factor = level * varied(shape->jitter) * (1 + shape->ramp * i / shape->calls);
        uint64_t ns = duration_of(shape, i, factor);
        struct call_event call = {ns, ns, .command = i + 1,
                                  .flags = i < shape->calls ? 0 : CALL_UNFINISHED};

        call.runnable_ns = shape->is_preempted ? (uint64_t)tail_of(shape, i) : 0;
        call.blocked_ns = shape->is_blocked ? (uint64_t)tail_of(shape, i) : 0;
        call.flags |= shape->has_split ? CALL_HAS_SPLIT : 0;
        cpu_ns += ns - call.runnable_ns - call.blocked_ns;
        if (shape->device_ns > 0) {
            call.work.bytes = 1000000;
            call.flags = CALL_HAS_BYTES | CALL_ASYNCHRONOUS;
        }
        call.tags = catalog_add_label(trial.catalog, i % 2 ? "kind=odd" : "kind=even");
        event.tid = trial.pid * 10 + i % 4;
        event.type = EVENT_CALL;
        event.call = call;
        sink_send(&sink, &event);
        event.type = EVENT_DEVICE;
        event.device = (struct device_event){(uint64_t)(shape->device_ns * factor),
                                             0,
                                             call.work,
                                             call.command,
                                             CALL_HAS_BYTES,
                                             .source = SOURCE_DEVICE};
        if (shape->device_ns > 0)
            sink_send(&sink, &event);
        ns = i % 10 ? 0 : (uint64_t)shape->other_ns;
        cpu_ns += ns;
        if (ns)
            sink_send(&sink, &(struct event){EVENT_CALL, event.process, other, .call = {ns, ns}});
    }
    uint64_t ns = (uint64_t)shape->ns;

    sink_send(&sink, &(struct event){EVENT_OVERHEAD, .overhead = {NS_PER_MS, NS_PER_MS + cpu_ns}});
    event.type = EVENT_TOTAL;
    event.total =
        (struct total_event){shape->in_total, shape->in_total * ns, .min_ns = ns, .max_ns = ns};
    if (shape->in_total)
        sink_send(&sink, &event);
}

/* No two runs have a function at the same address. */
static uint32_t stack_in(const char *function)
{
    struct frame frame = {function, "app", .address = trial.pid};

    return catalog_add_stack(trial.catalog, 0, catalog_add_frame(trial.catalog, &frame));
}

static void play_threads(struct sink sink, uint32_t process, const struct shape *shape)
{
    struct event wait = {EVENT_PERIOD, process, .stack = stack_in("take"), .tid = 1};

    for (int which = 0; which < 2; which++)
        for (int i = 0; i < shape->samples[which]; i++)
            sink_send(&sink, &(struct event){
                                 EVENT_SAMPLE, process, .stack = stack_in(which ? "emit" : "parse"),
                                 .tid = 1,
                                 .sample = {i ? NS_PER_MS : (uint64_t)fmax(shape->period_ns, MS)}});
    wait.period = (struct period_event){
        {.blocked_ns = (uint64_t)shape->lock_ns}, .wakeups = 1, .reason = WAIT_LOCK};
    if (shape->lock_ns > 0)
        sink_send(&sink, &wait);
    wait.tid = 2;
    wait.period = (struct period_event){
        {.blocked_ns = (uint64_t)shape->idle_ns}, .wakeups = 1, .reason = WAIT_NO_WORK};
    if (shape->idle_ns > 0)
        sink_send(&sink, &wait);
}

static struct diff_run *play(const struct shape *shape)
{
    struct diff_run *run = diff_run_new("run", trial.catalog, &trial.options);
    struct sink sink = diff_run_sink(run);
    struct operation operation = {"work", shape->object,
                                  .kind = shape->device_ns > 0 ? KIND_TRANSFER : KIND_FUNCTION};
    struct event event = {
        EVENT_PROCESS,
        catalog_add_process(trial.catalog, &(struct process){"app", .pid = ++trial.pid}),
        .operation = catalog_add_operation(trial.catalog, &operation)};
    uint64_t end_ns = (uint64_t)((shape->seconds > 0 ? shape->seconds : 1) * NS_PER_S);

    run->is_cut_off = shape->is_cut_off;
    run->has_cpu_clock = !shape->is_old_format;
    sink_send(&sink, &event);
    sink_send(&sink, &(struct event){.type = EVENT_START});
    for (uint32_t i = 0; i < 4; i++)
        sink_send(&sink, &(struct event){
                             EVENT_THREAD, event.process, .tid = trial.pid * 10 + i,
                             .label = catalog_add_label(trial.catalog, i % 2 ? "odd" : "even")});
    play_calls(sink, event, shape);
    play_threads(sink, event.process, shape);
    if (shape->is_partial)
        sink_send(&sink, &(struct event){EVENT_DROPPED, .operation = event.operation});
    if (shape->has_late_probes)
        sink_send(&sink, &(struct event){EVENT_LATE_PROBES, .process = event.process});
    if (shape->loses_events)
        sink_send(&sink, &(struct event){EVENT_LOSS, .loss = {.uncounted = 9}});
    if (!shape->is_excerpt && !shape->is_cut_off)
        sink_send(&sink, &(struct event){EVENT_PROCESS_EXIT, event.process, .time_ns = end_ns});
    sink_send(&sink, &(struct event){.type = EVENT_STOP, .time_ns = end_ns});
    return run;
}

static bool is_last(const struct shape *shape)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Branch): it loses an array's zeros. */
    return !shape->calls && !shape->unfinished && !shape->samples[0] && shape->lock_ns == 0;
}

/* It lasts until the next. */
static const struct comparison *compare_runs(const struct shape *old, const struct shape *new,
                                             struct diff_request request)
{
    forget_comparison();
    trial.catalog = catalog_new();
    for (int side = 0; side < 2; side++) {
        trial.runs[side] = g_ptr_array_new_with_free_func((GDestroyNotify)diff_run_free);
        for (const struct shape *shape = side ? new : old; !is_last(shape); shape++)
            g_ptr_array_add(trial.runs[side], play(shape));
    }
    trial.comparison = comparison_new(trial.runs, request);
    gate_apply(trial.comparison);
    return trial.comparison;
}

static const struct compared_row *row_at(guint index)
{
    assert_true(index < trial.comparison->rows->len);
    return &g_array_index(trial.comparison->rows, struct compared_row, index);
}

static const struct compared_row *row_titled(const char *title)
{
    guint index = 0;

    while (!g_str_equal(row_at(index)->item->title, title))
        index++;
    return row_at(index);
}

static const struct compared_row *compare_with(struct shape old, struct shape new,
                                               struct diff_request request)
{
    compare_runs((struct shape[]){old, {0}}, (struct shape[]){new, {0}}, request);
    return row_at(0);
}

static const struct compared_row *compare(struct shape old, struct shape new, double fail_above)
{
    return compare_with(old, new, LIMIT(fail_above));
}

static bool mentions(const GPtrArray *texts, const char *words)
{
    for (guint i = 0; i < texts->len; i++)
        if (strstr(texts->pdata[i], words))
            return true;
    return false;
}

static void assert_passes_unchecked(const char *words)
{
    assert_int_equal(trial.comparison->failures, 0);
    assert_true(mentions(trial.comparison->unchecked, words));
}

static const char *written_by(diff_writer *write)
{
    size_t size = 0;

    free(trial.text);
    FILE *out = open_memstream(&trial.text, &size);

    write(out, trial.comparison, &(struct diff_style){0});
    fclose(out);
    return trial.text;
}

static int real_changes_in_100(struct shape old, double factor)
{
    struct shape new = old;
    int found = 0;

    new.ns *= factor;
    for (guint32 seed = 1; seed <= 100; seed++) {
        g_rand_set_seed(trial.random, seed);
        found += compare(old, new, NAN)->changes[METRIC_MEDIAN].verdict >= VERDICT_FASTER;
    }
    return found;
}

static void noise_is_not_called_a_change(void **state G_GNUC_UNUSED)
{
    assert_int_equal(real_changes_in_100((struct shape){2000, .ns = 1e4, .jitter = 0.5}, 1), 0);
    assert_in_range(real_changes_in_100((struct shape){20, .ns = 1e4, .jitter = 0.5}, 1), 0, 3);
    assert_in_range(real_changes_in_100((struct shape){6, .ns = 1e4, .jitter = 0.5}, 1), 0, 3);
    /* A test that took the calls for independent would find a change in most of these. */
    assert_in_range(real_changes_in_100((struct shape){2000, .ns = 1e4, .drift = 0.3}, 1), 0, 3);
}

static void real_changes_are_found(void **state G_GNUC_UNUSED)
{
    assert_int_equal(real_changes_in_100((struct shape){2000, .ns = 1e4, .jitter = 0.2}, 1.12),
                     100);
    assert_int_equal(real_changes_in_100((struct shape){6, .ns = 1e4, .jitter = 0.1}, 0.5), 100);
    assert_int_equal(real_changes_in_100((struct shape){500, .ns = 1e4, .ramp = 20}, 1.1), 100);
}

static void the_gate_fails_on_real_regressions_above_it(void **state G_GNUC_UNUSED)
{
    struct shape old = {100, .ns = 1e4};
    struct shape new = {100, .ns = 1.2e4};

    assert_true(compare(old, new, 15)->fails);
    assert_false(compare(old, new, 25)->fails);
    assert_false(compare(new, old, 5)->fails);
    assert_int_equal(compare(new, old, 5)->verdict, VERDICT_FASTER);
    assert_false(compare(old, old, 0)->fails);
    assert_int_equal(trial.comparison->unchecked->len + trial.comparison->warnings->len, 0);
    assert_true(compare(old, (struct shape){100, .ns = 1.04e4}, 2)->fails);
    assert_float_equal(compare(old, new, NAN)->changes[METRIC_MEDIAN].percent, 20, 2);
}

static void too_few_calls_warn_and_do_not_fail(void **state G_GNUC_UNUSED)
{
    assert_int_equal(
        compare((struct shape){2, .ns = 1e4}, (struct shape){2, .ns = 5e4}, 10)->verdict,
        VERDICT_UNCLEAR);
    assert_passes_unchecked("cannot be told from noise");
    assert_int_equal(trial.comparison->unchecked->len, 1);
}

static void one_long_call_that_doubles_fails(void **state G_GNUC_UNUSED)
{
    assert_true(
        compare((struct shape){1, .ns = 100 * MS}, (struct shape){1, .ns = 210 * MS}, 10)->fails);
}

static void a_longer_tail_shows_in_p99_and_the_total(void **state G_GNUC_UNUSED)
{
    struct shape old = {5000, .ns = 1e4};
    struct shape new = {5000, .ns = 1e4, .tail_ns = 1e5};
    const struct compared_row *row = compare_with(old, new, LIMIT_ON(10, METRIC_MEDIAN));

    assert_int_equal(row->changes[METRIC_MEDIAN].verdict, VERDICT_NOISE);
    assert_int_equal(row->changes[METRIC_P99].verdict, VERDICT_SLOWER);
    assert_false(row->fails);
    assert_non_null(strstr(written_by(diff_write_text), "p99 10.0 µs → 110 µs"));

    /* One run cannot tell this from a busier machine, and several can. */
    assert_int_equal(compare(old, new, 10)->changes[METRIC_TOTAL].verdict, VERDICT_UNCLEAR);
    assert_passes_unchecked("the total of work changed by +20.0%");
    compare_runs((struct shape[]){old, old, {0}}, (struct shape[]){new, new, {0}}, LIMIT(10));
    assert_true(row_at(0)->changes[METRIC_TOTAL].fails);
}

static void a_regression_late_in_the_run_fails(void **state G_GNUC_UNUSED)
{
    struct shape old = {1000, .ns = 1e5, .jitter = 0.1};
    struct shape new = {1000, .ns = 1e5, .jitter = 0.1, .late_calls = 800, .late_ns = 5e5};

    assert_true(compare(old, new, 10)->changes[METRIC_MEDIAN].fails);
    assert_int_equal(compare(new, old, 10)->verdict, VERDICT_FASTER);
    new.late_calls = 250;
    new.late_ns = 2.5e5;
    assert_true(compare(old, new, 10)->changes[METRIC_TOTAL].fails);
}

static void more_launches_fail(void **state G_GNUC_UNUSED)
{
    struct shape old = {50, .ns = 1e3, .device_ns = 1e5};
    struct shape new = {200, .ns = 1e3, .device_ns = 1e5};
    const struct compared_row *row = compare(old, new, 10);

    assert_true(row->changes[METRIC_TOTAL].fails);
    assert_int_equal(row->changes[METRIC_MEDIAN].verdict, VERDICT_NOISE);
    assert_float_equal(row->change_ns, 15 * MS, 0);
    old.calls = 2;
    new.calls = 8;
    assert_true(compare(old, new, 10)->fails);
    assert_true(compare_with((struct shape){100, .ns = 10}, (struct shape){101, .ns = 10},
                             LIMIT_ON(0, METRIC_CALLS))
                    ->fails);
}

static void a_few_slow_calls_that_triple_the_total_fail(void **state G_GNUC_UNUSED)
{
    for (int calls = 100; calls <= 10000; calls *= 10) {
        struct shape old = {calls, .ns = 1e5, .jitter = 0.1};
        struct shape new = {calls, .ns = 1e5, .jitter = 0.1, .tail_ns = 38e5, .tail_every = 20};

        assert_true(compare(old, new, 10)->changes[METRIC_TOTAL].fails);
        old.is_excerpt = new.is_excerpt = true;
        assert_true(compare(old, new, 10)->changes[METRIC_MEAN].fails);
    }
}

static void one_stall_is_said_and_does_not_fail(void **state G_GNUC_UNUSED)
{
    struct shape old = {100, .ns = 1e5};
    struct shape new = {100, .ns = 1.04e5, .tail_ns = 20 * MS, .tail_every = 100,
                        .is_preempted = true};

    assert_int_equal(compare(old, new, 10)->changes[METRIC_TOTAL].verdict, VERDICT_UNCLEAR);
    assert_passes_unchecked("the total of work changed by +204.0%");
}

static void preemption_is_told_from_a_rare_slow_path_by_cpu_time(void **state G_GNUC_UNUSED)
{
    struct shape old = {1000, .ns = 1e5};
    struct shape new = {1000, .ns = 1e5, .tail_ns = 19e5, .tail_every = 20};

    assert_true(compare(old, new, 50)->fails);
    old.is_old_format = true;
    compare(old, new, 10);
    assert_passes_unchecked("the total of work changed by +95.0%");
    old.is_old_format = false;
    new.is_preempted = true;
    new.tail_ns = 8 * MS;
    assert_int_equal(compare(old, new, 10)->changes[METRIC_TOTAL].verdict, VERDICT_UNCLEAR);
    assert_passes_unchecked("the total of work changed by +400.0%");
    assert_int_equal(compare(new, old, 10)->changes[METRIC_TOTAL].verdict, VERDICT_UNCLEAR);

    /* The CPU time of a longer excerpt proves nothing, nor does a small change of a large one. */
    new.calls = 9000;
    old.is_excerpt = true;
    assert_false(compare(old, new, 10)->fails);
    new.calls = 1000;
    old.is_excerpt = false;
    old.untraced_ns = 10000 * MS;
    new.untraced_ns = 10800 * MS;
    assert_false(compare(old, new, 10)->fails);
}

static void cpu_time_that_another_operation_took_proves_nothing(void **state G_GNUC_UNUSED)
{
    compare((struct shape){1000, .ns = 1e5, .other_ns = 1 * MS},
            (struct shape){1000, .ns = 1e5, .other_ns = 9 * MS, .tail_ns = 8 * MS,
                           .is_preempted = true},
            10);
    assert_true(row_titled("other")->fails);
    assert_false(row_titled("work")->fails);
}

static void stalls_do_not_lift_a_small_change_over_the_limit(void **state G_GNUC_UNUSED)
{
    struct shape old = {1000, .ns = 1e5};
    struct shape new = {1150, .ns = 1e5, .tail_ns = 1 * MS, .is_preempted = true};

    assert_true(compare(old, new, 10)->fails);
    compare(old, new, 25);
    assert_passes_unchecked("the total of work changed by +38.0%");
}

static void rare_calls_that_block_fail_if_waits_were_recorded(void **state G_GNUC_UNUSED)
{
    struct shape old = {1000, .ns = 1e5};
    struct shape new = {1000, .ns = 1e5, .tail_ns = 8 * MS, .is_blocked = true};

    compare(old, new, 10);
    assert_passes_unchecked("the total of work");
    old.has_split = new.has_split = true;
    assert_true(compare(old, new, 10)->fails);
    new.is_blocked = false;
    new.is_preempted = true;
    assert_false(compare(old, new, 10)->fails);
}

static void a_longer_excerpt_is_no_regression(void **state G_GNUC_UNUSED)
{
    struct shape old = {100, .ns = 1e5, .is_excerpt = true};
    struct shape new = {300, .ns = 1e5, .is_excerpt = true, .seconds = 3};

    assert_int_equal(compare(old, new, 10)->verdict, VERDICT_UNCLEAR);
    assert_passes_unchecked("add --fail-on total");
    assert_true(mentions(trial.comparison->warnings, "differ in length"));
    assert_true(compare_with(old, new, LIMIT_ON(10, METRIC_TOTAL))->fails);
}

static void transfers_are_compared_by_device_time(void **state G_GNUC_UNUSED)
{
    const struct compared_row *row = compare((struct shape){50, .ns = 9e3, .device_ns = 1e5},
                                             (struct shape){50, .ns = 1e3, .device_ns = 2e5}, 10);
    const struct change *bandwidth = &row->changes[METRIC_BANDWIDTH];

    assert_int_equal(row->timing, TIMING_DEVICE);
    assert_float_equal(bandwidth->values[SIDE_OLD], 10, 1e-6);
    assert_float_equal(bandwidth->values[SIDE_NEW], 5, 1e-6);
    assert_int_equal(bandwidth->verdict, VERDICT_SLOWER);
    assert_true(bandwidth->fails);
}

static void a_renamed_library_still_matches(void **state G_GNUC_UNUSED)
{
    assert_int_equal(compare((struct shape){50, .ns = 1e4, .object = "lib.so.1"},
                             (struct shape){50, .ns = 2e4, .object = "lib.so.2"}, NAN)
                         ->verdict,
                     VERDICT_SLOWER);
    assert_int_equal(trial.comparison->rows->len, 1);
}

static void rows_rank_by_time_and_tiny_changes_are_left_out(void **state G_GNUC_UNUSED)
{
    struct shape old = {1000, .ns = 1e6, .other_ns = 1e3};
    struct shape new = {1000, .ns = 0.9e6, .other_ns = 5e3};

    assert_float_equal(compare(old, new, 10)->change_ns, -100 * MS, 0);
    assert_int_equal(row_titled("other")->verdict, VERDICT_TINY);
    assert_int_equal(trial.comparison->failures + trial.comparison->unchecked->len, 0);
    assert_null(strstr(written_by(diff_write_text), "other"));
    assert_non_null(strstr(trial.text, "Left out: 1 row"));
    assert_non_null(strstr(written_by(diff_write_json), "\"other\""));

    assert_string_equal(compare_with(old, new, (struct diff_request){10, 0, 0})->item->title,
                        "work");
    assert_true(row_titled("other")->fails);
    new.other_ns = 2e6;
    assert_string_equal(compare(old, new, 10)->item->title, "other");
}

static void what_was_not_measured_is_never_the_same(void **state G_GNUC_UNUSED)
{
    const struct shape whole = {100, .ns = 1e5};
    const struct {
        struct shape shape;
        const char *words;
    } gaps[] = {
        {{100, .ns = 1e5, .is_partial = true}, "no probes"},
        {{100, .ns = 1e5, .is_cut_off = true}, "cut off"},
        {{100, .ns = 1e5, .loses_events = true}, "lost and not counted"},
        {{100, .ns = 1e5, .unfinished = 20}, "unfinished"},
        {{0, .ns = 1e5, .unfinished = 1}, "side has the median of work"},
        {{10, .ns = 1e5, .in_total = 90}, "only sums"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(gaps); i++) {
        assert_int_equal(compare(whole, gaps[i].shape, 10)->verdict, VERDICT_UNCLEAR);
        assert_passes_unchecked(gaps[i].words);
        assert_int_equal(compare(gaps[i].shape, whole, 10)->verdict, VERDICT_UNCLEAR);
        assert_passes_unchecked(gaps[i].words);
    }
    compare((struct shape){100, .ns = 1e5, .other_ns = 1e6}, whole, 10);
    assert_passes_unchecked("only the old side has other");
}

static void a_partial_sum_is_a_lower_bound(void **state G_GNUC_UNUSED)
{
    struct shape few = {100, .ns = 1e5, .is_partial = true};
    struct shape many = {400, .ns = 1e5};

    assert_int_equal(compare(many, few, 10)->verdict, VERDICT_UNCLEAR);
    assert_false(compare(few, many, 10)->fails);
    few.is_partial = false;
    many.is_partial = true;
    assert_true(compare(few, many, 10)->fails);
}

static void late_probes_leave_a_gap_only_in_sums(void **state G_GNUC_UNUSED)
{
    struct shape late = {100, .ns = 1e5, .has_late_probes = true};

    compare(late, late, 10);
    assert_passes_unchecked("first calls");
    late.is_excerpt = true;
    assert_int_equal(compare(late, late, 10)->changes[METRIC_MEDIAN].verdict, VERDICT_NOISE);
    assert_false(mentions(trial.comparison->unchecked, "first calls"));
}

/* Three runs a side, each steady at so many microseconds a call. */
static const struct compared_row *compare_levels(const double old[3], const double new[3])
{
    struct shape shapes[2][4] = {0};

    for (int i = 0; i < 3; i++) {
        shapes[SIDE_OLD][i] = (struct shape){100, .ns = old[i] * 1e3};
        shapes[SIDE_NEW][i] = (struct shape){100, .ns = new[i] * 1e3};
    }
    compare_runs(shapes[SIDE_OLD], shapes[SIDE_NEW], LIMIT(10));
    return row_at(0);
}

static void several_runs_measure_the_noise(void **state G_GNUC_UNUSED)
{
    const struct compared_row *row =
        compare_levels((double[]){100, 98, 103}, (double[]){123, 120, 118});

    assert_true(row->fails);
    assert_float_equal(row->changes[METRIC_TOTAL].percent, 20, 1e-3);
    assert_float_equal(row->changes[METRIC_TOTAL].spread_percent, 5, 1e-3);
    /* A disturbed run neither hides a regression nor makes one. */
    assert_true(compare_levels((double[]){100, 170, 101}, (double[]){120, 121, 190})->fails);
    assert_false(compare_levels((double[]){100, 99, 101}, (double[]){100, 300, 101})->fails);
    assert_int_equal(trial.comparison->unchecked->len, 0);
    /* The first pair alone would fail. */
    assert_int_equal(compare_levels((double[]){100, 85, 125}, (double[]){120, 95, 130})->verdict,
                     VERDICT_NOISE);
    assert_passes_unchecked("differ too much");
    assert_true(compare_levels((double[]){10, 50, 100}, (double[]){200, 900, 2000})->fails);
    assert_int_equal(compare_levels((double[]){50, 100, 400}, (double[]){90, 300, 500})->verdict,
                     VERDICT_UNCLEAR);
}

/* A run on a machine that is 1.7 times slower, but for the last `quiet_calls`. */
static struct shape at_two_speeds(double ns, int quiet_calls)
{
    return (struct shape){200, 1.7 * ns, .jitter = 0.02, .late_calls = quiet_calls, .late_ns = ns};
}

static const struct compared_row *compare_at_two_speeds(const int old[3], const int new[3],
                                                        double factor)
{
    struct shape shapes[2][4] = {0};

    for (int run = 0; run < 3; run++) {
        shapes[SIDE_OLD][run] = at_two_speeds(MS, old[run]);
        shapes[SIDE_NEW][run] = at_two_speeds(MS * factor, new[run]);
    }
    compare_runs(shapes[SIDE_OLD], shapes[SIDE_NEW], LIMIT(10));
    return row_at(0);
}

static void
a_machine_with_two_speeds_neither_hides_a_regression_nor_makes_one(void **state G_GNUC_UNUSED)
{
    const struct compared_row *row =
        compare_at_two_speeds((int[]){20, 0, 190}, (int[]){180, 0, 150}, 1.2);

    assert_true(row->changes[METRIC_MEDIAN].percent < 0);
    assert_true(row->changes[METRIC_BEST].fails);
    assert_float_equal(row->changes[METRIC_BEST].percent, 20, 3);
    assert_non_null(strstr(written_by(diff_write_text), "best stretch"));
    /* Without each side's worst run, the rest would differ steadily. */
    assert_false(compare_at_two_speeds((int[]){200, 200, 0}, (int[]){0, 0, 0}, 1)->fails);
    assert_passes_unchecked("differ too much");
    assert_false(compare_at_two_speeds((int[]){20, 0, 0}, (int[]){0, 0, 0}, 1)->fails);
    assert_int_equal(trial.comparison->unchecked->len, 0);
    /* Here the nearest runs are an old one at the high speed and a new one at the low. */
    assert_false(compare_at_two_speeds((int[]){200, 0, 200}, (int[]){0, 200, 0}, 0.7)->fails);
}

static void a_burst_of_cheap_calls_does_not_make_a_small_change_large(void **state G_GNUC_UNUSED)
{
    struct shape old = {320, MS, .late_calls = 6, .late_ns = MS / 10};
    struct shape new = {330, 1.04 * MS, .late_calls = 6, .late_ns = MS / 10};

    compare_runs(RUNS(old, old, old), RUNS(new, new, new), LIMIT(10));
    assert_true(row_at(0)->changes[METRIC_BEST].percent > 900);
    assert_int_equal(row_at(0)->verdict, VERDICT_SLOWER); /* the total, by 7% */
    assert_true(row_at(0)->changes[METRIC_BEST].verdict < VERDICT_FASTER);
    assert_int_equal(trial.comparison->failures, 0);
}

static void runs_that_each_have_their_own_speed_prove_nothing(void **state G_GNUC_UNUSED)
{
    const struct compared_row *row =
        compare_levels((double[]){60, 80, 100}, (double[]){106, 125, 170});

    assert_true(row->changes[METRIC_BEST].percent > 70);
    assert_false(row->fails);
}

/* Runs vary evenly by up to `share`, and one in ten is up to half slower on top. */
static int alarms_in_2000(unsigned runs, double share, double factor)
{
    int alarms = 0;

    for (int i = 0; i < 2000; i++) {
        double levels[2][8];
        struct values old = {levels[0], runs};
        struct values new = {levels[1], runs};

        for (unsigned at = 0; at < 2 * runs; at++)
            levels[at % 2][at / 2] =
                (at % 2 ? factor : 1) * varied(share) *
                (g_rand_double(trial.random) < 0.1 ? g_rand_double_range(trial.random, 1, 1.5) : 1);
        alarms += values_median(new) > 1.1 * values_median(old) &&
                  (runs_differ(old, new) || undisturbed_runs_differ(old, new, true));
    }
    return alarms;
}

static void false_alarms_stay_rare_however_noisy_the_runs(void **state G_GNUC_UNUSED)
{
    assert_in_range(alarms_in_2000(3, 0.02, 1), 0, 4);
    assert_in_range(alarms_in_2000(3, 0.02, 1.2), 1880, 2000);
    assert_in_range(alarms_in_2000(7, 0.02, 1.2), 1880, 2000);
    for (unsigned runs = 2; runs <= 8; runs++)
        assert_in_range(alarms_in_2000(runs, 0.4, 1), 0, 80);
}

static void samples_are_compared_by_function(void **state G_GNUC_UNUSED)
{
    struct shape old = {.samples = {1000, 100}};
    const struct compared_row *all = compare(old, (struct shape){.samples = {1000, 300}}, 10);

    assert_string_equal(all->item->title, "all samples");
    assert_true(all->fails);
    assert_string_equal(row_at(1)->item->title, "emit");
    assert_float_equal(row_at(1)->change_ns, 200 * MS, 0);
    assert_int_equal(row_titled("parse")->verdict, VERDICT_NOISE);
    assert_non_null(strstr(written_by(diff_write_text), "+200 ms"));

    /* 130 samples against 100 are chance. */
    compare(old, (struct shape){.samples = {1000, 130}}, 10);
    assert_int_equal(trial.comparison->failures + trial.comparison->unchecked->len, 0);
    assert_null(trial.comparison->refusal);
    compare((struct shape){.samples = {1000}}, (struct shape){.samples = {1000, 60}}, 10);
    assert_true(row_titled("emit")->fails);
    compare((struct shape){.samples = {200, 1}}, (struct shape){.samples = {200, 6}}, 10);
    assert_int_equal(row_titled("emit")->verdict, VERDICT_TINY);
    /* So is one sample that stands for a long time, since the rate had fallen. */
    compare(old, (struct shape){.samples = {1000, 100}, .period_ns = 150 * MS}, 10);
    assert_int_equal(trial.comparison->failures, 0);
    assert_float_equal(row_titled("emit")->change_ns, 149 * MS, 0);
    /* Several runs show how little a short run's samples vary. */
    compare_runs(RUNS({.samples = {150}}, {.samples = {152}}, {.samples = {149}}),
                 RUNS({.samples = {180}}, {.samples = {178}}, {.samples = {183}}), LIMIT(10));
    assert_true(row_titled("all samples")->fails);
}

static void waits_are_compared_without_idle_ones(void **state G_GNUC_UNUSED)
{
    struct shape old = {.lock_ns = 100 * MS, .idle_ns = 200 * MS};

    compare(old, (struct shape){.lock_ns = 400 * MS, .idle_ns = 200 * MS}, 10);
    assert_true(row_titled("a lock in take")->fails);
    assert_float_equal(row_titled("all waits")->change_ns, 300 * MS, 0);
    compare(old, (struct shape){.lock_ns = 100 * MS, .idle_ns = 900 * MS}, 10);
    assert_int_equal(trial.comparison->failures + trial.comparison->unchecked->len, 0);
    assert_null(strstr(written_by(diff_write_json), "goroutine"));
}

static void a_figure_that_one_side_lacks_is_refused(void **state G_GNUC_UNUSED)
{
    struct shape plain = {100, .ns = 1e5};
    struct shape sampled = {100, .ns = 1e5, .samples = {500}};

    compare_with(sampled, plain, LIMIT_ON(10, METRIC_CPU));
    assert_non_null(strstr(trial.comparison->refusal, "record both sides with --cpu"));
    assert_true(mentions(trial.comparison->warnings, "new: there are no CPU samples"));
    assert_int_equal(trial.comparison->rows->len, 1);
    compare_with(plain, plain, LIMIT_ON(10, METRIC_BANDWIDTH));
    assert_null(trial.comparison->refusal);
    assert_passes_unchecked("no operation has a bandwidth");
    compare(plain, (struct shape){.samples = {500}}, 10);
    assert_non_null(strstr(trial.comparison->refusal, "no operation in common"));
}

static void split_rows_match_by_name_and_not_by_id(void **state G_GNUC_UNUSED)
{
    const struct {
        unsigned splits;
        const char *titles[2];
    } cases[] = {
        {SPLIT_TAG, {"work [kind=odd]", "work [kind=even]"}},
        {SPLIT_THREAD, {"work [odd]", "work [even]"}},
        {SPLIT_THREAD | SPLIT_PROCESS, {"work [app, odd]", "work [app, even]"}},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        trial.options.splits = cases[i].splits;
        compare((struct shape){400, .ns = 1e6, .odd_ns = 1e5},
                (struct shape){400, .ns = 1e6, .odd_ns = 1.3e5}, 10);
        assert_int_equal(trial.comparison->rows->len, 2);
        assert_true(row_titled(cases[i].titles[0])->fails);
        assert_float_equal(row_at(0)->changes[METRIC_CALLS].values[SIDE_NEW], 200, 0);
        assert_int_equal(row_titled(cases[i].titles[1])->verdict, VERDICT_NOISE);
    }
}

static void the_flame_graph_draws_the_mean_of_each_side(void **state G_GNUC_UNUSED)
{
    compare_runs(RUNS({100, .ns = 1e6}, {100, .ns = 3e6}), RUNS({100, .ns = 4e6}), LIMIT(NAN));
    assert_non_null(strstr(written_by(diff_write_svg), "work (200 ms → 400 ms"));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(noise_is_not_called_a_change),
        TEST(real_changes_are_found),
        TEST(the_gate_fails_on_real_regressions_above_it),
        TEST(too_few_calls_warn_and_do_not_fail),
        TEST(one_long_call_that_doubles_fails),
        TEST(a_longer_tail_shows_in_p99_and_the_total),
        TEST(a_regression_late_in_the_run_fails),
        TEST(more_launches_fail),
        TEST(a_few_slow_calls_that_triple_the_total_fail),
        TEST(one_stall_is_said_and_does_not_fail),
        TEST(preemption_is_told_from_a_rare_slow_path_by_cpu_time),
        TEST(cpu_time_that_another_operation_took_proves_nothing),
        TEST(stalls_do_not_lift_a_small_change_over_the_limit),
        TEST(rare_calls_that_block_fail_if_waits_were_recorded),
        TEST(a_longer_excerpt_is_no_regression),
        TEST(transfers_are_compared_by_device_time),
        TEST(a_renamed_library_still_matches),
        TEST(rows_rank_by_time_and_tiny_changes_are_left_out),
        TEST(what_was_not_measured_is_never_the_same),
        TEST(a_partial_sum_is_a_lower_bound),
        TEST(late_probes_leave_a_gap_only_in_sums),
        TEST(several_runs_measure_the_noise),
        TEST(a_burst_of_cheap_calls_does_not_make_a_small_change_large),
        TEST(a_machine_with_two_speeds_neither_hides_a_regression_nor_makes_one),
        TEST(runs_that_each_have_their_own_speed_prove_nothing),
        TEST(false_alarms_stay_rare_however_noisy_the_runs),
        TEST(samples_are_compared_by_function),
        TEST(waits_are_compared_without_idle_ones),
        TEST(a_figure_that_one_side_lacks_is_refused),
        TEST(split_rows_match_by_name_and_not_by_id),
        TEST(the_flame_graph_draws_the_mean_of_each_side),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
