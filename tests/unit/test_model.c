/* Calls on the host: rows, the run's clock, the tree, memory and limits. */
#include "scene.h"

static void calls_add_up_by_outcome(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();
    uint32_t work = named(scene, KIND_FUNCTION, "work");

    make_call(scene, (struct event){.operation = work, .call = {300 * MS, 100 * MS}});
    call(scene, work, 100 * MS);
    make_call(scene, (struct event){.operation = work, .call.flags = CALL_UNTIMED});
    for (int i = 0; i < 2; i++)
        make_call(scene, (struct event){.operation = work, .call.flags = CALL_UNFINISHED});
    make_call(scene, (struct event){.operation = work, .call = {100 * MS, .flags = CALL_RESUMED}});

    const struct row *row = row_titled(scene, "work");
    g_autofree char *caveats = row_caveats(row);
    assert_int_equal(row->count, 5);
    assert_int_equal(row->host.count, 3);
    assert_int_equal(row->host.total_ns, 500 * MS);
    assert_int_equal(row->self_ns, 300 * MS);
    assert_int_equal(row->slow, 1);
    assert_near(row->ops_per_second, 10);
    assert_string_equal(caveats, "1 unfinished, 1 untimed");
    assert_string_equal(written(scene, "folded", WEIGHT_CALLS), "app;work 5\n");
}

static void a_call_that_resumes_before_its_total_comes_counts_once(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();
    uint32_t work = named(scene, KIND_FUNCTION, "work");

    make_call(scene, (struct event){.operation = work, .call = {MS, .flags = CALL_RESUMED}});
    send(scene,
         (struct event){EVENT_TOTAL, .operation = work, .total = {2, .flags = CALL_UNFINISHED}});
    assert_int_equal(row_titled(scene, "work")->count, 2);
    assert_int_equal(row_titled(scene, "work")->unfinished, 1);
    assert_string_equal(written(scene, "folded", WEIGHT_CALLS),
                        "app;work 1\napp;[detail lost];work 1\n");
}

static void a_full_ring_keeps_sums_and_every_output_says_so(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();
    uint32_t work = named(scene, KIND_FUNCTION, "work");

    call(scene, work, 50);
    send(scene, (struct event){EVENT_TOTAL, .operation = work, .total = {9, 950, 900, 20, 400, 0}});
    send(scene, (struct event){EVENT_LOSS, .loss.events = 9});

    const struct row *row = row_titled(scene, "work");
    assert_int_equal(row->count, 10);
    assert_int_equal(row->host.total_ns, 1000);
    assert_int_equal(row->host.min_ns, 20);
    assert_int_equal(row->host.max_ns, 400);
    assert_contains(written(scene, "text", 0), "9 calls lost their detail");
    assert_contains(written(scene, "json", 0), "\"events\": 9");
    assert_string_equal(written(scene, "folded", 0), "app;work 50\napp;[detail lost];work 900\n");
}

static void a_dropped_operation_is_partial_and_has_no_rate(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();
    uint32_t hot = named(scene, KIND_FUNCTION, "hot");

    call(scene, hot, 50);
    send(scene, (struct event){EVENT_DROPPED, .operation = hot});
    assert_true(row_titled(scene, "hot")->partial);
    assert_true(isnan(row_titled(scene, "hot")->ops_per_second));
    assert_contains(written(scene, "text", 0), "\n    partial: covers ");
    assert_string_equal(written(scene, "folded", 0), "app;[partial];hot 50\n");
}

static void late_probes_mark_only_the_rows_of_their_process(G_GNUC_UNUSED void **state)
{
    for (unsigned splits = 0; splits <= SPLIT_PROCESS; splits += SPLIT_PROCESS) {
        g_autoptr(Scene) scene = scene_with((struct model_options){.splits = splits});
        uint32_t work = named(scene, KIND_FUNCTION, "work");
        const char *title = splits ? "work [app 41]" : "work";

        call(scene, work, 3);
        scene->process =
            catalog_add_process(scene->catalog, &(struct process){"app", "", .pid = 41});
        send(scene, (struct event){EVENT_LATE_PROBES, .process = scene->process});
        call(scene, work, 4);
        assert_true(row_titled(scene, title)->had_late_probes);
        assert_true(row_titled(scene, title)->ops_per_second > 0);
        assert_contains(written(scene, "text", 0), "\n    may lack first calls\n");
        if (splits)
            assert_false(row_titled(scene, "work [app 40]")->had_late_probes);
        send(scene, (struct event){.type = EVENT_RESET});
        call(scene, work, 4);
        assert_false(row_titled(scene, title)->had_late_probes);
    }
}

