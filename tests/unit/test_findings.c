/* Each rule gets a run that it must remark on, and the nearest run that it must not. */
#include "stories.h"

#include "output/evidence.h"

typedef void story(struct scene *scene, bool is_faulty);

static const char *finding(const struct report *report, const char *topic)
{
    for (guint i = 0; i < report->findings->len; i++)
        if (strcmp(g_array_index(report->findings, struct finding, i).topic, topic) == 0)
            return g_array_index(report->findings, struct finding, i).text;
    return "";
}

static void check(story *play, const char *topic, const char *evidence)
{
    g_autoptr(Scene) faulty = scene_new();
    g_autoptr(Scene) sound = scene_new();

    play(faulty, true);
    play(sound, false);
    assert_contains(finding(look(faulty), topic), evidence);
    assert_string_equal(finding(look(sound), topic), "");
    for (guint i = 0; i < faulty->report->findings->len; i++) {
        g_autofree char *pointer = evidence_pointer(
            faulty->report, g_array_index(faulty->report->findings, struct finding, i).evidence);

        assert_non_null(pointer);
    }
}

static void phases(struct scene *scene, bool is_faulty)
{
    uint32_t frame = named(scene, KIND_MARKER, "frame");
    uint32_t inside = under(scene, 0, frame);
    uint64_t solve_ns = is_faulty ? 80 * MS : 21 * MS;

    make_call(scene, (struct event){.operation = named(scene, KIND_MARKER, "load"),
                                    .parent = inside,
                                    .call = {20 * MS}});
    make_call(scene, (struct event){.operation = named(scene, KIND_MARKER, "solve"),
                                    .parent = inside,
                                    .call = {solve_ns, 1}});
    make_call(scene, (struct event){.operation = frame, .call = {solve_ns + 20 * MS, 1}});
}

static void lookups(struct scene *scene, bool is_faulty)
{
    send(scene, (struct event){EVENT_CACHE, .label = label(scene, "tiles"),
                               .cache = {is_faulty ? 49 : 51, 51}});
}

static void copies(struct scene *scene, bool is_faulty)
{
    for (int i = 0; i < 200; i++)
        run(scene, transfer(scene, "write", DIRECTION_H2D), CALL_HAS_BYTES,
            (struct work){.bytes = is_faulty ? 256 : 65536}, US);
}

static void waits(struct scene *scene, bool is_faulty)
{
    for (int i = 0; i < 40; i++) {
        run(scene, named(scene, KIND_KERNEL, "k"), 0, (struct work){0}, MS);
        if (is_faulty || i % 2)
            call(scene, api(scene, "finish", ROLE_WAIT), 200 * US);
    }
}

static void gaps(struct scene *scene, bool is_faulty)
{
    scene->now_ns += 10 * NS_PER_S;
    for (int i = 0; i < 20; i++) {
        run(scene, named(scene, KIND_KERNEL, "k"), 0, (struct work){0}, 10 * MS);
        scene->now_ns += is_faulty ? 40 * MS : MS;
    }
}

static void unseen_commands(struct scene *scene, bool is_faulty)
{
    gaps(scene, true);
    for (int i = 0; i < 20 && !is_faulty; i++)
        enqueue(scene, named(scene, KIND_KERNEL, "unseen"), 0, (struct work){0}, 0);
}

static void builds(struct scene *scene, bool is_faulty)
{
    for (int i = 0; i < 8; i++) {
        char name[] = {(char)(is_faulty ? 'k' : 'a' + i), 0};

        call(scene, api(scene, "build", ROLE_BUILD), 50 * MS);
        run(scene, named(scene, KIND_KERNEL, name), 0, (struct work){0}, MS);
    }
}

static void heavy_kernel(struct scene *scene, bool is_faulty)
{
    send(scene,
         (struct event){EVENT_PEAK, .label = label(scene, "Card"), .peak = {1, 1, 100, 1000}});
    run(scene, named(scene, KIND_KERNEL, "k"), CALL_HAS_FLOPS | CALL_HAS_TRAFFIC,
        (struct work){0, 60000000, 30000000, 8e8}, is_faulty ? MS : 2 * MS);
}

