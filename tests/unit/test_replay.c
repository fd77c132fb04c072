#include "recordings.h"

#include "model/model.h"

#include <sqlite3.h>

#define S NS_PER_S

struct outcome {
    struct catalog *catalog;
    struct report *report;
    GError *error;
};

static void outcome_clear(struct outcome *outcome)
{
    g_clear_pointer(&outcome->report, report_free);
    catalog_free(outcome->catalog);
    g_clear_error(&outcome->error);
}

typedef struct outcome Outcome;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Outcome, outcome_clear)

#define LIST(...) ((char *[]){__VA_ARGS__, NULL})

static struct outcome replayed(char *const *paths, struct replay_filter filter)
{
    struct outcome outcome = {.catalog = catalog_new()};
    g_autoptr(Model) model = model_new(outcome.catalog, &MODEL_DEFAULTS);
    g_autoptr(Replay) replay = replay_open(paths, outcome.catalog, &outcome.error);

    filter.to_ns = filter.to_ns ? filter.to_ns : UINT64_MAX;
    if (replay && replay_send(replay, &filter, model_sink(model), &outcome.error))
        outcome.report = model_report(model, 0, REPORT_WHOLE);
    return outcome;
}

static uint64_t count_of(const struct outcome *outcome, const char *name)
{
    assert_non_null(outcome->report);
    for (guint i = 0; i < outcome->report->rows->len; i++) {
        const struct row *row = outcome->report->rows->pdata[i];

        if (strcmp(row->operation->name, name) == 0)
            return row->count;
    }
    return 0;
}

static bool warns(const struct outcome *outcome, const char *text)
{
    for (guint i = 0; i < outcome->report->warnings->len; i++)
        if (strstr(outcome->report->warnings->pdata[i], text))
            return true;
    return false;
}

/* Ten seconds. In each: one call to "common", one named after the host, and an allocation. */
static void save_run(const char *host, uint64_t delay_ns, int reset_at_second)
{
    g_auto(Script) script = script_new(host, delay_ns);
    g_autofree char *name = g_strdup_printf("on_%s(int)", host);

    for (int second = 0; second < 10; second++) {
        if (second && second == reset_at_second)
            script_note(&script, EVENT_RESET, second * S);
        script_call(&script, name, second * S + 1, 1000);
        script_call(&script, "common", second * S + 2000, 1000);
        script_add(&script, (struct event){.type = EVENT_MEMORY,
                                           .process = script.process,
                                           .time_ns = second * S + 4000,
                                           .memory = {1, 100, 0, MEMORY_HEAP}});
    }
    script_note(&script, EVENT_STOP, 10 * S);
    script_save(&script, host);
}

static void hosts_merge_on_the_wall_clock(void **state G_GNUC_UNUSED)
{
    save_run("a", 0, 0);
    save_run("b", 4 * S, 0);
    save_run("c", 100 * S, 0);
    g_auto(Outcome) merged = replayed(LIST("c", "b", "a"), REPLAY_EVERYTHING);

    assert_int_equal(count_of(&merged, "common"), 30);
    assert_int_equal(count_of(&merged, "on_b(int)"), 10);
    assert_int_equal(merged.report->processes->len, 3);
    assert_int_equal(merged.report->wall_clock_ns, WALL_CLOCK_NS);
    assert_int_equal(merged.report->duration_ns, 24 * S);
}

static void a_reset_clears_only_its_own_run(void **state G_GNUC_UNUSED)
{
    save_run("a", 0, 0);
    save_run("b", S, 7);
    g_auto(Outcome) alone = replayed(LIST("b"), REPLAY_EVERYTHING);
    g_auto(Outcome) merged = replayed(LIST("a", "b"), REPLAY_EVERYTHING);
    g_auto(Outcome) before = replayed(LIST("b"), (struct replay_filter){.to_ns = 5 * S});
    g_auto(Outcome) all = replayed(LIST("b"), (struct replay_filter){.has_from = true});

    assert_int_equal(count_of(&alone, "common"), 3);
    assert_int_equal(count_of(&merged, "common"), 13);
    assert_int_equal(merged.report->duration_ns, 11 * S);
    assert_int_equal(count_of(&before, "common"), 5);
    assert_int_equal(count_of(&all, "common"), 10);
}

