/* Each test plants causes of a device's idle time, with known lengths. A launch takes 10 µs. */
#include "stories.h"

#include "model/call_log.h"

/* Also checks that the parts add up. */
static const struct device_use *device(struct scene *scene, guint index)
{
    const struct device_use *use = &g_array_index(look(scene)->devices, struct device_use, index);
    uint64_t idle_ns = 0;

    assert_non_null(use->idle);
    for (guint i = 0; i < use->idle->len; i++)
        idle_ns += g_array_index(use->idle, struct idle_cause, i).total_ns;
    assert_int_equal(idle_ns + use->busy_ns, scene->report->duration_ns);
    assert_int_equal(device_split_total_ns(&use->whole), scene->report->duration_ns);
    return use;
}

static uint64_t idle_for(const struct device_use *use, enum idle_kind kind)
{
    uint64_t ns = 0;

    for (guint i = 0; i < use->idle->len; i++)
        if (g_array_index(use->idle, struct idle_cause, i).kind == kind)
            ns += g_array_index(use->idle, struct idle_cause, i).total_ns;
    return ns;
}

static const struct idle_cause *first_cause(const struct device_use *use)
{
    return &g_array_index(use->idle, struct idle_cause, 0);
}

static struct event queue_kernel(struct scene *scene, uint64_t device_ns)
{
    return enqueue(scene, named(scene, KIND_KERNEL, "k"), 0, (struct work){0}, device_ns);
}

static void calls_explain_gaps_without_waits_or_samples(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();
    uint32_t loop = stack_of(scene, "main|loop");

    scene->now_ns += 7 * MS;
    for (int i = 0; i < 10; i++) {
        struct event execution = queue_kernel(scene, 2 * MS);

        execution.stack = loop;
        execution.time_ns += 100 * US;
        call(scene, api(scene, "clFinish", ROLE_WAIT), 2400 * US);
        send(scene, execution);
        call(scene, api(scene, "clCreateBuffer", ROLE_ALLOCATE), MS);
        call(scene, named(scene, KIND_MARKER, "load"), 5 * MS);
        scene->now_ns += 9 * MS;
    }
    const struct device_use *use = device(scene, 0);
    assert_string_equal(first_cause(use)->words, "host code before k");
    assert_int_equal(first_cause(use)->stack, loop);
    assert_int_equal(first_cause(use)->total_ns, 81 * MS);
    assert_int_equal(idle_for(use, IDLE_TRACED_CALL), 45 * MS);
    assert_int_equal(idle_for(use, IDLE_API_CALL), 9 * MS);
    assert_int_equal(idle_for(use, IDLE_SYNCHRONISATION), 2700 * US);
    assert_int_equal(idle_for(use, IDLE_QUEUED), MS);
    assert_int_equal(idle_for(use, IDLE_LAUNCH), 100 * US);
    assert_int_equal(idle_for(use, IDLE_START_UP), 7 * MS);
    assert_int_equal(idle_for(use, IDLE_ENDING), 15300 * US);
    assert_contains(written(scene, "json", WEIGHT_TIME), "\"bound_by\": \"host\"");
    assert_contains(written(scene, "text", WEIGHT_TIME), "Bound by the host.");
}

/* A shim's calls are read after the markers around them. */
static void the_innermost_call_is_charged_in_any_order(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();

    launch(scene, "k", MS);
    uint64_t at = scene->now_ns;
    send(scene, (struct event){EVENT_CALL, .operation = named(scene, KIND_FUNCTION, "inner"),
                               .time_ns = at + 2 * MS, .call = {20 * MS}});
    call(scene, named(scene, KIND_MARKER, "outer"), 30 * MS);
    send(scene, (struct event){EVENT_CALL, .operation = api(scene, "map", ROLE_MAP),
                               .time_ns = at + 5 * MS, .call = {4 * MS}});
    launch(scene, "k", MS);
    const struct device_use *use = device(scene, 0);
    assert_string_equal(first_cause(use)->words, "host code inside inner");
    assert_int_equal(first_cause(use)->total_ns, 16 * MS);
    assert_int_equal(idle_for(use, IDLE_TRACED_CALL), 26 * MS);
    assert_int_equal(idle_for(use, IDLE_API_CALL), 4 * MS);
}

