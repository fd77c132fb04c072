/* Limits of the catalog and the model, and their way into reports and metrics. */
#include "scene.h"

#include "output/metrics/metrics.h"

static const struct limit toys = {"toys", 2000, "toys", "the rest stay in the box"};

static uint64_t times_passed(struct scene *scene, const char *name)
{
    const GArray *limits = look(scene)->limits;

    for (guint i = 0; i < limits->len; i++)
        if (g_str_equal(g_array_index(limits, struct passed_limit, i).name, name))
            return g_array_index(limits, struct passed_limit, i).times;
    return 0;
}

static void fill(struct catalog *catalog, uint32_t (*add)(struct catalog *, const char *),
                 const char *start, int count)
{
    for (int i = 0; i < count; i++) {
        g_autofree char *text = g_strdup_printf("%s %d", start, i);

        add(catalog, text);
    }
}

static void a_limit_is_one_warning_whether_sent_or_not(void **state G_GNUC_UNUSED)
{
    g_autoptr(Scene) scene = scene_new();

    for (int round = 0; round < 3; round++) {
        sink_limits(&scene->sink, scene->catalog);
        limit_passed(scene->catalog, &toys, 500);
    }
    assert_int_equal(look(scene)->warnings->len, 1);
    assert_string_equal(scene->report->warnings->pdata[0],
                        "more than 2,000 toys (limit toys): the rest stay in the box; this "
                        "happened 1,500 times");
    assert_contains(written(scene, "json", 0), "\"toys\": 1500");
}

static void metrics_count_a_limit(void **state G_GNUC_UNUSED)
{
    g_autoptr(Catalog) catalog = catalog_new();
    struct metrics *metrics = metrics_new(catalog);
    struct sink sink = metrics_sink(metrics);

    for (int round = 0; round < 2; round++) {
        limit_passed(catalog, &toys, 21);
        sink_limits(&sink, catalog);
    }
    g_autoptr(GString) text = metrics_text(metrics);
    assert_contains(text->str, "\nkprof_limit_passed_total{limit=\"toys\"} 42\n");
    assert_contains(text->str, "\nkprof_warnings_total 1\n");
    metrics_free(metrics);
}

static void no_kind_of_label_crowds_out_another(void **state G_GNUC_UNUSED)
{
    g_autoptr(Scene) scene = scene_new();

    fill(scene->catalog, catalog_add_thread_name, "thread", 66000);
    assert_string_equal(catalog_label(scene->catalog, label(scene, "pixels")), "pixels");
    fill(scene->catalog, catalog_add_label, "counter", 66000);
    sink_warn(&scene->sink, scene->catalog, "a late warning");
    assert_string_equal(look(scene)->warnings->pdata[0], "a late warning");
    assert_int_equal(times_passed(scene, "thread-names"), 66000 - 65536);
    assert_int_equal(times_passed(scene, "labels"), 66001 - 65536);
}

static void endless_warnings_hide_no_limit_and_no_unseen_work(void **state G_GNUC_UNUSED)
{
    g_autoptr(Scene) scene = scene_new();

    for (int i = 0; i < 1010; i++)
        sink_warn(&scene->sink, scene->catalog, "warning %d", i);
    sink_unseen(&scene->sink, scene->catalog, "Vulkan");
    limit_passed(scene->catalog, &toys, 1);
    sink_limits(&scene->sink, scene->catalog);
    assert_int_equal(times_passed(scene, "warnings"), 11);
    assert_true(scene->report->has_unseen_work);
    assert_contains(written(scene, "json", 0), "the rest stay in the box; this happened 1 time\"");
}

static void calls_of_too_many_operations_lose_their_names(void **state G_GNUC_UNUSED)
{
    g_autoptr(Scene) scene = scene_new();

    for (int i = 0; i < 65536 + 7; i++) {
        g_autofree char *name = g_strdup_printf("query %d", i);
        uint32_t operation = named(scene, KIND_MARKER, name);

        if (i >= 65530)
            call(scene, operation, 5);
    }
    assert_int_equal(times_passed(scene, "operations"), 7);
    assert_int_equal(scene->report->lost.names, 7);
}

static void late_processes_keep_a_known_name(void **state G_GNUC_UNUSED)
{
    g_autoptr(Catalog) catalog = catalog_new();
    uint32_t last = 0;

    for (uint32_t pid = 1; pid <= 70000; pid++)
        last = catalog_add_process(catalog, &(struct process){"worker", "here", .pid = pid});
    assert_int_equal(last, 65537);
    assert_string_equal(catalog_process(catalog, last)->name, "worker");
    last = catalog_add_process(catalog, &(struct process){"stranger", "here", .pid = 1});
    assert_string_equal(catalog_process(catalog, last)->name, "[other]");
}

static void a_recorded_stand_in_passes_no_limit(void **state G_GNUC_UNUSED)
{
    g_autoptr(Catalog) catalog = catalog_new();

    for (uint32_t pid = 1; pid <= 65536; pid++)
        catalog_add_process(catalog, &(struct process){"worker", "here", .pid = pid});
    catalog_add_process(catalog, &(struct process){"worker", "here", .container = "", .unit = ""});
    assert_int_equal(catalog_limits(catalog)->len, 0);
}

static void run_commands(struct scene *scene, int count)
{
    for (int i = 0; i < count; i++)
        send(scene, (struct event){EVENT_DEVICE, .operation = named(scene, KIND_KERNEL, "k"),
                                   .time_ns = SCENE_START_NS + 2 * US * i,
                                   .device = {US, .queue = scene->queue, .source = SOURCE_DEVICE}});
}

static void a_device_has_no_idle_time_if_commands_may_count_twice(void **state G_GNUC_UNUSED)
{
    g_autoptr(Scene) scene = scene_new();

    run_commands(scene, 10000);
    assert_null(g_array_index(look(scene)->devices, struct device_use, 0).gap);
    run_commands(scene, 1000);
    assert_int_equal(times_passed(scene, "command-order"), 1000);
    assert_non_null(g_array_index(scene->report->devices, struct device_use, 0).gap);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_limit_is_one_warning_whether_sent_or_not),
        cmocka_unit_test(metrics_count_a_limit),
        cmocka_unit_test(no_kind_of_label_crowds_out_another),
        cmocka_unit_test(endless_warnings_hide_no_limit_and_no_unseen_work),
        cmocka_unit_test(calls_of_too_many_operations_lose_their_names),
        cmocka_unit_test(late_processes_keep_a_known_name),
        cmocka_unit_test(a_recorded_stand_in_passes_no_limit),
        cmocka_unit_test(a_device_has_no_idle_time_if_commands_may_count_twice),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