static void errors(struct scene *scene, bool is_faulty)
{
    call(scene, api(scene, "allocate", ROLE_ALLOCATE), US);
    make_call(scene, (struct event){.operation = api(scene, "allocate", ROLE_ALLOCATE),
                                    .call = {US, .flags = is_faulty ? CALL_FAILED : 0, -61}});
}

static void short_calls(struct scene *scene, bool is_faulty)
{
    uint32_t tiny = named(scene, KIND_FUNCTION, "tiny");

    for (int i = 0; i < 100; i++)
        call(scene, tiny, is_faulty ? 3 * US : 30 * US);
    send(scene, (struct event){EVENT_PROBE_COST, .operation = tiny, .probe_cost.own_ns = 200 * US});
}

static void the_costliest_phase(G_GNUC_UNUSED void **state)
{
    check(phases, "costliest-phase", "solve: 80.0 ms. ");
}

static void a_low_hit_rate(G_GNUC_UNUSED void **state)
{
    check(lookups, "low-hit-rate", "tiles has a hit rate of 49.0% (49 of 100 lookups)");
}

static void many_small_transfers(G_GNUC_UNUSED void **state)
{
    check(copies, "small-transfers", "200 of 200 are under 64 KiB (256 B on average)");
}

static void a_wait_after_every_launch(G_GNUC_UNUSED void **state)
{
    check(waits, "wait-after-launch", "40 of 40");
}

static void an_idle_device(G_GNUC_UNUSED void **state)
{
    check(gaps, "idle-device", "idle for 79.2% of its");
    check(unseen_commands, "idle-device", "idle for 79.2% of its");
}

static void a_kernel_rebuilt_in_a_loop(G_GNUC_UNUSED void **state)
{
    check(builds, "repeated-builds", "8 builds took 400 ms");
}

static void a_kernel_near_a_peak(G_GNUC_UNUSED void **state)
{
    check(heavy_kernel, "near-memory-peak", "90.0 GB/s, 90%");
    check(heavy_kernel, "near-compute-peak", "800.0 GFLOP/s, 80%");
}

static void failing_calls(G_GNUC_UNUSED void **state)
{
    check(errors, "failing-calls", "allocate failed 1 of 2 times, last with error -61");
}

static void a_function_too_short_to_time(G_GNUC_UNUSED void **state)
{
    check(short_calls, "too-short", "tiny is too short to time well");
}

static const struct finding *ranked(struct scene *scene, guint rank, const char *topic)
{
    assert_true(look(scene)->findings->len > rank);
    const struct finding *found = &g_array_index(scene->report->findings, struct finding, rank);

    assert_string_equal(found->topic, topic);
    return found;
}

static void errors_come_first_then_savings_then_remarks(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();

    lookups(scene, true);
    builds(scene, true);
    call(scene, named(scene, KIND_MARKER, "load"), 400 * MS);
    call(scene, named(scene, KIND_MARKER, "solve"), 800 * MS);
    errors(scene, true);
    assert_int_equal(ranked(scene, 0, "failing-calls")->saving_ns, 0);
    assert_int_equal(ranked(scene, 1, "costliest-phase")->saving_ns, 800 * MS);
    assert_int_equal(ranked(scene, 2, "repeated-builds")->saving_ns, 350 * MS);
    assert_contains(ranked(scene, 2, "repeated-builds")->text, "save up to 350 ms, 22% of the run");
    assert_int_equal(ranked(scene, 3, "low-hit-rate")->saving_ns, 0);
    assert_true(g_regex_match_simple("\"finding_savings_ns\": \\[\\s*null,\\s*800000000,",
                                     written(scene, "json", WEIGHT_TIME), 0, 0));
}