static void rates_leave_out_pauses(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();

    call(scene, named(scene, KIND_FUNCTION, "work"), 250 * MS);
    send(scene, (struct event){.type = EVENT_PAUSE});
    scene->now_ns += 7 * NS_PER_S;
    assert_int_equal(look(scene)->duration_ns, 250 * MS);
    send(scene, (struct event){.type = EVENT_RESUME});
    call(scene, named(scene, KIND_FUNCTION, "work"), 250 * MS);
    send(scene, (struct event){.type = EVENT_STOP});
    scene->now_ns += NS_PER_S;
    assert_int_equal(look(scene)->paused_ns, 7 * NS_PER_S);
    assert_near(look(scene)->summary.ops_per_second, 4);
}

static void allocate(struct scene *scene, uint32_t process, uint64_t bytes, uint64_t freed)
{
    send(scene, (struct event){EVENT_MEMORY, process, named(scene, KIND_FUNCTION, "work"),
                               .memory = {bytes > 0, bytes, freed, MEMORY_HEAP}});
}

static void a_reset_forgets_figures_but_not_what_is_live(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();
    uint32_t work = named(scene, KIND_FUNCTION, "work");

    call(scene, named(scene, KIND_FUNCTION, "old"), NS_PER_S);
    allocate(scene, 0, 900, 0);
    allocate(scene, 0, 0, 600);
    sink_warn(&scene->sink, scene->catalog, "kept");
    sink_warn(&scene->sink, scene->catalog, "kept");
    send(scene, (struct event){.type = EVENT_RESET});
    send(scene, (struct event){EVENT_CALL, .operation = work, .time_ns = scene->now_ns - 1});
    call(scene, work, MS);

    const struct report *report = look(scene);
    assert_int_equal(report->summary.total_operations, 1);
    assert_int_equal(report->duration_ns, MS);
    assert_int_equal(report->wall_clock_ns, SCENE_WALL_CLOCK_NS + NS_PER_S);
    assert_int_equal(report->memory[MEMORY_HEAP].allocations, 0);
    assert_int_equal(report->memory[MEMORY_HEAP].peak_bytes, 300);
    assert_int_equal(report->warnings->len, 1);
    assert_int_equal(report->processes->len, 1);
}

static void merged_runs_last_as_long_as_any_of_them_ran(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();
    static const uint64_t starts_s[] = {1, 60};

    send(scene, (struct event){EVENT_STOP, .time_ns = scene->now_ns + 2 * NS_PER_S});
    for (size_t i = 0; i < G_N_ELEMENTS(starts_s); i++) {
        send(scene, (struct event){EVENT_START, .time_ns = 5,
                                   .start = {SCENE_WALL_CLOCK_NS + starts_s[i] * NS_PER_S}});
        send(scene, (struct event){EVENT_STOP, .time_ns = 5 + 2 * NS_PER_S});
    }
    assert_int_equal(look(scene)->duration_ns, 5 * NS_PER_S);
}

static void count(struct scene *scene, uint32_t operation, int64_t amount)
{
    send(scene, (struct event){EVENT_COUNTER, .operation = operation,
                               .label = label(scene, "items"), .counter = {amount}});
}

static void warmup_and_iterations_choose_each_operations_calls(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_with((struct model_options){.warmup = 2, .iterations = 3});
    uint32_t step = named(scene, KIND_MARKER, "step");
    uint32_t rare = named(scene, KIND_MARKER, "rare");

    assert_true(model_progress(scene->model).iterations_done == 0);
    call(scene, rare, 1);
    for (int i = 1; i <= 9; i++) {
        count(scene, step, i);
        call(scene, step, i * MS);
    }
    const struct row *row = row_titled(scene, "step");
    assert_int_equal(row->host.total_ns, (3 + 4 + 5) * MS);
    assert_int_equal(g_array_index(row->counters, struct counter, 0).amount, 3 + 4 + 5);
    assert_near(row->ops_per_second, 250);
    assert_contains((char *)scene->report->warnings->pdata[0], "--warmup took all their calls: 1");
    assert_near(model_progress(scene->model).iterations_done, 0.2);
    for (int i = 0; i < 4; i++)
        call(scene, rare, 1);
    assert_true(model_progress(scene->model).iterations_done == 1);
}