static void waits_and_samples_divide_the_host_code(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();

    watch(scene, SCENE_TID);
    for (int i = 0; i < 10; i++) {
        compute(scene, "main|loop|prepare|sin", 3);
        compute(scene, "main|loop|prepare|cos", 3);
        block(scene, "main|loop|read", WAIT_DISK, 4 * MS);
        struct event execution = queue_kernel(scene, MS);

        execution.stack = stack_of(scene, "main|loop|launch");
        send(scene, execution);
        compute(scene, "main|loop|harmless", 1);
    }
    const struct device_use *use = device(scene, 0);
    assert_int_equal(first_cause(use)->stack, stack_of(scene, "main|loop|prepare"));
    assert_int_equal(first_cause(use)->total_ns, 60 * MS);
    assert_true(first_cause(use)->is_estimate);
    assert_int_equal(idle_for(use, IDLE_SAMPLED), 60 * MS);
    assert_int_equal(idle_for(use, IDLE_WAIT), 40 * MS);
}

static void samples_alone_do_not_take_over_a_wait(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();

    launch(scene, "k", MS);
    compute(scene, "main|prepare", 60);
    scene->now_ns += 40 * MS;
    launch(scene, "k", MS);
    assert_int_equal(idle_for(device(scene, 0), IDLE_SAMPLED), 60 * MS);
    assert_int_equal(idle_for(device(scene, 0), IDLE_HOST_CODE), 40 * MS);
}

static void build_elsewhere(struct scene *scene, uint32_t process, uint64_t ns)
{
    send(scene, (struct event){EVENT_CALL, process, api(scene, "clBuildProgram", ROLE_BUILD),
                               .tid = 77, .call = {ns}});
}

static void another_threads_build_counts_if_the_launch_waited(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();
    uint32_t stranger =
        catalog_add_process(scene->catalog, &(struct process){"b", "here", .pid = 70});

    launch(scene, "k", MS);
    build_elsewhere(scene, scene->process, 50 * MS);
    scene->now_ns += 52 * MS;
    launch(scene, "k", MS);
    build_elsewhere(scene, stranger, 10 * MS);
    scene->now_ns += 11 * MS;
    launch(scene, "k", MS);
    assert_int_equal(device(scene, 0)->whole.builds_ns, 50 * MS);
    assert_true(first_cause(device(scene, 0))->is_estimate);

    watch(scene, SCENE_TID);
    build_elsewhere(scene, scene->process, 30 * MS);
    compute(scene, "main|prepare", 20);
    block(scene, "main|join", WAIT_JOIN, 10 * MS);
    launch(scene, "k", MS);
    assert_int_equal(idle_for(device(scene, 0), IDLE_OTHER_BUILD), 60 * MS);
}

static void start_up_is_told_from_the_steady_state(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();

    for (int i = 0; i < 4; i++) {
        build(scene, 1000 * MS);
        launch(scene, (char[]){(char)('a' + i), 0}, MS);
    }
    for (int i = 0; i < 100; i++) {
        launch(scene, "a", 9 * MS);
        scene->now_ns += MS;
    }
    build(scene, 2000 * MS);
    launch(scene, "save", MS);
    const struct device_use *use = device(scene, 0);
    assert_int_equal(use->whole.builds_ns, 6000 * MS);
    assert_int_equal(use->whole.bound_by, BOUND_BUILDS);
    assert_int_equal(use->steady.bound_by, BOUND_KERNELS);
    assert_int_equal(use->start_up_ns, 4003 * MS + 40 * US);
    assert_int_equal(use->steady.kernels_ns, 901 * MS);
    assert_int_equal(use->steady.idle_ns, 100 * MS);
    assert_int_equal(use->steady.builds_ns, 0);
}

