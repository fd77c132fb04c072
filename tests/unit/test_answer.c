/* The answer, the evidence that it and the findings point at, and the marks of partial figures. */
#include "stories.h"

#include "model/partial.h"
#include "output/evidence.h"

static void assert_evidence(const struct report *report, const void *item, const char *expected)
{
    g_autofree char *pointer = evidence_pointer(report, item);

    assert_string_equal(pointer ?: "none", expected);
}

static void assert_answer(struct scene *scene, const char *headline, const char *evidence)
{
    assert_string_equal(look(scene)->answer.headline, headline);
    assert_evidence(scene->report, scene->report->answer.evidence, evidence);
}

static void launch_from(struct scene *scene, const char *stack, uint64_t ns)
{
    struct event execution =
        enqueue(scene, named(scene, KIND_KERNEL, "k"), 0, (struct work){0}, ns);

    execution.stack = stack_of(scene, stack);
    send(scene, execution);
    scene->now_ns += ns;
}

/* No single cause in `load` is as large as the one in `log`. */
static void causes_in_one_step_are_told_as_one(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();

    watch(scene, SCENE_TID);
    scene->now_ns += NS_PER_S;
    launch_from(scene, "main|train|launch", 10 * MS);
    for (int i = 0; i < 20; i++) {
        block(scene, "main|train|load|fetch", WAIT_DISK, 10 * MS);
        compute(scene, "main|train|load|parse", 10);
        block(scene, "main|train|log", WAIT_PIPE, 12 * MS);
        launch_from(scene, "main|train|launch", 10 * MS);
    }
    assert_answer(scene, "Bound by the host: load starves the device", "/devices/0");
    const struct device_use *device = &g_array_index(scene->report->devices, struct device_use, 0);
    const struct finding *finding = &g_array_index(scene->report->findings, struct finding, 0);

    for (; !g_str_equal(finding->topic, "idle-device"); finding++)
        continue;
    assert_int_equal(device->step.steady_ns, 400 * MS);
    assert_string_equal(((const struct idle_cause *)finding->evidence)->step, "log");
    assert_contains(finding->text,
                    "idle for 75.3% of its 850 ms of work, and for 88.6% of the whole");
    assert_contains(finding->text, "an estimated 400 ms was spent in load.");
    assert_contains(device->verdict, "idle 88.6%. The 850 ms of work");
    assert_contains(device->verdict, "idle 75.3%.");
}

static void code_that_merely_follows_a_gap_is_no_step(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();

    for (int i = 0; i < 20; i++) {
        scene->now_ns += 30 * MS;
        launch_from(scene, "main|launch", 10 * MS);
    }
    assert_answer(scene, "Bound by the host", "/devices/0");
    assert_null(g_array_index(scene->report->devices, struct device_use, 0).step.name);
}

static void each_kind_of_run_has_its_answer(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();

    assert_answer(scene, "No calls were seen while tracing", "none");
    compute(scene, "main|sort", 20);
    assert_answer(scene, "On the CPU, sort is the hottest function", "/cpu/functions/0");
    block(scene, "main|read", WAIT_DISK, 100 * MS);
    assert_answer(scene, "Mostly blocked, on the disk", "/waits/0");
    call(scene, named(scene, KIND_FUNCTION, "parse"), 50 * MS);
    assert_answer(scene, "Of the traced calls, parse has the most self time", "/operations/0");
    enqueue(scene, named(scene, KIND_KERNEL, "untimed"), 0, (struct work){0}, 0);
    assert_answer(scene, "Kernels were counted, but not timed on the device", "/operations/1");
    launch(scene, "timed", 80 * MS);
    assert_answer(scene, "Of the timed commands, timed has the most device time", "/operations/0");
    assert_contains(scene->report->answer.text, "not known, since some commands have no device");
}

