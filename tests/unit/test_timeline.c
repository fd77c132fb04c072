#include "scene.h"

#include "model/shown.h"
#include "model/timeline/timeline.h"

#define LONG_RUN_CALLS 700000U

static struct scene *timed_scene(struct model_options options)
{
    struct scene *scene = scene_with(options);

    model_keep_timeline(scene->model);
    scene->sink = model_sink(scene->model);
    return scene;
}

static const struct timeline *finish(struct scene *scene)
{
    send(scene, (struct event){.type = EVENT_STOP});
    look(scene);
    return model_end_timeline(scene->model);
}

static struct cell sum_of_cells(const struct cells *cells, enum slice_kind kind)
{
    struct cell sum = {0};

    for (guint i = 0; i < cells->table.entries->len; i++) {
        const struct cell *cell = cells->table.entries->pdata[i];

        sum.ns += cell->key.parts[CELL_KIND] == kind ? cell->ns : 0;
        sum.count += cell->key.parts[CELL_KIND] == kind ? cell->count : 0;
    }
    return sum;
}

/* Of the slices that were kept, and the given sums of those that were not. */
static struct cell sum_of(const struct timeline *timeline, const struct cells *cells,
                          enum slice_kind kind)
{
    struct cell sum = sum_of_cells(cells, kind);

    for (guint i = 0; i < timeline->slices.count; i++) {
        const struct slice *slice = &timeline->slices.kept[i];

        sum.ns += slice->kind == kind ? slice->own_ns : 0;
        sum.count += slice->kind == kind ? slice->count : 0;
    }
    return sum;
}

static const struct whole_stretch *stretch_touching(const struct timeline *timeline,
                                                    uint64_t from_ns, uint64_t to_ns)
{
    for (guint i = 0; i < timeline->slices.stretches->len; i++) {
        const struct whole_stretch *stretch =
            &g_array_index(timeline->slices.stretches, struct whole_stretch, i);

        if (stretch->from_ns <= to_ns && stretch->to_ns >= from_ns)
            return stretch;
    }
    return NULL;
}

static uint64_t length_of_call(guint number)
{
    return number == LONG_RUN_CALLS / 2 ? 50 * MS : 100 + number * 2654435761U % 5000;
}

static void test_a_long_run_keeps_what_it_says_and_sums_the_rest(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = timed_scene(MODEL_DEFAULTS);
    uint32_t operation = named(scene, KIND_FUNCTION, "work");

    for (guint i = 0; i < LONG_RUN_CALLS; i++, scene->now_ns += 50)
        call(scene, operation, length_of_call(i));
    const struct timeline *timeline = finish(scene);
    const struct slices *slices = &timeline->slices;
    const struct row *row = scene->report->rows->pdata[0];
    guint kept = 0;

    assert_in_range(slices->count, 10000, SLICES_MAX);
    assert_int_equal(sum_of(timeline, &slices->overview, SLICE_CALL).count, LONG_RUN_CALLS);
    assert_int_equal(sum_of(timeline, &slices->overview, SLICE_CALL).ns, row->self_ns);
    assert_int_equal(sum_of(timeline, &slices->by_stack, SLICE_CALL).ns, row->self_ns);
    for (uint64_t i = 0, start_ns = 0; i < LONG_RUN_CALLS; start_ns += length_of_call(i++) + 50) {
        uint64_t ns = length_of_call(i);
        bool is_kept = kept < slices->count && slices->kept[kept].start_ns == start_ns;
        bool is_notable = i < 100 || i >= LONG_RUN_CALLS - 100 ||
                          (i >= LONG_RUN_CALLS / 2 - 100 && i < LONG_RUN_CALLS / 2 + 100);

        if (!is_kept && (is_notable || ns >= slices->threshold_ns ||
                         stretch_touching(timeline, start_ns, start_ns + ns)))
            fail_msg("call %lu was left out", i);
        kept += is_kept;
    }
}

static void test_slices_that_all_cover_one_moment_stay_bounded(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = timed_scene(MODEL_DEFAULTS);
    uint32_t operation = named(scene, KIND_FUNCTION, "work");

    for (guint i = 0; i < 300000; i++)
        send(scene, (struct event){EVENT_CALL, .operation = operation, .call = {MS, MS}});
    const struct timeline *timeline = finish(scene);

    assert_in_range(timeline->slices.count, 0, SLICES_MAX);
    assert_int_equal(sum_of(timeline, &timeline->slices.overview, SLICE_CALL).count, 300000);
    assert_null(stretch_touching(timeline, 0, MS));
}