static void samples_are_the_latest_long_enough_calls(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene =
        scene_with((struct model_options){.detailed = true, .min_duration_ns = 100});
    uint32_t work = named(scene, KIND_FUNCTION, "work");

    for (uint64_t ns = 1; ns <= 25000; ns++)
        call(scene, work, ns);
    call(scene, work, 99);
    const struct row *row = row_titled(scene, "work");
    const struct report *report = scene->report;
    assert_int_equal(row->count, 25001);
    assert_int_equal(row->samples->len, 10000);
    for (guint i = 0; i < row->samples->len; i++)
        assert_int_equal(g_array_index(row->samples, struct single_call, i).duration_ns, 15001 + i);
    assert_int_equal(report->recent_calls->len, 20);
    assert_int_equal(g_array_index(report->recent_calls, struct single_call, 0).duration_ns, 24981);
    assert_int_equal(report->slowest_calls->len, 10);
    assert_int_equal(g_array_index(report->slowest_calls, struct single_call, 9).duration_ns,
                     24991);
}

static void counters_follow_their_span_to_its_tagged_row(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_with((struct model_options){.splits = SPLIT_TAG});
    uint32_t step = named(scene, KIND_MARKER, "step");

    for (int64_t i = 0; i < 4; i++) {
        count(scene, step, 10 * i);
        count(scene, step, 1);
        make_call(scene, (struct event){.operation = step,
                                        .call = {MS, .tags = label(scene, i % 2 ? "k=1" : "k=0")}});
    }
    const struct row *row = row_titled(scene, "step [k=1]");
    assert_int_equal(g_array_index(row->counters, struct counter, 0).amount, 42);
    assert_int_equal(scene->report->rows->len, 2);
}

static void endless_counter_names_end_in_one_sum(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();

    for (int i = 0; i < 200; i++) {
        g_autofree char *name = g_strdup_printf("n%d", i % 100);

        send(scene, (struct event){EVENT_COUNTER, .label = label(scene, name), .counter = {1}});
    }
    assert_int_equal(look(scene)->counters->len, 65);
    assert_contains(written(scene, "json", 0), "\"[other]\": 72,");
    assert_contains(scene->text, "\"n63\": 2,");
}

static void processes_merge_unless_split(G_GNUC_UNUSED void **state)
{
    for (unsigned splits = 0; splits <= SPLIT_PROCESS; splits++) {
        g_autoptr(Scene) scene = scene_with((struct model_options){.splits = splits});
        uint32_t work = named(scene, KIND_FUNCTION, "work");

        call(scene, work, 3);
        scene->process =
            catalog_add_process(scene->catalog, &(struct process){"app", "", .pid = 41});
        call(scene, work, 4);
        assert_string_equal(written(scene, "folded", 0),
                            splits ? "app (40);work 3\napp (41);work 4\n" : "app;work 7\n");
        assert_int_equal(row_titled(scene, splits ? "work [app 41]" : "work")->count, 2 - splits);
    }
}

static void endless_threads_end_in_one_row(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_with((struct model_options){.splits = SPLIT_THREAD});
    uint32_t work = named(scene, KIND_FUNCTION, "work");

    send(scene, (struct event){EVENT_THREAD, .tid = 1, .label = label(scene, "pool")});
    for (uint32_t tid = 1; tid <= 10000; tid++)
        make_call(scene, (struct event){.operation = work, .tid = tid, .call = {5}});
    assert_int_equal(row_titled(scene, "work [pool 1]")->count, 1);
    assert_int_equal(row_titled(scene, "work [other]")->count, 10000 - 4096);
    assert_int_equal(scene->report->summary.total_operations, 10000);
    assert_int_equal(scene->report->warnings->len, 1);
}

static void the_tree_has_places_for_calls_that_still_run(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();
    uint32_t in_main = under(scene, 0, named(scene, KIND_FUNCTION, "main"));
    uint32_t step = named(scene, KIND_MARKER, "step");
    g_autoptr(GString) outline = g_string_new(NULL);

    call(scene, named(scene, KIND_FUNCTION, "light"), 1);
    make_call(scene, (struct event){.operation = named(scene, KIND_FUNCTION, "log"),
                                    .parent = in_main,
                                    .call = {20}});
    make_call(scene, (struct event){.operation = named(scene, KIND_FUNCTION, "leaf"),
                                    .parent = under(scene, in_main, step),
                                    .call = {5}});
    make_call(scene, (struct event){.operation = step, .parent = in_main, .call = {30, 25}});
    const GArray *tree = look(scene)->tree;
    for (guint i = 0; i < tree->len; i++) {
        const struct tree_node *node = &g_array_index(tree, struct tree_node, i);

        g_string_append_printf(outline, "%u:%s:%d ", node->depth, node->operation->name,
                               (int)node->total_ns);
    }
    assert_string_equal(outline->str, "0:main:0 1:step:30 2:leaf:5 1:log:20 0:light:1 ");
    assert_contains(written(scene, "folded", 0), "app;main;step;leaf 5\n");
}