static void time_counts_from_the_earliest_start(void **state G_GNUC_UNUSED)
{
    struct replay_filter filter = {.has_from = true, .from_ns = 2 * S, .to_ns = 6 * S};

    save_run("a", 0, 0);
    save_run("b", 5 * S, 0);
    save_run("c", 6 * S, 0);
    g_auto(Outcome) part = replayed(LIST("a", "b", "c"), filter);

    assert_int_equal(count_of(&part, "on_a(int)"), 4);
    assert_int_equal(count_of(&part, "on_b(int)"), 1);
    assert_int_equal(count_of(&part, "on_c(int)"), 0);
    assert_int_equal(part.report->duration_ns, 4 * S);
    assert_int_equal(part.report->wall_clock_ns, WALL_CLOCK_NS + 2 * S);
    assert_true(warns(&part, "--from 2.00 s --to 6.00 s"));
    assert_true(warns(&part, "memory figures are left out"));

    g_auto(Outcome) late =
        replayed(LIST("a"), (struct replay_filter){.has_from = true, .from_ns = 11 * S});
    assert_non_null(strstr(late.error->message, "ends after 10.0 s"));
}

static void names_processes_and_hosts_narrow_it(void **state G_GNUC_UNUSED)
{
    save_run("a", 0, 0);
    save_run("b", 1, 0);
    g_auto(Outcome) named = replayed(LIST("a", "b"), (struct replay_filter){.names = LIST("*_b")});
    g_auto(Outcome) on_a = replayed(LIST("a", "b"), (struct replay_filter){.hosts = LIST("a")});
    g_auto(Outcome) by_id = replayed(LIST("a"), (struct replay_filter){.processes = LIST("7")});
    g_auto(Outcome) none = replayed(LIST("a"), (struct replay_filter){.processes = LIST("8")});

    assert_int_equal(named.report->rows->len, 1);
    assert_int_equal(count_of(&named, "on_b(int)"), 10);
    assert_int_equal(count_of(&on_a, "common"), 10);
    assert_int_equal(on_a.report->processes->len, 1);
    assert_int_equal(count_of(&by_id, "common"), 10);
    assert_int_equal(none.report->rows->len, 0);
    assert_true(warns(&none, "nothing passes --process '8'"));
}

static void save_merged(const char *path, char *const *paths, struct replay_filter filter)
{
    g_autoptr(Catalog) catalog = catalog_new();
    g_autoptr(Replay) replay = replay_open(paths, catalog, NULL);
    struct stream stream;

    assert_non_null(replay);
    filter.to_ns = filter.to_ns ? filter.to_ns : UINT64_MAX;
    assert_true(start_recording(path, catalog, &(struct recording_options){0}, &stream, NULL));
    assert_true(replay_send(replay, &filter, stream.sink, NULL));
    assert_true(stream.finish(stream.sink.self, &(struct report){0}, NULL));
}

static void assert_repeats(char *const *paths)
{
    g_auto(Outcome) twice = replayed(paths, REPLAY_EVERYTHING);

    assert_non_null(twice.error);
    assert_non_null(strstr(twice.error->message, "the same run"));
}

static void a_merged_recording_merges_again(void **state G_GNUC_UNUSED)
{
    save_run("a", 0, 0);
    save_run("b", 5 * S, 0);
    save_run("c", 20 * S, 0);
    save_merged("ac", LIST("a", "c"), REPLAY_EVERYTHING);

    g_auto(Outcome) merged = replayed(LIST("ac", "b"), REPLAY_EVERYTHING);
    assert_int_equal(count_of(&merged, "common"), 30);
    assert_int_equal(merged.report->duration_ns, 25 * S);
    assert_repeats(LIST("ac", "c"));
}

