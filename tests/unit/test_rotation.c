/* --rotate and --only-slow against the whole recording of the same made-up run. */
#include "recordings.h"

#include "model/model.h"
#include "store/only_slow.h"
#include "store/part_files.h"

#include <signal.h>
#include <sqlite3.h>
#include <sys/resource.h>

#define STEP_NS (10 * NS_PER_MS)
#define SLOW_NS (5 * NS_PER_MS)
#define THREADS 3

static uint32_t stack_of(struct catalog *catalog, const char *name, uint32_t number)
{
    g_autofree char *leaf = g_strdup_printf("%s%u", name, number);
    uint32_t root =
        catalog_add_stack(catalog, 0, catalog_add_frame(catalog, &(struct frame){.name = "main"}));

    return catalog_add_stack(catalog, root,
                             catalog_add_frame(catalog, &(struct frame){.name = leaf}));
}

/* A thread runs, blocks and wakes inside a call that began before the step did. */
static void add_step(struct script *script, GRand *random, uint64_t at_ns, uint32_t tid)
{
    struct catalog *catalog = script->catalog;
    bool is_slow = g_rand_int_range(random, 0, 50) == 0;
    uint64_t blocked_ns = is_slow ? 8 * NS_PER_MS + at_ns / 1000000
                                  : (uint64_t)g_rand_int_range(random, 1000, 900000);
    struct event base = {0, script->process, .tid = tid, .time_ns = at_ns - STEP_NS};
    struct event period = base, sample = base, call = base, counter = base;

    period.type = EVENT_PERIOD;
    period.stack = stack_of(catalog, "waits", tid);
    period.period = (struct period_event){
        {STEP_NS - blocked_ns, 0, blocked_ns}, .wakeups = 1, .reason = WAIT_LOCK};
    sample.type = EVENT_SAMPLE;
    sample.time_ns = at_ns - blocked_ns - 50;
    sample.stack = stack_of(catalog, "runs", g_rand_int_range(random, 0, 4));
    sample.sample = (struct sample_event){.period_ns = STEP_NS};
    call.type = EVENT_CALL;
    call.time_ns = at_ns - blocked_ns - 100;
    call.operation = counter.operation =
        catalog_add_operation(catalog, &(struct operation){.name = tid % 2 ? "odd" : "even"});
    call.stack = stack_of(catalog, "caller", at_ns / NS_PER_S);
    call.call =
        (struct call_event){blocked_ns + 100,
                            blocked_ns,
                            {.flops = 8},
                            .flags = CALL_HAS_SPLIT | CALL_HAS_FLOPS,
                            .tags = catalog_add_label(catalog, is_slow ? "q=slow" : "q=quick"),
                            .blocked_ns = blocked_ns};
    counter.type = EVENT_COUNTER;
    counter.label = catalog_add_label(catalog, "rows");
    counter.counter.amount = tid;
    for (int is_freed = 0; is_freed <= 1; is_freed++)
        script_add(script,
                   (struct event){EVENT_MEMORY, script->process, call.operation, .tid = tid,
                                  .time_ns = at_ns,
                                  .memory = {!is_freed, is_freed ? 0 : blocked_ns,
                                             is_freed ? blocked_ns - tid : 0, MEMORY_HEAP}});
    script_add(script, sample);
    script_add(script, period);
    script_add(script, counter);
    script_add(script, call);
}

static struct script busy_script(unsigned seconds)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    struct script script = script_new("host", 0);

    script_add(&script, (struct event){EVENT_WARNING,
                                       .label = catalog_add_warning(script.catalog, "early")});
    for (uint32_t tid = 1; tid <= THREADS; tid++)
        script_add(&script,
                   (struct event){EVENT_THREAD, script.process, .tid = tid,
                                  .label = catalog_add_thread_name(script.catalog, "worker")});
    for (uint64_t at_ns = STEP_NS; at_ns < seconds * NS_PER_S; at_ns += STEP_NS) {
        for (uint32_t tid = 1; tid <= THREADS; tid++)
            add_step(&script, random, at_ns, tid);
        script_add(&script,
                   (struct event){EVENT_OVERHEAD, .time_ns = at_ns, .overhead = {10, STEP_NS}});
    }
    script_note(&script, EVENT_STOP, seconds * NS_PER_S);
    return script;
}