static void the_summary_ranks_by_mean(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();

    for (uint64_t i = 1; i <= 12; i++)
        call(scene, named(scene, KIND_FUNCTION, (char[]){(char)('a' + i - 1), 0}), i * 10 * MS);
    for (int i = 0; i < 99; i++)
        call(scene, named(scene, KIND_FUNCTION, "a"), 10 * MS);
    const struct summary *summary = &look(scene)->summary;
    assert_string_equal(((struct row *)scene->report->rows->pdata[0])->title, "a");
    assert_string_equal(summary->slowest->title, "l");
    assert_string_equal(summary->fastest->title, "a");
    assert_int_equal(summary->slow_operations, 2);
    assert_int_equal(summary->bottlenecks->len, 5);
    assert_string_equal(((struct row *)summary->bottlenecks->pdata[4])->title, "h");
    assert_int_equal(summary->all.count, 111);
}

static void an_exited_process_stops_counting_towards_the_peak(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();

    for (uint32_t pid = 100; pid < 110; pid++) {
        uint32_t process =
            catalog_add_process(scene->catalog, &(struct process){"a", "", .pid = pid});

        allocate(scene, process, 1000, 0);
        allocate(scene, process, 0, 200);
        send(scene, (struct event){EVENT_PROCESS_EXIT, .process = process});
        scene->now_ns += MS;
    }
    assert_int_equal(row_titled(scene, "work")->heap.allocations, 10);
    const struct memory_use *heap = &scene->report->memory[MEMORY_HEAP];
    assert_int_equal(heap->allocated_bytes, 10000);
    assert_int_equal(heap->peak_bytes, 1000);
    assert_int_equal(heap->live_bytes, 800);
    assert_false(scene->report->memory[MEMORY_DEVICE].is_measured);
}

static void processes_that_end_together_keep_their_live_bytes(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();
    uint32_t child = catalog_add_process(scene->catalog, &(struct process){"a", "", .pid = 100});

    allocate(scene, 0, 1000, 0);
    allocate(scene, child, 77, 0);
    send(scene, (struct event){.type = EVENT_PROCESS_EXIT});
    send(scene, (struct event){EVENT_PROCESS_EXIT, .process = child});
    assert_int_equal(look(scene)->memory[MEMORY_HEAP].live_bytes, 1077);
}

static void a_rows_live_bytes_outlast_a_reset(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();

    allocate(scene, 0, 900, 0);
    send(scene, (struct event){.type = EVENT_RESET});
    assert_int_equal(look(scene)->rows->len, 0);
    allocate(scene, 0, 50, 0);
    allocate(scene, 0, 0, 900);
    assert_int_equal(row_titled(scene, "work")->heap.allocated_bytes, 50);
    assert_int_equal(row_titled(scene, "work")->heap.live_bytes, 50);
}

static void a_rows_live_bytes_follow_calls_that_are_left_out(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_with((struct model_options){.warmup = 1, .iterations = 1});
    uint32_t work = named(scene, KIND_FUNCTION, "work");

    allocate(scene, 0, 900, 0);
    call(scene, work, MS);
    assert_int_equal(look(scene)->rows->len, 0);
    allocate(scene, 0, 50, 0);
    allocate(scene, 0, 0, 900);
    call(scene, work, MS);
    assert_int_equal(row_titled(scene, "work")->heap.live_bytes, 50);
    allocate(scene, 0, 0, 50);
    assert_int_equal(row_titled(scene, "work")->heap.live_bytes, 0);
    assert_int_equal(row_titled(scene, "work")->heap.allocated_bytes, 50);
}

static void sample(struct scene *scene, const char *stack, int samples)
{
    for (int i = 0; i < samples; i++)
        send(scene, (struct event){EVENT_SAMPLE, .stack = stack_of(scene, stack), .sample = {MS}});
}

static void hot_functions_count_recursion_once(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();

    sample(scene, "main|ns::walk(char*) const|ns::walk(char*) const", 6);
    sample(scene, "main|ns::walk(char*) const|app+0x12", 3);
    const struct hot_function *hot = (const struct hot_function *)look(scene)->hot_functions->data;
    assert_int_equal(scene->report->hot_functions->len, 2);
    assert_int_equal(hot[0].self_samples, 6);
    assert_int_equal(hot[0].total_samples, 9);
    assert_string_equal(hot[1].pattern, "app+0x12");
    assert_contains(written(scene, "text", 0), "To time them: -f 'app:ns::walk' -f 'app+0x12'\n");
    assert_contains(written(scene, "folded", WEIGHT_DEFAULT), "app+0x12 3000000\n");
}