static void sums_of_device_times_are_device_times(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();
    uint32_t kernel = named(scene, KIND_KERNEL, "k");

    enqueue(scene, kernel, 0, (struct work){0}, 0);
    send(scene, (struct event){EVENT_DEVICE_TOTAL, .operation = kernel,
                               .device_total = {1, MS, MS, MS, 0, 0, scene->queue, SOURCE_DEVICE}});
    assert_answer(scene, "Of the timed commands, k has the most device time", "/operations/0");
}

static void drop(struct scene *scene, uint32_t operation)
{
    send(scene, (struct event){EVENT_DROPPED, .operation = operation});
}

static void a_dropped_child_marks_its_parent_and_the_sums(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();
    uint32_t outer = named(scene, KIND_FUNCTION, "outer");
    uint32_t hot = named(scene, KIND_FUNCTION, "hot");

    call(scene, named(scene, KIND_FUNCTION, "quiet"), 10 * MS);
    make_call(scene,
              (struct event){.operation = hot, .parent = under(scene, 0, outer), .call = {MS}});
    scene->now_ns += 9 * MS;
    drop(scene, hot);
    call(scene, outer, 80 * MS);

    assert_near(row_titled(scene, "hot")->partiality.covered_share, 0.20000001);
    assert_true(row_titled(scene, "outer")->partiality.self_holds_partial);
    assert_false(row_titled(scene, "outer")->partial);
    assert_false(row_titled(scene, "quiet")->partiality.self_holds_partial);
    const char *tree = strstr(written(scene, "text", 0), "Call tree");

    assert_true(g_regex_match_simple("\nouter .*\n    " SELF_HOLDS_PARTIAL "\n  hot .*\n"
                                     "    partial: covers at most 20.1% of the run\nquiet",
                                     tree, 0, 0));
    assert_contains(strstr(tree, "Summary"), "partial: 1 row covers at most 20.1% of the run");
    assert_contains(strstr(written(scene, "json", 0), "call_tree"),
                    "\"self_includes_partial\": true");
}

static void a_turn_covers_only_its_calls_and_no_pause(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();
    uint32_t hot = named(scene, KIND_FUNCTION, "hot");

    scene->now_ns += 40 * MS;
    drop(scene, hot);
    call(scene, hot, 2 * MS);
    send(scene, (struct event){.type = EVENT_PAUSE});
    scene->now_ns += NS_PER_S;
    send(scene, (struct event){.type = EVENT_RESUME});
    call(scene, hot, 3 * MS);
    scene->now_ns += 55 * MS;
    assert_near(row_titled(scene, "hot")->partiality.covered_share, 0.05000001);
}

static void a_dropped_api_leaves_its_memory_and_bandwidth_partial(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();
    uint32_t write = transfer(scene, "write", DIRECTION_H2D);

    scene->now_ns += 10 * MS;
    send(scene, (struct event){EVENT_MEMORY, .memory = {1, 4096, 0, MEMORY_DEVICE}});
    run(scene, write, CALL_HAS_BYTES, (struct work){.bytes = 4096}, MS);
    drop(scene, write);
    scene->now_ns = SCENE_START_NS + 100 * MS;
    assert_near(look(scene)->memory[MEMORY_DEVICE].covered_share, 0.1);
    assert_true(
        g_regex_match_simple("\ntotal .*\nThese figures are partial: 1 row covers at most 11.1%",
                             written(scene, "text", 0), 0, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(causes_in_one_step_are_told_as_one),
        cmocka_unit_test(code_that_merely_follows_a_gap_is_no_step),
        cmocka_unit_test(each_kind_of_run_has_its_answer),
        cmocka_unit_test(sums_of_device_times_are_device_times),
        cmocka_unit_test(a_dropped_child_marks_its_parent_and_the_sums),
        cmocka_unit_test(a_turn_covers_only_its_calls_and_no_pause),
        cmocka_unit_test(a_dropped_api_leaves_its_memory_and_bandwidth_partial),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