static void the_earliest_launch_is_the_first_whenever_it_is_reported(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();

    build(scene, 20 * MS);
    struct event first = queue_kernel(scene, MS);

    first.time_ns += 300 * MS;
    scene->now_ns += 301 * MS;
    launch(scene, "k", MS);
    send(scene, first);
    assert_int_equal(idle_for(device(scene, 0), IDLE_FIRST_LAUNCH), 300 * MS + 10 * US);
    assert_int_equal(device(scene, 0)->whole.bound_by, BOUND_BUILDS);
}

static void one_line_of_python_is_one_cause(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();
    uint32_t line =
        catalog_add_frame(scene->catalog, &(struct frame){"load", "a.py", 3, .kind = FRAME_PYTHON});

    for (int i = 0; i < 2; i++) {
        uint32_t path = stack_of(scene, i ? "main|specialised" : "main|generic");

        send(scene,
             (struct event){EVENT_PERIOD, .stack = catalog_add_stack(scene->catalog, path, line),
                            .period = {{.blocked_ns = 9 * MS}, .reason = WAIT_SLEEP}});
        scene->now_ns += 9 * MS;
        launch(scene, "k", MS);
    }
    assert_int_equal(first_cause(device(scene, 0))->total_ns, 18 * MS);
}

static void nothing_is_concluded_from_a_few_names(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_with((struct model_options){.is_narrowed = true});

    for (int i = 0; i < 20; i++) {
        launch(scene, "k", MS);
        scene->now_ns += 10 * MS;
    }
    assert_contains(written(scene, "json", WEIGHT_TIME), "\"bound_by\": null");
    assert_int_equal(scene->report->findings->len, 0);
}

static void overlap_counts_for_the_kernel(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();

    send(scene, queue_kernel(scene, 4 * MS));
    scene->now_ns += MS - 10 * US;
    run(scene, transfer(scene, "write", DIRECTION_H2D), 0, (struct work){0}, 12 * MS);
    const struct device_use *use = device(scene, 0);
    assert_int_equal(use->whole.kernels_ns, 4 * MS);
    assert_int_equal(use->whole.transfers_ns, 9 * MS);
    assert_int_equal(use->whole.bound_by, BOUND_TRANSFERS);
    assert_near(row_titled(scene, "k")->device_share, 0.25);
}

static char *text_of_batches(int batch, bool looks_between)
{
    g_autoptr(Scene) scene = scene_new();
    struct event held[1000];

    for (int i = 0; i < 20000; i++) {
        call(scene, named(scene, KIND_MARKER, i % 3 ? "load" : "log"), 30 * US);
        held[i % batch] = queue_kernel(scene, 20 * US);
        scene->now_ns += 25 * US;
        for (int at = batch - 1; i % batch == batch - 1 && at >= 0; at--)
            send(scene, held[at]);
        if (looks_between && i % 3000 == 0)
            look(scene);
    }
    /* The first marker is brief, and comes before the run is known to use a GPU. */
    assert_int_equal(idle_for(device(scene, 0), IDLE_TRACED_CALL), 19999 * 30 * US);
    const char *text = strstr(written(scene, "text", WEIGHT_TIME), "Bound by");
    return g_strndup(text, strstr(text, "\n\n") - text);
}

static void order_and_reports_on_the_way_change_nothing(G_GNUC_UNUSED void **state)
{
    g_autofree char *in_order = text_of_batches(1, false);
    g_autofree char *reversed = text_of_batches(1000, true);

    assert_string_equal(in_order, reversed);
}