/* As output/recording.c, on the script's clock: it ticks after each EVENT_OVERHEAD. */
static void play_in_parts(const struct script *script, struct rotation *rotation, bool only_slow,
                          guint first, guint end)
{
    struct only_slow *filter =
        only_slow ? only_slow_new(script->catalog, &(struct model_options){.slow_ns = SLOW_NS},
                                  rotation_sink(rotation))
                  : NULL;
    struct sink sink = filter ? only_slow_sink(filter) : rotation_sink(rotation);

    for (guint i = first; i < end; i++) {
        const struct event *event = &g_array_index(script->events, struct event, i);

        sink_send(&sink, event);
        if (event->type != EVENT_OVERHEAD)
            continue;
        if (rotation_is_due(rotation, event->time_ns + 1)) {
            if (filter)
                only_slow_end_interval(filter, event->time_ns + 1);
            rotation_cut(rotation, event->time_ns + 1);
        }
        rotation_tick(rotation, event->time_ns + 1);
    }
    only_slow_free(filter);
}

static void save_in_parts(const struct script *script, struct rotation_options options,
                          bool only_slow)
{
    struct rotation *rotation = rotation_open("run.kprof", script->catalog, &options, NULL);

    assert_non_null(rotation);
    play_in_parts(script, rotation, only_slow, 0, script->events->len);
    assert_true(rotation_close(rotation, false, NULL));
}

static void save_only_slow(const struct script *script, const char *path, unsigned splits)
{
    struct recording_options options = {{splits, .slow_ns = SLOW_NS}, .only_slow = true};
    struct stream stream;

    assert_true(start_recording(path, script->catalog, &options, &stream, NULL));
    script_play(script, stream.sink);
    assert_true(stream.finish(stream.sink.self, &(struct report){0}, NULL));
}

static int by_name(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static GStrv files_like(const char *glob)
{
    g_autoptr(GDir) folder = g_dir_open(".", 0, NULL);
    GPtrArray *names = g_ptr_array_new();

    for (const char *name; (name = g_dir_read_name(folder));)
        if (g_pattern_match_simple(glob, name))
            g_ptr_array_add(names, g_strdup(name));
    g_ptr_array_sort(names, by_name);
    g_ptr_array_add(names, NULL);
    return (GStrv)g_ptr_array_free(names, FALSE);
}

static void assert_files(const char *glob, const char *expected)
{
    g_auto(GStrv) names = files_like(glob);
    g_autofree char *joined = g_strjoinv(" ", names);

    assert_string_equal(joined, expected);
}

struct replayed {
    struct catalog *catalog;
    struct report *report;
    char *json;
};

static void replayed_clear(struct replayed *replayed)
{
    report_free(replayed->report);
    catalog_free(replayed->catalog);
    free(replayed->json);
}

typedef struct replayed Replayed;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Replayed, replayed_clear)

static struct replayed replay_of(const char *glob, struct replay_filter filter, unsigned splits)
{
    g_auto(GStrv) paths = files_like(glob);
    struct replayed out = {.catalog = catalog_new()};
    g_autoptr(GError) error = NULL;
    g_autoptr(Replay) replay = replay_open(paths, out.catalog, &error);
    g_autoptr(Model) model =
        model_new(out.catalog, &(struct model_options){splits, .slow_ns = SLOW_NS});
    size_t size;

    if (!replay || !replay_send(replay, &filter, model_sink(model), &error))
        fail_msg("%s", error->message);
    out.report = model_report(model, 0, REPORT_WHOLE);
    FILE *stream = open_memstream(&out.json, &size);

    write_json(stream, out.report, &(struct write_options){0}, NULL);
    fclose(stream);
    return out;
}

static void assert_parts_are_the_whole(struct replay_filter filter)
{
    g_auto(Replayed) whole = replay_of("whole.kprof", filter, SPLIT_THREAD);
    g_auto(Replayed) parts = replay_of("run.*.kprof", filter, SPLIT_THREAD);

    assert_true(whole.report->summary.total_operations > 0);
    assert_string_equal(parts.json, whole.json);
}