static void builds_at_the_start_are_no_starving_host(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();

    for (int i = 0; i < 14; i++) {
        launch(scene, (char[]){(char)('a' + i), 0}, 10 * US);
        build(scene, 1100 * MS);
    }
    for (int i = 0; i < 700; i++) {
        launch(scene, "a", 885 * US);
        scene->now_ns += 105 * US;
    }
    assert_int_equal(ranked(scene, 0, "slow-builds")->saving_ns, 15400 * MS);
    assert_contains(finding(scene->report, "slow-builds"), "the device was 88.5% busy");
    assert_int_equal(scene->report->findings->len, 1);
}

static void large_transfers_matter_and_cheap_small_ones_do_not(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();
    uint32_t write = transfer(scene, "write", DIRECTION_H2D);

    for (int frame = 0; frame < 100; frame++) {
        for (int i = 0; i < 4; i++)
            run(scene, write, CALL_HAS_BYTES, (struct work){.bytes = 64}, 2 * US);
        run(scene, write, CALL_HAS_BYTES, (struct work){.bytes = 8 << 20}, 7400 * US);
        launch(scene, "filter", 2600 * US);
    }
    assert_contains(ranked(scene, 0, "heavy-transfers")->text, "Transfers took 74%");
    assert_int_equal(scene->report->findings->len, 1);
}

/* Two in three of its programs cannot be launched. */
static void a_tuner_is_not_told_to_build_once(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();

    for (int i = 1; i <= 96; i++) {
        g_autofree char *variant = g_strdup_printf("variant %d", i);
        struct operation kernel = {"axpy", variant, KIND_KERNEL, .backend = BACKEND_OPENCL};

        build(scene, 100 * MS);
        if (i % 3 == 0)
            run(scene, catalog_add_operation(scene->catalog, &kernel), 0, (struct work){0}, MS);
    }
    assert_contains(ranked(scene, 0, "slow-builds")->text, "build several at a time");
    assert_int_equal(scene->report->findings->len, 1);
}

static void advice_fits_the_run(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();

    short_calls(scene, true);
    gaps(scene, true);
    assert_contains(finding(look(scene), "too-short"), "Its count is exact");
    assert_contains(finding(scene->report, "too-short"), "--cpu");
    assert_contains(finding(scene->report, "idle-device"), "--wall");
    send(scene, (struct event){EVENT_DROPPED, .operation = named(scene, KIND_FUNCTION, "tiny")});
    watch(scene, SCENE_TID);
    compute(scene, "main", 1);
    assert_contains(finding(look(scene), "too-short"), "Its count is partial");
    assert_null(strstr(finding(scene->report, "too-short"), "--"));
    assert_contains(finding(scene->report, "idle-device"), "host code before k");
    assert_contains(finding(scene->report, "idle-device"), "may have computed or waited");
    assert_null(strstr(finding(scene->report, "idle-device"), "--"));
}

static void loading(struct scene *scene, bool is_faulty)
{
    call(scene, named(scene, KIND_MARKER, "load"), 3000 * MS);
    send(scene, (struct event){EVENT_OVERHEAD, .overhead = {is_faulty ? 0 : 2500 * MS, 3000 * MS}});
    for (int i = 0; i < 50; i++)
        launch(scene, "k", 10 * MS);
}

static void a_slow_start_unless_the_tool_held_the_program(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) held = scene_new();

    check(loading, "slow-start", "with 3.00 s, is host code inside load");
    loading(held, false);
    assert_contains(written(held, "text", WEIGHT_TIME),
                    "up to 2.50 s of the idle time is this tool's");
}

static void two_devices(struct scene *scene, bool is_faulty)
{
    uint32_t other =
        catalog_add_queue(scene->catalog, &(struct queue){"queue 2", "Other", scene->process, ""});

    for (int i = 0; i < 20; i++) {
        struct event heavy = enqueue(scene, named(scene, KIND_KERNEL, "heavy"), 0, (struct work){0},
                                     is_faulty ? 45 * MS : 50 * MS);

        heavy.device.queue = other;
        send(scene, heavy);
        launch(scene, "k", MS);
        scene->now_ns += 49 * MS;
    }
}