static void test_cells_give_up_names_before_the_course_of_the_run(G_GNUC_UNUSED void **state)
{
    struct cells cells = cells_new(1000);

    for (uint32_t i = 0; i < 100000; i++)
        cells_add(&cells, (struct cell_owner){1, SLICE_CALL, 1 + i % 5000},
                  &(struct slice){i * US, 900, .own_ns = 700}, 1);
    assert_in_range(cells.table.entries->len, 32, 1000 + 64);
    assert_in_range(cells.until_ns >> cells.shift, 32, 64);
    assert_int_equal(sum_of_cells(&cells, SLICE_CALL).ns, 100000 * 700);
    assert_int_equal(sum_of_cells(&cells, SLICE_CALL).count, 100000);
    cells_clear(&cells);
}

static void test_cells_keep_names_while_intervals_can_double(G_GNUC_UNUSED void **state)
{
    struct cells cells = cells_new(1000);

    for (uint32_t i = 0; i < 100000; i++)
        cells_add(&cells, (struct cell_owner){1, SLICE_CALL, 1},
                  &(struct slice){i * 7 * US, 7 * US, .own_ns = 700}, 1);
    assert_int_equal(cells.table.refusals, 0);
    assert_in_range(cells.table.entries->len, 400, 1000);
    cells_clear(&cells);
}

static void test_threads_past_the_limit_share_sums(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = timed_scene(MODEL_DEFAULTS);
    uint32_t operation = named(scene, KIND_FUNCTION, "work");

    for (uint32_t tid = 1; tid <= TRACKS_MAX + 88; tid++)
        make_call(scene, (struct event){.operation = operation, .tid = tid, .call = {MS}});
    const struct timeline *timeline = finish(scene);

    assert_int_equal(timeline->tracks.entries->len, TRACKS_MAX + 1);
    assert_int_equal(timeline->slices.count, TRACKS_MAX);
    assert_int_equal(sum_of_cells(&timeline->slices.overview, SLICE_CALL).count, 88);
}

static void test_a_device_has_a_line_after_any_number_of_threads(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = timed_scene(MODEL_DEFAULTS);
    uint32_t operation = named(scene, KIND_FUNCTION, "work");

    for (uint32_t tid = 1; tid <= 2 * TRACKS_MAX; tid++)
        make_call(scene, (struct event){.operation = operation, .tid = tid, .call = {MS}});
    run(scene, named(scene, KIND_KERNEL, "scale"), 0, (struct work){0}, MS);
    const struct timeline *timeline = finish(scene);
    const struct cells *overview = &timeline->slices.overview;

    assert_int_equal(sum_of(timeline, overview, SLICE_EXECUTION).ns, MS);
    assert_int_equal(sum_of_cells(overview, SLICE_EXECUTION).ns, 0);
    assert_int_equal(sum_of_cells(overview, SLICE_IDLE).ns, 0);
}

static void test_gaps_add_up_to_the_idle_time_without_pauses(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = timed_scene(MODEL_DEFAULTS);
    uint32_t kernel = named(scene, KIND_KERNEL, "scale");
    uint32_t load = named(scene, KIND_MARKER, "load");

    for (guint i = 0; i < 60000; i++) {
        call(scene, load, i == 30000 ? 9 * MS : 20 * US);
        run(scene, kernel, 0, (struct work){0}, 5 * US);
        if (i != 100)
            continue;
        send(scene, (struct event){.type = EVENT_PAUSE});
        scene->now_ns += 7 * MS;
        send(scene, (struct event){.type = EVENT_RESUME});
    }
    const struct timeline *timeline = finish(scene);
    const struct device_use *device = &g_array_index(scene->report->devices, struct device_use, 0);
    const struct cells *overview = &timeline->slices.overview;
    uint64_t gap_ns = 30000 * 35 * US + 7 * MS;

    assert_true(timeline->slices.threshold_ns > 0);
    assert_int_equal(sum_of(timeline, overview, SLICE_IDLE).ns,
                     scene->report->duration_ns - device->busy_ns);
    assert_int_equal(sum_of(timeline, overview, SLICE_IDLE).count, 60000);
    assert_int_equal(sum_of(timeline, overview, SLICE_UNTRACED).ns, 7 * MS);
    assert_int_equal(timeline->end_ns, scene->report->duration_ns + 7 * MS);
    assert_true(stretch_touching(timeline, gap_ns - MS, gap_ns - MS));
}