static void insert_note(struct script *script, enum event_type type, uint64_t at_ns)
{
    guint at = 0;

    while (g_array_index(script->events, struct event, at).time_ns < script->start_ns + at_ns)
        at++;
    g_array_insert_vals(script->events, at,
                        &(struct event){type, .time_ns = script->start_ns + at_ns}, 1);
}

static void parts_merge_to_the_whole_run(void **state G_GNUC_UNUSED)
{
    g_auto(Script) script = busy_script(4);

    insert_note(&script, EVENT_RESET, 1300 * NS_PER_MS);
    insert_note(&script, EVENT_PAUSE, 1900 * NS_PER_MS);
    insert_note(&script, EVENT_RESUME, 2200 * NS_PER_MS);
    script_save(&script, "whole.kprof");
    save_in_parts(&script, (struct rotation_options){.every_ns = NS_PER_S}, false);
    assert_files("run*", "run.0001.kprof run.0002.kprof run.0003.kprof run.0004.kprof");
    assert_parts_are_the_whole(REPLAY_EVERYTHING);
    assert_parts_are_the_whole((struct replay_filter){
        .has_from = true, .from_ns = 505 * NS_PER_MS, .to_ns = 3205 * NS_PER_MS});

    g_auto(Replayed) paused = replay_of("run.0003.kprof", REPLAY_EVERYTHING, 0);
    assert_int_equal(paused.report->paused_ns, 200 * NS_PER_MS - 1);
}

static void a_part_stands_alone_and_has_only_its_own_stacks(void **state G_GNUC_UNUSED)
{
    g_auto(Script) script = busy_script(3);

    save_in_parts(&script, (struct rotation_options){.every_ns = NS_PER_S}, false);
    g_auto(Replayed) part = replay_of("run.0002.kprof", REPLAY_EVERYTHING, SPLIT_THREAD);

    assert_int_equal(part.report->summary.total_operations, THREADS * NS_PER_S / STEP_NS);
    assert_int_equal(part.report->duration_ns, NS_PER_S);
    assert_int_equal(part.report->wall_clock_ns, WALL_CLOCK_NS + NS_PER_S + 1);
    assert_int_equal(part.report->processes->len, 1);
    assert_string_equal(((struct row *)part.report->rows->pdata[0])->thread, "worker");
    assert_string_equal(part.report->warnings->pdata[0], "early");
    assert_false(part.report->memory[MEMORY_HEAP].is_measured);
    assert_non_null(strstr(part.json, "memory figures are left out"));
    for (uint32_t id = 1; id <= catalog_size(part.catalog, TABLE_FRAMES); id++)
        assert_string_not_equal(catalog_frame(part.catalog, id)->name, "caller0");

    g_unlink("run.0002.kprof");
    g_auto(Replayed) rest = replay_of("run.*.kprof", REPLAY_EVERYTHING, 0);
    assert_non_null(strstr(rest.json, "1.00 s of the run are missing before run.0003.kprof"));
}

static void parts_end_at_their_size(void **state G_GNUC_UNUSED)
{
    g_auto(Script) script = busy_script(10);
    struct stat first;

    script_save(&script, "whole.kprof");
    save_in_parts(&script, (struct rotation_options){.bytes = 300000}, false);
    assert_true(g_file_test("run.0003.kprof", G_FILE_TEST_EXISTS));
    assert_int_equal(stat("run.0001.kprof", &first), 0);
    assert_in_range(first.st_size, 300000, 320000);
    assert_parts_are_the_whole(REPLAY_EVERYTHING);
}

static void a_restart_goes_on_counting_and_keep_deletes_only_parts(void **state G_GNUC_UNUSED)
{
    g_auto(Script) script = busy_script(2);

    save_in_parts(&script, (struct rotation_options){.every_ns = NS_PER_S}, false);
    save_in_parts(&script, (struct rotation_options){.every_ns = NS_PER_S}, false);
    assert_files("*", "run.0001.kprof run.0002.kprof run.0003.kprof run.0004.kprof");

    assert_int_equal(g_rename("run.0001.kprof", "run.1.kprof"), 0);
    assert_int_equal(symlink("run.1.kprof", "run.0001.kprof"), 0);
    assert_int_equal(g_rename("run.0002.kprof", "run.0005.kprof"), 0);
    assert_true(g_file_set_contents("run.0002.kprof", "notes", -1, NULL));
    assert_true(g_file_set_contents("run.0003.kprof-journal", "", -1, NULL));
    script_save(&script, "run.0006.kprof");
    save_in_parts(&script, (struct rotation_options){NS_PER_S, .keep = 3}, false);
    assert_files("*", "run.0001.kprof run.0002.kprof run.0004.kprof run.0005.kprof run.0006.kprof "
                      "run.0007.kprof run.0008.kprof run.1.kprof");
}