static void a_sample_weighs_as_much_as_its_period(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();

    sample(scene, "main|early", 2);
    send(scene,
         (struct event){EVENT_SAMPLE, .stack = stack_of(scene, "main|late"), .sample = {6 * MS}});
    const struct hot_function *hot = (const struct hot_function *)look(scene)->hot_functions->data;
    assert_string_equal(hot[0].frame->name, "late");
    assert_int_equal(hot[0].self_samples, 1);
    assert_int_equal(hot[0].self_ns, 6 * MS);
    assert_int_equal(scene->report->sampled_ns, 8 * MS);
    assert_contains(written(scene, "text", 0), "75.0%");
}

static void a_stub_is_not_offered_for_timing(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();

    sample(scene, "main|labs@plt", 6);
    sample(scene, "main|work", 3);
    look(scene);
    assert_contains(written(scene, "text", 0), "To time them: -f 'app:work'\n");
}

static void a_python_function_is_charged_for_the_native_code_below_it(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();
    uint32_t native = catalog_add_frame(scene->catalog, &(struct frame){.name = "list_sort"});

    for (uint32_t line = 1; line <= 2; line++) {
        struct frame python = {"rank", "/src/app.py", line, .kind = FRAME_PYTHON};
        uint32_t stack =
            catalog_add_stack(scene->catalog, 0, catalog_add_frame(scene->catalog, &python));

        send(scene,
             (struct event){EVENT_SAMPLE, .stack = catalog_add_stack(scene->catalog, stack, native),
                            .sample = {MS}});
    }
    assert_int_equal(look(scene)->hot_python->len, 1);
    assert_int_equal(g_array_index(scene->report->hot_python, struct hot_function, 0).self_samples,
                     2);
    assert_contains(written(scene, "folded", 0), "app;rank (app.py:2);list_sort 1000000\n");
}

static void probe_cost_is_named_in_a_parents_self_time(G_GNUC_UNUSED void **state)
{
    g_autoptr(Scene) scene = scene_new();
    uint32_t parent = named(scene, KIND_FUNCTION, "parent");

    call(scene, parent, MS);
    assert_true(isnan(row_titled(scene, "parent")->probe_own_ns));
    send(scene,
         (struct event){EVENT_PROBE_COST, .operation = parent, .probe_cost = {10 * US, 400 * US}});
    send(scene, (struct event){EVENT_OVERHEAD, .overhead = {5, 200}});
    assert_contains(written(scene, "text", 0), " ~41%\nProbes: the share of self time");
    assert_near(row_titled(scene, "parent")->probe_children_ns, 400 * US);
    assert_contains(scene->text, "estimated overhead 2.5%");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_add_up_by_outcome),
        cmocka_unit_test(a_call_that_resumes_before_its_total_comes_counts_once),
        cmocka_unit_test(a_full_ring_keeps_sums_and_every_output_says_so),
        cmocka_unit_test(a_dropped_operation_is_partial_and_has_no_rate),
        cmocka_unit_test(late_probes_mark_only_the_rows_of_their_process),
        cmocka_unit_test(rates_leave_out_pauses),
        cmocka_unit_test(a_reset_forgets_figures_but_not_what_is_live),
        cmocka_unit_test(merged_runs_last_as_long_as_any_of_them_ran),
        cmocka_unit_test(warmup_and_iterations_choose_each_operations_calls),
        cmocka_unit_test(samples_are_the_latest_long_enough_calls),
        cmocka_unit_test(counters_follow_their_span_to_its_tagged_row),
        cmocka_unit_test(endless_counter_names_end_in_one_sum),
        cmocka_unit_test(processes_merge_unless_split),
        cmocka_unit_test(endless_threads_end_in_one_row),
        cmocka_unit_test(the_tree_has_places_for_calls_that_still_run),
        cmocka_unit_test(the_summary_ranks_by_mean),
        cmocka_unit_test(an_exited_process_stops_counting_towards_the_peak),
        cmocka_unit_test(processes_that_end_together_keep_their_live_bytes),
        cmocka_unit_test(a_rows_live_bytes_outlast_a_reset),
        cmocka_unit_test(a_rows_live_bytes_follow_calls_that_are_left_out),
        cmocka_unit_test(hot_functions_count_recursion_once),
        cmocka_unit_test(a_sample_weighs_as_much_as_its_period),
        cmocka_unit_test(a_stub_is_not_offered_for_timing),
        cmocka_unit_test(a_python_function_is_charged_for_the_native_code_below_it),
        cmocka_unit_test(probe_cost_is_named_in_a_parents_self_time),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
