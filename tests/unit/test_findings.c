/* Each rule gets a run that it must remark on, and the nearest run that it must not. */
#include "scene.h"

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
            call(scene, api(scene, "finish", ROLE_WAIT), US);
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
    check(phases, "costliest-phase", "solve: 80.0 ms, 80%");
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
    check(gaps, "idle-device", "idle for 79%");
    check(unseen_commands, "idle-device", "idle for 79%");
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
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