static void the_open_part_stops_a_second_run_but_no_reader(void **state G_GNUC_UNUSED)
{
    g_auto(Script) script = busy_script(1);
    struct rotation_options options = {.every_ns = 600 * NS_PER_MS};
    struct rotation *first = rotation_open("run.kprof", script.catalog, &options, NULL);
    g_autoptr(GError) error = NULL;

    play_in_parts(&script, first, false, 0, script.events->len);
    assert_null(rotation_open("run.kprof", script.catalog, &options, &error));
    assert_non_null(strstr(error->message, "run.0002.kprof is being recorded by another run"));
    g_auto(Replayed) finished = replay_of("run.*.kprof", REPLAY_EVERYTHING, 0);

    assert_int_equal(finished.report->duration_ns, options.every_ns + 1);
    assert_non_null(strstr(finished.json, "run.0002.kprof is left out"));
    assert_true(rotation_close(first, false, NULL));
}

static void a_full_disk_costs_no_finished_part_and_recording_resumes(void **state G_GNUC_UNUSED)
{
    g_auto(Script) script = busy_script(12);
    struct rotation *rotation = rotation_open(
        "run.kprof", script.catalog, &(struct rotation_options){NS_PER_S, .keep = 2}, NULL);
    guint second = script.events->len / 12;
    struct rlimit limit;
    g_autoptr(GError) error = NULL;

    play_in_parts(&script, rotation, false, 0, 5 * second / 2);
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, limit.rlim_max});
    play_in_parts(&script, rotation, false, 5 * second / 2, 6 * second);
    setrlimit(RLIMIT_FSIZE, &limit);
    g_auto(Replayed) kept = replay_of("run.0001.kprof", REPLAY_EVERYTHING, 0);
    assert_int_equal(kept.report->summary.total_operations, THREADS * NS_PER_S / STEP_NS);

    play_in_parts(&script, rotation, false, 6 * second, script.events->len);
    assert_false(rotation_close(rotation, false, &error));
    assert_non_null(strstr(error->message, "cannot write run.0003.kprof"));
    g_auto(Replayed) latest = replay_of("run.*.kprof", REPLAY_EVERYTHING, 0);
    assert_int_equal(latest.report->duration_ns, 2 * NS_PER_S - 1);
    assert_int_equal(latest.report->processes->len, 1);
}

static void assert_same_rows(const struct report *summed, const struct report *whole)
{
    assert_int_equal(summed->rows->len, whole->rows->len);
    for (guint i = 0; i < whole->rows->len; i++) {
        const struct row *a = summed->rows->pdata[i];
        const struct row *b = whole->rows->pdata[i];

        assert_string_equal(a->title, b->title);
        assert_int_equal(a->count, b->count);
        assert_int_equal(a->slow, b->slow);
        assert_int_equal(a->self_ns, b->self_ns);
        assert_memory_equal(&a->host, &b->host, offsetof(struct stats, histogram));
        assert_memory_equal(&a->split, &b->split, sizeof(a->split));
        assert_true(a->rates.gflops == b->rates.gflops);
        assert_true(stats_deviation(&a->host) == stats_deviation(&b->host));
        for (int percent = 1; percent <= 100; percent++)
            assert_true(stats_percentile(&a->host, percent) == stats_percentile(&b->host, percent));
    }
}

/* From a key of the JSON report up to another. */
static void assert_same_json(const struct replayed *a, const struct replayed *b, const char *from,
                             const char *to)
{
    const char *in_a = strstr(a->json, from);
    size_t length = strstr(in_a, to) - in_a;

    assert_true(length > 1000);
    assert_memory_equal(in_a, strstr(b->json, from), length);
}