#define BETWEEN(from, to)                                                                          \
    ((struct replay_filter){.has_from = true, .from_ns = (from), .to_ns = (to)})

static void a_trimmed_run_is_still_the_same_run(void **state G_GNUC_UNUSED)
{
    save_run("a", 0, 0);
    save_run("reset", S, 7);
    save_merged("both", LIST("a", "reset"), REPLAY_EVERYTHING);
    assert_repeats(LIST("both", "reset"));

    save_merged("early", LIST("a"), BETWEEN(0, 4 * S));
    save_merged("middle", LIST("a"), BETWEEN(3 * S, 6 * S));
    save_merged("late", LIST("a"), BETWEEN(4 * S, 0));
    save_merged("later", LIST("late"), BETWEEN(S, 3 * S));
    assert_repeats(LIST("middle", "a"));
    assert_repeats(LIST("middle", "early"));
    assert_repeats(LIST("later", "a"));
    g_auto(Outcome) halves = replayed(LIST("late", "early"), REPLAY_EVERYTHING);
    assert_int_equal(count_of(&halves, "common"), 10);
    assert_int_equal(halves.report->duration_ns, 10 * S);
}

static void an_older_format_still_tells_a_run_that_was_reset(void **state G_GNUC_UNUSED)
{
    sqlite3 *database;

    save_run("a", 0, 0);
    save_run("reset", S, 7);
    save_merged("both", LIST("a", "reset"), REPLAY_EVERYTHING);
    sqlite3_open("both", &database);
    assert_int_equal(sqlite3_exec(database, "PRAGMA user_version = 2", NULL, NULL, NULL), 0);
    sqlite3_close(database);
    assert_repeats(LIST("both", "reset"));
}

static void runs_side_by_side_on_one_host_are_distinct(void **state G_GNUC_UNUSED)
{
    for (int i = 0; i < 2; i++) {
        g_auto(Script) script = script_new("host", i * S);

        g_array_index(script.events, struct event, 0).time_ns += i * S;
        script_call(&script, "common", 5 * S, 1000);
        script_note(&script, EVENT_STOP, 10 * S);
        script_save(&script, i ? "second" : "first");
    }
    save_merged("both", LIST("first", "second"), BETWEEN(4 * S, 6 * S));
    g_auto(Outcome) merged = replayed(LIST("both"), REPLAY_EVERYTHING);
    assert_int_equal(count_of(&merged, "common"), 2);
}

/* Ten seconds. In each, a call from 0.1 to 0.9 s waits for 0.5 s, at a stack without its name. */
static void save_waits(const char *host)
{
    g_auto(Script) script = script_new(host, 0);
    uint32_t frame = catalog_add_frame(script.catalog, &(struct frame){.name = "read"});
    struct event period = {EVENT_PERIOD, script.process, .tid = 7,
                           .stack = catalog_add_stack(script.catalog, 0, frame),
                           .period = {{S / 4, 0, S / 2}, .wakeups = 1, .reason = WAIT_DISK}};
    struct event rest = {EVENT_PERIOD, script.process, .tid = 7, .period.split.cpu_ns = S / 4};
    struct event call = {
        EVENT_CALL, script.process, .tid = 7,
        .operation = catalog_add_operation(script.catalog,
                                           &(struct operation){"copy", .backend = BACKEND_OPENCL}),
        .call = {8 * S / 10}};

    for (uint64_t at_ns = 0; at_ns < 10 * S; at_ns += S) {
        period.time_ns = at_ns;
        call.time_ns = at_ns + S / 10;
        rest.time_ns = at_ns + 3 * S / 4;
        script_add(&script, period);
        script_add(&script, call);
        script_add(&script, rest);
    }
    script_note(&script, EVENT_STOP, 10 * S);
    script_save(&script, host);
}