static void a_busier_device_limits_the_saving(G_GNUC_UNUSED void **state)
{
    check(two_devices, "idle-device", "save up to 100 ms");
}

static void waits_among_lost_calls(struct scene *scene, bool is_faulty)
{
    waits(scene, true);
    send(scene, (struct event){EVENT_LOSS, .loss.events = is_faulty ? 1 : 400});
}

static void builds_for_unseen_kernels(struct scene *scene, bool is_faulty)
{
    builds(scene, true);
    if (!is_faulty)
        sink_unseen(&scene->sink, scene->catalog, "command buffers are not traced");
}

static void nothing_follows_from_what_was_not_seen(G_GNUC_UNUSED void **state)
{
    check(waits_among_lost_calls, "wait-after-launch", "lack calls that were lost");
    check(builds_for_unseen_kernels, "repeated-builds", "Build once");
}

static void train(struct scene *scene, bool has_waits, const char *around_wait)
{
    for (int step = 0; step < 20; step++) {
        struct event marker = {EVENT_CALL, .time_ns = scene->now_ns,
                               .call = {97 * MS, 97 * MS, .blocked_ns = 97 * MS,
                                        .flags = has_waits ? CALL_HAS_SPLIT : 0}};

        if (has_waits)
            block(scene, "train|next_batch", WAIT_POLL, 97 * MS);
        else
            scene->now_ns += 97 * MS;
        marker.operation = around_wait ? named(scene, KIND_MARKER, around_wait) : 0;
        if (around_wait)
            send(scene, marker);
        call(scene, named(scene, KIND_MARKER, "forward"), 1000 * US);
        call(scene, named(scene, KIND_MARKER, "backward"), 1560 * US);
        call(scene, named(scene, KIND_MARKER, "update"), 440 * US);
    }
}

static void a_loop_that_waits_for_data_is_told_so(G_GNUC_UNUSED void **state)
{
    for (int variant = 0; variant < 4; variant++) {
        g_autoptr(Scene) scene = scene_new();
        bool has_waits = variant & 1;
        bool is_marked = variant & 2;

        train(scene, has_waits, is_marked ? "load" : NULL);
        const struct finding *first = ranked(scene, 0,
                                             has_waits   ? "long-wait"
                                             : is_marked ? "costliest-phase"
                                                         : "unmarked-time");

        assert_int_equal(first->saving_ns, (variant ? 20 : 19) * 97 * MS);
        assert_contains(first->text, has_waits   ? "next_batch < train"
                                     : is_marked ? "load"
                                                 : "--wall");
        assert_int_equal(scene->report->findings->len, 1);
    }
}

static void wait_with(struct scene *scene, enum wait_reason reason, uint32_t flags)
{
    for (int i = 0; i < 10; i++) {
        send(scene,
             (struct event){
                 EVENT_PERIOD, .stack = stack_of(scene, "main|serve"),
                 .period = {{MS, 0, 9 * MS}, .wakeups = 1, .flags = flags, .reason = reason}});
        scene->now_ns += 10 * MS;
    }
}

static void stops(struct scene *scene, bool is_faulty)
{
    wait_with(scene, is_faulty ? WAIT_SLEEP : WAIT_STOPPED, 0);
}

static void requests(struct scene *scene, bool is_faulty)
{
    wait_with(scene, is_faulty ? WAIT_DISK : WAIT_POLL, PERIOD_BY_INTERRUPT);
}

static void helpers(struct scene *scene, bool is_faulty)
{
    send(scene,
         (struct event){EVENT_PERIOD, .tid = is_faulty ? 41 : 40, .period.split.cpu_ns = 100 * MS});
    send(scene,
         (struct event){EVENT_PERIOD, .stack = stack_of(scene, "log"), .tid = is_faulty ? 40 : 41,
                        .period = {{MS, 0, 99 * MS}, .wakeups = 1, .reason = WAIT_SLEEP}});
    scene->now_ns += 100 * MS;
}

