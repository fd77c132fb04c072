#include "recordings.h"

#include "diff/comparison.h"

#include <math.h>

/* A made-up operation. */
struct shape {
    int calls;
    double ns;
    double jitter;    /* each call varies by up to this share */
    double drift;     /* so does each stretch of a tenth of the calls */
    double ramp;      /* the last call is this many times longer than the first, less one */
    double tail_ns;   /* added to one call in fifty */
    double device_ns; /* if above 0, it is a transfer of 1 MB that takes so long */
    const char *object;
};

struct result {
    struct compared_row row;
    unsigned rows;
    unsigned warnings;
};

static void play(struct side *side, struct catalog *catalog, struct shape shape, GRand *random)
{
    struct sink sink = side_sink(side);
    struct operation operation = {.name = "work", .object = shape.object};
    struct event event = {.process = catalog_add_process(catalog, &(struct process){.pid = 1})};
    double level = 1;

    operation.kind = shape.device_ns > 0 ? KIND_TRANSFER : KIND_FUNCTION;
    event.operation = catalog_add_operation(catalog, &operation);
    sink_send(&sink, &(struct event){.type = EVENT_START});
    for (int i = 0; i < shape.calls; i++) {
        if (i % MAX(1, shape.calls / 10) == 0)
            level = 1 + shape.drift * g_rand_double_range(random, -1, 1);
        double factor = level * (1 + shape.jitter * g_rand_double_range(random, -1, 1)) *
                        (1 + shape.ramp * i / shape.calls);
        uint64_t ns = (uint64_t)(shape.ns * factor + (i % 50 == 25 ? shape.tail_ns : 0));
        struct call_event call = {ns, ns, .command = i + 1};

        if (shape.device_ns > 0) {
            call.work.bytes = 1000000;
            call.flags = CALL_HAS_BYTES | CALL_ASYNCHRONOUS;
        }
        event.type = EVENT_CALL;
        event.call = call;
        sink_send(&sink, &event);
        event.type = EVENT_DEVICE;
        event.device = (struct device_event){(uint64_t)(shape.device_ns * factor),
                                             0,
                                             call.work,
                                             call.command,
                                             CALL_HAS_BYTES,
                                             .source = SOURCE_DEVICE};
        if (shape.device_ns > 0)
            sink_send(&sink, &event);
    }
    sink_send(&sink, &(struct event){.type = EVENT_STOP, .time_ns = NS_PER_S});
}

static struct result compare(struct shape old, struct shape new, double fail_above, guint32 seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    g_autoptr(Catalog) catalog = catalog_new();
    g_autoptr(Side) old_side = side_new(catalog, &MODEL_DEFAULTS);
    g_autoptr(Side) new_side = side_new(catalog, &MODEL_DEFAULTS);
    struct gate gate = {fail_above, 1U << METRIC_MEDIAN | 1U << METRIC_BANDWIDTH};

    play(old_side, catalog, old, random);
    play(new_side, catalog, new, random);
    g_autoptr(Comparison) comparison =
        comparison_new((struct side *[]){old_side, new_side}, (char *[]){"old", "new"}, gate);
    assert_int_not_equal(comparison->rows->len, 0);
    return (struct result){g_array_index(comparison->rows, struct compared_row, 0),
                           comparison->rows->len, comparison->warnings->len};
}

static int real_changes_in_100(struct shape old, double factor)
{
    struct shape new = old;
    int found = 0;

    new.ns *= factor;
    for (guint32 seed = 1; seed <= 100; seed++)
        found += compare(old, new, NAN, seed).row.changes[METRIC_MEDIAN].verdict >= VERDICT_FASTER;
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

    assert_true(compare(old, new, 15, 1).row.fails);
    assert_false(compare(old, new, 25, 1).row.fails);
    assert_false(compare(new, old, 5, 1).row.fails);
    assert_int_equal(compare(new, old, 5, 1).row.verdict, VERDICT_FASTER);
    assert_false(compare(old, old, 0, 1).row.fails);
    assert_true(compare(old, (struct shape){100, .ns = 1.04e4}, 2, 1).row.fails);
    assert_float_equal(compare(old, new, NAN, 1).row.changes[METRIC_MEDIAN].percent, 20, 2);
}

static void too_few_calls_warn_and_do_not_fail(void **state G_GNUC_UNUSED)
{
    struct result result =
        compare((struct shape){2, .ns = 1e4}, (struct shape){2, .ns = 5e4}, 10, 1);

    assert_int_equal(result.row.verdict, VERDICT_TOO_FEW);
    assert_false(result.row.fails);
    assert_int_equal(result.warnings, 1);
}

static void a_longer_tail_shows_in_p99_alone(void **state G_GNUC_UNUSED)
{
    struct result result = compare((struct shape){5000, .ns = 1e4},
                                   (struct shape){5000, .ns = 1e4, .tail_ns = 1e5}, 10, 1);

    assert_int_equal(result.row.changes[METRIC_MEDIAN].verdict, VERDICT_NOISE);
    assert_int_equal(result.row.changes[METRIC_P99].verdict, VERDICT_SLOWER);
    assert_false(result.row.fails);
}

static void transfers_are_compared_by_device_time(void **state G_GNUC_UNUSED)
{
    struct result result = compare((struct shape){50, .ns = 9e3, .device_ns = 1e5},
                                   (struct shape){50, .ns = 1e3, .device_ns = 2e5}, 10, 1);
    const struct change *bandwidth = &result.row.changes[METRIC_BANDWIDTH];

    assert_int_equal(result.row.timing, TIMING_DEVICE);
    assert_float_equal(bandwidth->values[SIDE_OLD], 10, 1e-6);
    assert_float_equal(bandwidth->values[SIDE_NEW], 5, 1e-6);
    assert_int_equal(bandwidth->verdict, VERDICT_SLOWER);
    assert_true(bandwidth->fails);
}

static void a_renamed_library_still_matches(void **state G_GNUC_UNUSED)
{
    struct result result = compare((struct shape){50, .ns = 1e4, .object = "lib.so.1"},
                                   (struct shape){50, .ns = 2e4, .object = "lib.so.2"}, NAN, 1);

    assert_int_equal(result.rows, 1);
    assert_int_equal(result.row.verdict, VERDICT_SLOWER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(noise_is_not_called_a_change),
        cmocka_unit_test(real_changes_are_found),
        cmocka_unit_test(the_gate_fails_on_real_regressions_above_it),
        cmocka_unit_test(too_few_calls_warn_and_do_not_fail),
        cmocka_unit_test(a_longer_tail_shows_in_p99_alone),
        cmocka_unit_test(transfers_are_compared_by_device_time),
        cmocka_unit_test(a_renamed_library_still_matches),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