static void the_threads_time_is_cut_at_the_window(void **state G_GNUC_UNUSED)
{
    save_waits("a");
    save_waits("b");
    g_auto(Outcome) part = replayed(LIST("a", "b"), BETWEEN(S / 2, 2 * S + S / 2));
    g_auto(Outcome) on_b = replayed(LIST("a", "b"), (struct replay_filter){.hosts = LIST("b")});
    const struct row *row = part.report->rows->pdata[0];

    assert_int_equal(part.report->threads->len, 2);
    assert_int_equal(part.report->all_threads.split.cpu_ns, 2 * S);
    assert_int_equal(part.report->all_threads.split.blocked_ns, 2 * S);
    /* The last call of each host outlasts the window, so its split cannot be worked out. */
    assert_int_equal(row->count, 4);
    assert_int_equal(row->split_count, 2);
    assert_int_equal(row->split.blocked_ns, S);
    assert_int_equal(split_total_ns(&on_b.report->all_threads.split), 10 * S);
}

static void a_name_leaves_the_split_true_and_its_calls_explained(void **state G_GNUC_UNUSED)
{
    save_waits("a");
    g_auto(Outcome) named = replayed(LIST("a"), (struct replay_filter){.names = LIST("copy")});
    g_auto(Outcome) none = replayed(LIST("a"), (struct replay_filter){.names = LIST("absent")});
    const struct single_call *slowest = (void *)named.report->slowest_calls->data;

    assert_int_equal(named.report->all_threads.split.cpu_ns, 5 * S);
    assert_int_equal(named.report->all_threads.split.blocked_ns, 5 * S);
    assert_int_equal(g_array_index(slowest->explanation->waits, struct wait, 0).total_ns, S / 2);
    assert_true(warns(&named, "waits stay whole"));
    assert_true(warns(&none, "nothing passes"));
}

static void a_merge_says_if_only_some_runs_have_waits(void **state G_GNUC_UNUSED)
{
    g_auto(Script) script = script_new("plain", 0);

    script_call(&script, "work", 1, 1);
    script_note(&script, EVENT_STOP, S);
    script_save(&script, "plain");
    save_waits("a");
    g_auto(Outcome) both = replayed(LIST("a", "plain"), REPLAY_EVERYTHING);
    g_auto(Outcome) one = replayed(LIST("a", "plain"), (struct replay_filter){.hosts = LIST("a")});
    g_auto(Outcome) plain = replayed(LIST("plain"), REPLAY_EVERYTHING);

    assert_true(warns(&both, "some runs recorded no waits"));
    assert_false(warns(&one, "recorded no waits"));
    assert_false(warns(&plain, "recorded no waits"));
}

static void times_whose_sum_would_wrap_are_refused(void **state G_GNUC_UNUSED)
{
    g_auto(Script) script = script_new("a", 0);

    for (uint32_t tid = 1; tid <= 4; tid++)
        script_add(&script, (struct event){EVENT_PERIOD, script.process, .tid = tid,
                                           .period.split.blocked_ns = UINT64_C(1) << 62});
    script_note(&script, EVENT_STOP, S);
    script_save(&script, "a");
    g_auto(Outcome) outcome = replayed(LIST("a"), REPLAY_EVERYTHING);

    assert_non_null(strstr(outcome.error->message, "damaged"));
}

static void assert_rows(const char *path, const char *sql, const char *expected)
{
    g_autoptr(GString) text = g_string_new(NULL);
    sqlite3 *database;
    sqlite3_stmt *row;

    sqlite3_open(path, &database);
    assert_int_equal(sqlite3_prepare_v2(database, sql, -1, &row, NULL), SQLITE_OK);
    while (sqlite3_step(row) == SQLITE_ROW)
        for (int i = 0; i < sqlite3_column_count(row); i++)
            g_string_append_printf(text, "%s%c", (const char *)sqlite3_column_text(row, i) ?: "-",
                                   i + 1 < sqlite3_column_count(row) ? ' ' : '|');
    sqlite3_finalize(row);
    sqlite3_close(database);
    assert_string_equal(text->str, expected);
}