static void a_long_wait_unless_it_costs_nothing(G_GNUC_UNUSED void **state)
{
    check(stops, "long-wait", "blocked on sleep for 90.0 ms, in serve < main");
    check(requests, "long-wait", "blocked on the disk for 90.0 ms");
    check(helpers, "long-wait", "Thread 40 was blocked on sleep for 99.0 ms");
}

static void waits_speak_only_for_the_time_that_they_cover(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();

    wait_with(scene, WAIT_LOCK, 0);
    scene->now_ns += 60 * NS_PER_S;
    assert_contains(ranked(scene, 0, "long-wait")->text,
                    "90.0 ms, 90% of the 100 ms in which waits were recorded.");
}

static void crowding(struct scene *scene, bool is_faulty)
{
    uint64_t runnable_ns = is_faulty ? 60 * MS : 6 * MS;

    send(scene,
         (struct event){EVENT_PERIOD, .period.split = {100 * MS - runnable_ns, runnable_ns}});
    scene->now_ns += 100 * MS;
}

static void threads_that_wait_for_a_cpu(G_GNUC_UNUSED void **state)
{
    check(crowding, "cpu-shortage", "waited 60.0 ms for a CPU");
}

static void outlier(struct scene *scene, bool is_faulty)
{
    struct event query = {EVENT_CALL, .operation = named(scene, KIND_FUNCTION, "query"),
                          .call = {MS, MS, .flags = CALL_HAS_SPLIT}};

    for (int i = 0; i < 50; i++)
        make_call(scene, query);
    query.time_ns = scene->now_ns;
    query.call =
        (struct call_event){200 * MS, 200 * MS, .blocked_ns = 200 * MS, .flags = CALL_HAS_SPLIT};
    block(scene, "query|lock_row", is_faulty ? WAIT_LOCK : WAIT_STOPPED, 200 * MS);
    send(scene, query);
}

static void outlier_or_habit(struct scene *scene, bool is_faulty)
{
    for (int i = 0; i < (is_faulty ? 1 : 3); i++)
        outlier(scene, true);
}

static void what_sets_the_slowest_calls_apart(G_GNUC_UNUSED void **state)
{
    check(outlier_or_habit, "slow-calls", "Bring it down");
    check(outlier, "slow-calls", "blocked on a lock for 200 ms, in lock_row < query");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_costliest_phase),
        cmocka_unit_test(a_low_hit_rate),
        cmocka_unit_test(many_small_transfers),
        cmocka_unit_test(a_wait_after_every_launch),
        cmocka_unit_test(an_idle_device),
        cmocka_unit_test(a_kernel_rebuilt_in_a_loop),
        cmocka_unit_test(a_kernel_near_a_peak),
        cmocka_unit_test(failing_calls),
        cmocka_unit_test(a_function_too_short_to_time),
        cmocka_unit_test(errors_come_first_then_savings_then_remarks),
        cmocka_unit_test(builds_at_the_start_are_no_starving_host),
        cmocka_unit_test(large_transfers_matter_and_cheap_small_ones_do_not),
        cmocka_unit_test(a_tuner_is_not_told_to_build_once),
        cmocka_unit_test(advice_fits_the_run),
        cmocka_unit_test(a_slow_start_unless_the_tool_held_the_program),
        cmocka_unit_test(a_busier_device_limits_the_saving),
        cmocka_unit_test(nothing_follows_from_what_was_not_seen),
        cmocka_unit_test(a_loop_that_waits_for_data_is_told_so),
        cmocka_unit_test(a_long_wait_unless_it_costs_nothing),
        cmocka_unit_test(waits_speak_only_for_the_time_that_they_cover),
        cmocka_unit_test(threads_that_wait_for_a_cpu),
        cmocka_unit_test(what_sets_the_slowest_calls_apart),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