static void each_device_asks_its_own_feeder(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();
    uint32_t other =
        catalog_add_queue(scene->catalog, &(struct queue){"queue 2", "Other", scene->process, ""});

    for (int i = 0; i < 5; i++) {
        send(scene, (struct event){EVENT_CALL, .operation = named(scene, KIND_MARKER, "decode"),
                                   .tid = 7, .call = {20 * MS}});
        call(scene, named(scene, KIND_MARKER, "load"), 20 * MS);
        struct event execution = queue_kernel(scene, MS);

        send(scene, execution);
        execution.tid = 7;
        execution.device.queue = other;
        send(scene, execution);
        scene->now_ns += MS;
    }
    assert_string_equal(first_cause(device(scene, 0))->words, "host code inside load");
    assert_string_equal(first_cause(device(scene, 1))->words, "host code inside decode");
    assert_int_equal(first_cause(device(scene, 1))->total_ns, 100 * MS);
}

static void only_traced_time_counts(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();

    build(scene, 500 * MS);
    launch(scene, "k", MS);
    send(scene, (struct event){.type = EVENT_RESET});
    launch(scene, "k", MS);
    scene->now_ns += 3 * MS;
    send(scene, (struct event){.type = EVENT_PAUSE});
    scene->now_ns += 900 * MS;
    assert_int_equal(idle_for(device(scene, 0), IDLE_ENDING), 3 * MS);
    send(scene, (struct event){.type = EVENT_RESUME});
    scene->now_ns += 4 * MS;
    send(scene, queue_kernel(scene, 50 * MS));
    scene->now_ns += 2 * MS;
    send(scene, (struct event){.type = EVENT_STOP});
    const struct device_use *use = device(scene, 0);
    assert_int_equal(idle_for(use, IDLE_HOST_CODE), 7 * MS);
    assert_int_equal(use->whole.kernels_ns, 3 * MS);
    assert_int_equal(use->whole.builds_ns, 0);
}

static void run_again(struct scene *scene, uint64_t later_ns)
{
    send(scene, (struct event){.type = EVENT_STOP});
    scene->now_ns = 5 * NS_PER_S;
    send(scene, (struct event){EVENT_START, .start = {SCENE_WALL_CLOCK_NS + later_ns}});
}

static void merged_runs_add_up_unless_they_overlap(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();

    for (int round = 1; round <= 2; round++) {
        call(scene, named(scene, KIND_MARKER, "load"), 30 * MS);
        launch(scene, "k", 10 * MS);
        scene->now_ns += 5 * MS;
        run_again(scene, round == 1 ? 60 * NS_PER_S : 0);
        assert_int_equal(idle_for(device(scene, 0), IDLE_TRACED_CALL), round * 30 * MS);
        assert_int_equal(idle_for(device(scene, 0), IDLE_ENDING), round * 5 * MS);
    }
    launch(scene, "k", 20 * MS);
    send(scene, (struct event){.type = EVENT_STOP});
    assert_contains(written(scene, "json", WEIGHT_TIME), "\"idle\": null");
}

static void nothing_is_concluded_from_incomplete_busy_time(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();

    launch(scene, "k", MS);
    enqueue(scene, named(scene, KIND_KERNEL, "untimed"), 0, (struct work){0}, 0);
    scene->now_ns += 100 * MS;
    assert_contains(written(scene, "json", WEIGHT_TIME), "\"idle\": null");
    assert_contains(scene->text, "\"bound_by\": null");
    assert_null(strstr(written(scene, "text", WEIGHT_TIME), "Bound by"));
}

/* Once its probes are off, a busy device looks idle. */
static void nothing_is_concluded_from_dropped_launches(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();

    for (int i = 0; i < 40; i++) {
        launch(scene, "k", MS);
        call(scene, api(scene, "clFinish", ROLE_WAIT), 5 * MS);
    }
    send(scene, (struct event){EVENT_DROPPED, .operation = named(scene, KIND_KERNEL, "k")});
    scene->now_ns += 2000 * MS;
    assert_contains(written(scene, "json", WEIGHT_TIME), "\"idle_share\": null");
    assert_contains(scene->text, "\"bound_by\": null");
    assert_int_equal(scene->report->findings->len, 0);
}