static void send_wait(struct scene *scene, const char *stack, uint64_t cpu_ns, uint32_t flags)
{
    send(scene, (struct event){EVENT_PERIOD, .stack = stack_of(scene, stack),
                               .period = {{cpu_ns, 0, NS_PER_S},
                                          .wakeups = !flags,
                                          .flags = flags,
                                          .reason = WAIT_PIPE}});
    scene->now_ns += cpu_ns + NS_PER_S;
}

static void test_a_wait_in_pieces_is_one_slice_of_its_stack(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = timed_scene(MODEL_DEFAULTS);

    call(scene, named(scene, KIND_FUNCTION, "work"), MS);
    send_wait(scene, "main|read", MS, PERIOD_STILL_BLOCKED);
    send_wait(scene, "main|read", 0, PERIOD_STILL_BLOCKED);
    send_wait(scene, "main|read", 0, 0);
    send_wait(scene, "main|hang", MS, PERIOD_STILL_BLOCKED);
    const struct timeline *timeline = finish(scene);
    g_autofree uint32_t *shown = report_shown_indexes(scene->report);
    guint waits = 0;

    for (guint i = 0; i < timeline->slices.count; i++) {
        const struct slice *slice = &timeline->slices.kept[i];

        if (slice->kind != SLICE_BLOCKED)
            continue;
        const struct weighted_stack *stack =
            &g_array_index(scene->report->stacks, struct weighted_stack,
                           shown[timeline_stack_index(timeline, slice->stack)]);

        assert_int_equal(slice->duration_ns, waits ? NS_PER_S : 3 * NS_PER_S);
        assert_int_equal(stack->stack, stack_of(scene, waits++ ? "main|hang" : "main|read"));
    }
    assert_int_equal(waits, 2);
}

static void test_the_end_is_kept_though_a_thread_never_woke(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = timed_scene(MODEL_DEFAULTS);
    uint32_t operation = named(scene, KIND_FUNCTION, "work");

    send_wait(scene, "main|hang", 0, PERIOD_STILL_BLOCKED);
    for (guint i = 0; i < 2 * SLICES_MAX; i++)
        call(scene, operation, US);
    const struct timeline *timeline = finish(scene);

    assert_non_null(stretch_touching(timeline, timeline->end_ns - US, timeline->end_ns - US));
}

static void test_a_reset_empties_it_and_a_warm_up_has_no_stack(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = timed_scene((struct model_options){.warmup = 1});
    uint32_t operation = named(scene, KIND_FUNCTION, "work");

    call(scene, operation, MS);
    send(scene, (struct event){.type = EVENT_RESET});
    send(scene, (struct event){EVENT_CALL, .operation = operation, .time_ns = scene->now_ns - 1});
    call(scene, operation, 2 * MS);
    call(scene, operation, 3 * MS);
    const struct timeline *timeline = finish(scene);

    assert_int_equal(timeline->slices.count, 2);
    assert_int_equal(timeline->slices.kept[0].stack, 0);
    assert_int_not_equal(timeline->slices.kept[1].stack, 0);
    assert_int_equal(timeline->slices.kept[1].start_ns, 2 * MS);
    assert_int_equal(timeline->end_ns, 5 * MS);
}

static void test_a_call_from_before_the_start_ends_where_it_did(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = timed_scene(MODEL_DEFAULTS);

    send(scene, (struct event){EVENT_CALL, .operation = named(scene, KIND_FUNCTION, "work"),
                               .time_ns = scene->now_ns - 2 * MS, .call = {5 * MS, 5 * MS}});
    const struct slice *slice = finish(scene)->slices.kept;

    assert_true(slice->began_earlier);
    assert_int_equal(slice->start_ns + slice->duration_ns, 3 * MS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_long_run_keeps_what_it_says_and_sums_the_rest),
        cmocka_unit_test(test_slices_that_all_cover_one_moment_stay_bounded),
        cmocka_unit_test(test_cells_give_up_names_before_the_course_of_the_run),
        cmocka_unit_test(test_cells_keep_names_while_intervals_can_double),
        cmocka_unit_test(test_threads_past_the_limit_share_sums),
        cmocka_unit_test(test_a_device_has_a_line_after_any_number_of_threads),
        cmocka_unit_test(test_the_end_is_kept_though_a_thread_never_woke),
        cmocka_unit_test(test_gaps_add_up_to_the_idle_time_without_pauses),
        cmocka_unit_test(test_a_wait_in_pieces_is_one_slice_of_its_stack),
        cmocka_unit_test(test_a_call_from_before_the_start_ends_where_it_did),
        cmocka_unit_test(test_a_reset_empties_it_and_a_warm_up_has_no_stack),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