static void sums_keep_the_figures_and_slow_calls_their_detail(void **state G_GNUC_UNUSED)
{
    g_auto(Script) script = busy_script(30);

    insert_note(&script, EVENT_RESET, 1305 * NS_PER_MS);
    script_save(&script, "whole.kprof");
    save_only_slow(&script, "slow.kprof", 0);
    save_in_parts(&script, (struct rotation_options){.every_ns = 7 * NS_PER_S}, true);
    g_auto(Replayed) whole = replay_of("whole.kprof", REPLAY_EVERYTHING, 0);

    for (const char *const *glob = (const char *[]){"slow.kprof", "run.*.kprof", NULL}; *glob;
         glob++) {
        g_auto(Replayed) slow = replay_of(*glob, REPLAY_EVERYTHING, 0);

        assert_same_rows(slow.report, whole.report);
        assert_int_equal(slow.report->duration_ns, whole.report->duration_ns);
        assert_int_equal(slow.report->cpu_samples, whole.report->cpu_samples);
        assert_int_equal(slow.report->memory[MEMORY_HEAP].peak_bytes,
                         whole.report->memory[MEMORY_HEAP].peak_bytes);
        assert_int_equal(slow.report->memory[MEMORY_HEAP].live_bytes,
                         whole.report->memory[MEMORY_HEAP].live_bytes);
        assert_int_equal(slow.report->overhead_ns, whole.report->overhead_ns);
        assert_memory_equal(&slow.report->all_threads.split, &whole.report->all_threads.split,
                            sizeof(struct time_split));
        assert_int_equal(slow.report->waits->len, THREADS);
        for (guint i = 0; i < THREADS; i++)
            assert_int_equal(g_array_index(slow.report->waits, struct wait, i).count,
                             g_array_index(whole.report->waits, struct wait, i).count);
        assert_same_json(&slow, &whole, "\"slowest_calls\"", "\n  ]");
        assert_non_null(strstr(slow.json, "recorded with --only-slow"));
    }
}

static void rows_are_split_as_when_recording_or_a_warning_says_so(void **state G_GNUC_UNUSED)
{
    g_auto(Script) script = busy_script(3);
    unsigned splits = SPLIT_TAG | SPLIT_THREAD | SPLIT_CALLER;

    script_save(&script, "whole.kprof");
    save_only_slow(&script, "split.kprof", splits);
    save_only_slow(&script, "plain.kprof", 0);
    g_auto(Replayed) whole = replay_of("whole.kprof", REPLAY_EVERYTHING, SPLIT_THREAD);
    g_auto(Replayed) split = replay_of("split.kprof", REPLAY_EVERYTHING, SPLIT_THREAD);
    g_auto(Replayed) tags = replay_of("split.kprof", REPLAY_EVERYTHING, SPLIT_TAG);
    g_auto(Replayed) plain = replay_of("plain.kprof", REPLAY_EVERYTHING, SPLIT_TAG);

    assert_true(whole.report->rows->len == THREADS && strstr(tags.json, "q=quick"));
    for (guint i = 0; i < THREADS; i++)
        assert_int_equal(((struct row *)split.report->rows->pdata[i])->count,
                         ((struct row *)whole.report->rows->pdata[i])->count);
    assert_null(strstr(tags.json, "--by splits off only"));
    assert_non_null(strstr(plain.json, "--by splits off only"));
}

static int keep_number(void *number, G_GNUC_UNUSED int count, char **cells,
                       G_GNUC_UNUSED char **names)
{
    *(double *)number = g_ascii_strtod(cells[0], NULL);
    return 0;
}

static double ask(const char *path, const char *sql)
{
    sqlite3 *database;
    double number = -1;

    sqlite3_open(path, &database);
    if (sqlite3_exec(database, sql, keep_number, &number, NULL) != SQLITE_OK)
        fail_msg("%s: %s", sql, sqlite3_errmsg(database));
    sqlite3_close(database);
    return number;
}