static void sql_has_a_row_for_a_wait_and_no_start_for_brief_ones(void **state G_GNUC_UNUSED)
{
    static const struct period_event periods[] = {
        {{10, 0, 100}, 4, .flags = PERIOD_STILL_BLOCKED, .reason = WAIT_GIL},
        {{0, 0, 100}, .flags = PERIOD_STILL_BLOCKED, .reason = WAIT_GIL},
        {{0, 5, 50}, 0, 5, 1, 8, 0, WAIT_GIL},
        {{0, 0, 20}, .wakeups = 1, .flags = PERIOD_BY_INTERRUPT, .reason = WAIT_SLEEP},
        {{30, 5, 40}, .wakeups = 6, .flags = PERIOD_MERGED, .reason = WAIT_PIPE},
        /* It is woken before the tool looks, and runs only later. */
        {{10, 2, 30}, 0, 2, .flags = PERIOD_STILL_BLOCKED, .reason = WAIT_DISK},
        {{0, 3, 0}, 0, 3, .flags = PERIOD_STILL_BLOCKED, .reason = WAIT_DISK},
        {{0, 5, 0}, 0, 5, 1, 8, 0, WAIT_DISK},
        /* It ends among brief waits, which count it. */
        {{0, 0, 15}, .flags = PERIOD_STILL_BLOCKED, .reason = WAIT_PIPE},
        {{10, 0, 5}, .wakeups = 2, .flags = PERIOD_MERGED, .reason = WAIT_PIPE},
        {{10, 0, 70}, .flags = PERIOD_STILL_BLOCKED, .reason = WAIT_POLL},
    };
    g_auto(Script) script = script_new("a", 0);
    uint32_t name = catalog_add_label(script.catalog, "worker");
    uint64_t at_ns = 0;

    script_add(&script, (struct event){EVENT_THREAD, script.process, .label = name, .tid = 7});
    for (size_t i = 0; i < G_N_ELEMENTS(periods); at_ns += split_total_ns(&periods[i++].split))
        script_add(&script, (struct event){EVENT_PERIOD, script.process,
                                           .label = periods[i].waker_tid ? name : 0, .tid = 7,
                                           .time_ns = at_ns, .period = periods[i]});
    script_save(&script, "a");
    assert_rows("a", "SELECT * FROM threads", "a 7 app 7 worker 70 4 20 430|");
    assert_rows(
        "a",
        "SELECT start_ns, duration_ns, count, reason, waited_for, unfinished, delay_ns,"
        " woken_by, waker_tid FROM waits ORDER BY seq",
        "10 250 1 lock Python's GIL 0 5 worker 8|265 20 1 sleep sleep 0 0 timer -|"
        "- 40 6 pipe a pipe 0 0 - -|370 30 1 disk the disk 0 10 worker 8|"
        "410 15 0 pipe a pipe 0 0 - -|- 5 2 pipe a pipe 0 0 - -|450 70 1 poll poll 1 0 - -|");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(hosts_merge_on_the_wall_clock),
        scratch_test(a_reset_clears_only_its_own_run),
        scratch_test(time_counts_from_the_earliest_start),
        scratch_test(names_processes_and_hosts_narrow_it),
        scratch_test(a_merged_recording_merges_again),
        scratch_test(a_trimmed_run_is_still_the_same_run),
        scratch_test(an_older_format_still_tells_a_run_that_was_reset),
        scratch_test(the_threads_time_is_cut_at_the_window),
        scratch_test(a_name_leaves_the_split_true_and_its_calls_explained),
        scratch_test(a_merge_says_if_only_some_runs_have_waits),
        scratch_test(times_whose_sum_would_wrap_are_refused),
        scratch_test(sql_has_a_row_for_a_wait_and_no_start_for_brief_ones),
        scratch_test(runs_side_by_side_on_one_host_are_distinct),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