static void samples_do_not_take_over_once_the_waits_have_ended(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();

    send(scene, (struct event){EVENT_PERIOD, .period = {{.cpu_ns = MS}, .flags = PERIOD_LAST}});
    launch(scene, "k", MS);
    compute(scene, "main|prepare", 60);
    scene->now_ns += 40 * MS;
    launch(scene, "k", MS);
    assert_int_equal(idle_for(device(scene, 0), IDLE_SAMPLED), 60 * MS);
}

static void a_few_brief_commands_bound_nothing(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();

    scene->now_ns += 5000 * MS;
    launch(scene, "k", MS);
    assert_int_equal(device(scene, 0)->whole.bound_by, BOUND_HOST);
    for (int i = 0; i < 20; i++)
        launch(scene, "k", 10 * MS);
    assert_int_equal(device(scene, 0)->whole.bound_by, BOUND_KERNELS);
    assert_contains(device(scene, 0)->verdict, "Bound by kernels while at work.");
}

static void forgotten_calls_are_said_to_be(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();

    launch(scene, "k", MS);
    build(scene, 40 * MS);
    for (unsigned i = 0; i < LOGGED_CALLS_MAX + 1000; i++)
        call(scene, named(scene, KIND_FUNCTION, "tiny"), US);
    launch(scene, "k", MS);
    const struct device_use *use = device(scene, 0);
    assert_int_equal(idle_for(use, IDLE_BUILD), 40 * MS);
    assert_int_equal(idle_for(use, IDLE_FORGOTTEN), MS);
    assert_int_equal(idle_for(use, IDLE_TRACED_CALL), LOGGED_CALLS_MAX * US);
    assert_contains(written(scene, "json", WEIGHT_TIME), "\"idle-calls\": 1");
}

static void gaps_are_settled_before_their_calls_are_forgotten(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();
    uint32_t tiny = named(scene, KIND_FUNCTION, "tiny");

    launch(scene, "k", MS);
    for (int round = 0; round < 100; round++) {
        for (int i = 0; i < 1000; i++)
            call(scene, tiny, US);
        launch(scene, "k", MS);
    }
    assert_int_equal(idle_for(device(scene, 0), IDLE_TRACED_CALL), 100 * MS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_explain_gaps_without_waits_or_samples),
        cmocka_unit_test(the_innermost_call_is_charged_in_any_order),
        cmocka_unit_test(waits_and_samples_divide_the_host_code),
        cmocka_unit_test(samples_alone_do_not_take_over_a_wait),
        cmocka_unit_test(another_threads_build_counts_if_the_launch_waited),
        cmocka_unit_test(start_up_is_told_from_the_steady_state),
        cmocka_unit_test(the_earliest_launch_is_the_first_whenever_it_is_reported),
        cmocka_unit_test(one_line_of_python_is_one_cause),
        cmocka_unit_test(nothing_is_concluded_from_a_few_names),
        cmocka_unit_test(overlap_counts_for_the_kernel),
        cmocka_unit_test(order_and_reports_on_the_way_change_nothing),
        cmocka_unit_test(each_device_asks_its_own_feeder),
        cmocka_unit_test(only_traced_time_counts),
        cmocka_unit_test(merged_runs_add_up_unless_they_overlap),
        cmocka_unit_test(nothing_is_concluded_from_incomplete_busy_time),
        cmocka_unit_test(nothing_is_concluded_from_dropped_launches),
        cmocka_unit_test(samples_do_not_take_over_once_the_waits_have_ended),
        cmocka_unit_test(a_few_brief_commands_bound_nothing),
        cmocka_unit_test(forgotten_calls_are_said_to_be),
        cmocka_unit_test(gaps_are_settled_before_their_calls_are_forgotten),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