static void a_window_grows_to_whole_intervals_and_says_so(void **state G_GNUC_UNUSED)
{
    g_auto(Script) script = busy_script(60);
    struct replay_filter asked = {
        .has_from = true, .from_ns = 20500 * NS_PER_MS, .to_ns = 30500 * NS_PER_MS};

    script_save(&script, "whole.kprof");
    save_only_slow(&script, "slow.kprof", 0);
    struct replay_filter grown = {
        .has_from = true,
        .from_ns = (uint64_t)ask("slow.kprof",
                                 "SELECT max(start_ns) FROM intervals WHERE start_ns <= 20.5e9"),
        .to_ns = (uint64_t)ask("slow.kprof",
                               "SELECT min(start_ns) FROM intervals WHERE start_ns >= 30.5e9")};
    g_auto(Replayed) slow = replay_of("slow.kprof", asked, 0);
    g_auto(Replayed) whole = replay_of("whole.kprof", grown, 0);

    assert_true(grown.from_ns > 0 && grown.to_ns < 60 * NS_PER_S);
    assert_int_equal(slow.report->duration_ns, grown.to_ns - grown.from_ns);
    assert_same_rows(slow.report, whole.report);
    assert_memory_equal(&slow.report->all_threads.split, &whole.report->all_threads.split,
                        sizeof(struct time_split));
    assert_non_null(strstr(slow.json, "the figures are of the whole intervals from"));
}

static void the_views_count_the_sums(void **state G_GNUC_UNUSED)
{
    static const char *const same[] = {"SELECT sum(count) FROM summary",
                                       "SELECT sum(total_ns + blocked_ns + min_ns) FROM summary",
                                       "SELECT sum(count) FROM waits",
                                       "SELECT sum(duration_ns) FROM waits",
                                       "SELECT sum(cpu_ns) FROM threads",
                                       "SELECT sum(count) FROM percentiles"};
    g_auto(Script) script = busy_script(5);

    script_save(&script, "whole.kprof");
    save_only_slow(&script, "slow.kprof", 0);
    for (size_t i = 0; i < G_N_ELEMENTS(same); i++)
        assert_true(ask("slow.kprof", same[i]) == ask("whole.kprof", same[i]));
    for (const char *const *p = (const char *[]){"p50_ns", "p95_ns", "p99_ns", NULL}; *p; p++) {
        g_autofree char *sql = g_strdup_printf("SELECT %s FROM percentiles WHERE name = 'odd'", *p);

        assert_in_range(1000 * ask("slow.kprof", sql) / ask("whole.kprof", sql), 992, 1008);
    }
    assert_true(ask("slow.kprof",
                    "SELECT sum(w.total_ns) FROM call_waits w JOIN calls ON seq = call "
                    "WHERE tags = 'q=slow' AND reason = 'lock'") ==
                ask("whole.kprof", "SELECT sum(blocked_ns) FROM calls WHERE duration_ns > 5e6"));
}

static void a_histogram_is_read_back_or_refused(void **state G_GNUC_UNUSED)
{
    static const char *const bad[] = {NULL,
                                      "",
                                      "[",
                                      "[0]",
                                      "[1",
                                      "[1,]",
                                      "[1]x",
                                      "1]",
                                      "[1 2]",
                                      "[-4096,1]",
                                      "[-9223372036854775808,1]",
                                      "[99999999999999999999]"};
    struct histogram written = {0};
    struct histogram read = {0};

    for (uint64_t value = 0; value < UINT64_MAX / 3; value = 3 * value + 1)
        histogram_add(&written, value);
    histogram_add(&written, UINT64_MAX);
    g_autofree char *text = histogram_text(&written);

    assert_true(histogram_add_text(&read, text));
    for (uint64_t rank = 1; rank <= written.count; rank++)
        assert_int_equal(histogram_bucket_at(&read, rank).low,
                         histogram_bucket_at(&written, rank).low);
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        assert_false(histogram_add_text(&read, bad[i]));
    histogram_clear(&written);
    histogram_clear(&read);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(parts_merge_to_the_whole_run),
        scratch_test(a_part_stands_alone_and_has_only_its_own_stacks),
        scratch_test(parts_end_at_their_size),
        scratch_test(a_restart_goes_on_counting_and_keep_deletes_only_parts),
        scratch_test(the_open_part_stops_a_second_run_but_no_reader),
        scratch_test(a_full_disk_costs_no_finished_part_and_recording_resumes),
        scratch_test(sums_keep_the_figures_and_slow_calls_their_detail),
        scratch_test(rows_are_split_as_when_recording_or_a_warning_says_so),
        scratch_test(a_window_grows_to_whole_intervals_and_says_so),
        scratch_test(the_views_count_the_sums),
        cmocka_unit_test(a_histogram_is_read_back_or_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
