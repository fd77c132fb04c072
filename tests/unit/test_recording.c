#include "recordings.h"

#include "store/schema.h"

#include <math.h>
#include <signal.h>
#include <sqlite3.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define PATH "run.kprof"

/* An event's texts last only while it is being sent. */
static void collect(void *events, const struct event *event)
{
    struct event copy = *event;

    if (copy.type == EVENT_SUMS)
        copy.sums.histogram = g_intern_string(copy.sums.histogram);
    if (copy.type == EVENT_EXPLANATION)
        copy.explanation.woken_by = g_intern_string(copy.explanation.woken_by);
    g_array_append_val(events, copy);
}

/* The error's message, or NULL. */
static char *load(const char *path, struct script *into)
{
    g_autoptr(GError) error = NULL;

    *into = (struct script){.catalog = catalog_new(),
                            .events = g_array_new(FALSE, TRUE, sizeof(struct event))};
    g_autoptr(Replay) replay = replay_open((char *[]){(char *)path, NULL}, into->catalog, &error);
    if (replay)
        replay_send(replay, &REPLAY_EVERYTHING, (struct sink){collect, into->events}, &error);
    return error ? g_strdup(error->message) : NULL;
}

static void assert_refused(const char *path, const char *reason)
{
    g_auto(Script) loaded = {0};
    g_autofree char *message = load(path, &loaded);

    if (!message || !strstr(message, reason) || !strstr(message, path))
        fail_msg("wanted '%s', got '%s'", reason, message ? message : "no refusal");
}

static unsigned count_of(const struct script *script, enum event_type type)
{
    unsigned count = 0;

    for (guint i = 0; i < script->events->len; i++)
        count += g_array_index(script->events, struct event, i).type == type;
    return count;
}

static const struct sql_table *widest_table_of(enum event_type type)
{
    return &event_tables[event_table_of(&(struct event){.type = type, .label = 1})];
}

static size_t width_of(const struct sql_column *column)
{
    if (column->type == COLUMN_BOOL)
        return 1;
    return column->type == COLUMN_64 || column->type == COLUMN_REAL || column->type == COLUMN_TEXT
               ? 8
               : 4;
}

static void assert_covered(const struct sql_table *table, size_t from, size_t size)
{
    bool is_stored[sizeof(struct event)] = {false};

    for (const struct sql_column *column = table->columns; column->name; column++) {
        assert_in_range(column - table->columns, 0, COLUMNS_MAX - 2);
        memset(is_stored + column->offset, true, width_of(column));
    }
    /* Less than a word at a stretch may be padding. */
    for (size_t at = from; at < from + size; at += 8)
        if (!is_stored[at])
            fail_msg("%s lacks a column for the field at byte %zu", table->name, at);
}

static void every_field_has_a_column(void **state G_GNUC_UNUSED)
{
    static const size_t entry_sizes[TABLE_COUNT] = {sizeof(char *),
                                                    sizeof(struct operation),
                                                    sizeof(struct process),
                                                    sizeof(struct binary),
                                                    offsetof(struct frame, is_inlined),
                                                    sizeof(struct source),
                                                    sizeof(struct stack),
                                                    sizeof(struct path),
                                                    sizeof(struct queue)};
    size_t head = offsetof(struct event, call);

    for (int table = 0; table < TABLE_COUNT; table++)
        assert_covered(&catalog_tables[table], 0, entry_sizes[table]);
    for (int type = 0; type < ENUM_END(EVENT_TYPES); type++)
        assert_covered(widest_table_of(type), 8, head - 8 + widest_table_of(type)->part_size);
}

static void fill_catalog(struct catalog *catalog, GRand *random)
{
    for (uint32_t i = 1; i <= 20; i++) {
        g_autofree char *text = g_strdup_printf("n'a\"me;\n\xff%u", i);

        catalog_add_label(catalog, text);
        catalog_add_operation(catalog,
                              &(struct operation){text, "lib.so", i % 5, i % 3, i % 4, i % 6});
        catalog_add_process(
            catalog, &(struct process){text, "host", g_rand_int(random), i, "0123456789ab", text});
        catalog_add_binary(catalog, &(struct binary){text, "0abc", i, 1ULL << 63, 2 * i, 3 * i});
        catalog_add_frame(catalog, &(struct frame){text, "file.py", i, i % 4, 4 * i, .binary = i});
        catalog_add_source(catalog, &(struct source){i - 1, i, text, "file.c", i});
        catalog_add_stack(catalog, g_rand_int_range(random, 0, (int)i), i);
        catalog_add_path(catalog, g_rand_int_range(random, 0, (int)i), i);
        catalog_add_queue(catalog, &(struct queue){text, "device", i - 1, text});
    }
}

static void fill_field(const struct sql_column *column, void *field, GRand *random)
{
    static const double reals[] = {0, 1.5, 1e300, 3, INFINITY, NAN};
    uint64_t bits = ((uint64_t)g_rand_int(random) << 32 | g_rand_int(random)) >>
                    g_rand_int_range(random, 0, 64);

    if (column->type == COLUMN_ID)
        bits = 1 + bits % 20;
    else if (column->type == COLUMN_U32)
        bits = column->least + bits % ((uint64_t)column->most - column->least + 1);
    else if (column->type == COLUMN_BOOL)
        bits &= 1;
    else if (column->type == COLUMN_TEXT)
        bits = (uintptr_t)(bits & 1 ? "[-70,3,-2,1]" : "[4]");
    else if (column->type == COLUMN_REAL)
        memcpy(&bits, &reals[bits % G_N_ELEMENTS(reals)], sizeof(bits));
    memcpy(field, &bits, width_of(column));
}

/* The reader refuses a period whose parts exceed their wholes, or that outlasts the clock. */
static void make_possible(struct event *event)
{
    struct period_event *period = &event->period;

    event->time_ns >>= 2;
    period->split.cpu_ns >>= 16;
    period->split.runnable_ns >>= 16;
    period->split.blocked_ns >>= 16;
    period->kernel_ns %= period->split.cpu_ns + 1;
    period->delay_ns %= period->split.runnable_ns + 1;
}

static struct script random_script(unsigned count)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(7);
    struct script script = script_new("host", 0);

    fill_catalog(script.catalog, random);
    for (unsigned i = 0; i < count; i++) {
        enum event_type type = g_rand_int_range(random, EVENT_RESET, ENUM_END(EVENT_TYPES));
        struct event event = {0};

        for (const struct sql_column *column = widest_table_of(type)->columns; column->name;
             column++)
            fill_field(column, (char *)&event + column->offset, random);
        event.type = type;
        if (type == EVENT_PERIOD)
            make_possible(&event);
        if (type == EVENT_SUMS) {
            event.sums.total.count = 4; /* as in its histogram */
            event.sums.total.flags &= ~(CALL_UNFINISHED | CALL_UNTIMED);
        }
        /* One that lies outside its run is not replayed. */
        if (type == EVENT_INTERVAL)
            event.time_ns %= NS_PER_S;
        script_add(&script, event);
        if (i % 10 == 0)
            script_call(&script, "n'a\"me", i, i);
    }
    script_note(&script, EVENT_STOP, NS_PER_S);
    return script;
}

static void assert_same_row(const struct sql_table *table, const void *left, const void *right)
{
    for (const struct sql_column *column = table->columns; column->name; column++) {
        const char *a = (const char *)left + column->offset;
        const char *b = (const char *)right + column->offset;

        if (column->type == COLUMN_TEXT)
            assert_string_equal(*(char *const *)a, *(char *const *)b);
        else
            assert_memory_equal(a, b, width_of(column));
    }
}

static void assert_same_script(const struct script *left, const struct script *right)
{
    assert_int_equal(left->events->len, right->events->len);
    for (guint i = 0; i < left->events->len; i++) {
        const struct event *a = &g_array_index(left->events, struct event, i);
        const struct event *b = &g_array_index(right->events, struct event, i);

        assert_int_equal(a->type, b->type);
        assert_same_row(widest_table_of(a->type), a, b);
    }
    for (int table = 0; table < TABLE_COUNT; table++) {
        assert_int_equal(catalog_size(left->catalog, table), catalog_size(right->catalog, table));
        for (uint32_t id = 1; id <= catalog_size(left->catalog, table); id++) {
            const void *a = catalog_entry_at(left->catalog, table, id);
            const void *b = catalog_entry_at(right->catalog, table, id);

            assert_same_row(&catalog_tables[table], a, b);
        }
    }
}

static void events_come_back_as_they_went_in(void **state G_GNUC_UNUSED)
{
    g_auto(Script) script = random_script(70000); /* more than one transaction */
    g_auto(Script) loaded = {0};

    script_save(&script, "odd ?name#%20.kprof");
    assert_null(load("odd ?name#%20.kprof", &loaded));
    assert_same_script(&script, &loaded);
}

static unsigned files_in_folder(void)
{
    g_autoptr(GDir) folder = g_dir_open(".", 0, NULL);
    unsigned count = 0;

    while (g_dir_read_name(folder))
        count++;
    return count;
}

static void a_run_that_is_given_up_leaves_the_old_file(void **state G_GNUC_UNUSED)
{
    g_auto(Script) script = script_new("host", 0);
    g_autofree char *contents = NULL;

    g_file_set_contents(PATH, "precious", -1, NULL);
    struct stream stream = script_begin_saving(&script, PATH);
    assert_true(stream.finish(stream.sink.self, NULL, NULL));
    g_file_get_contents(PATH, &contents, NULL, NULL);
    assert_string_equal(contents, "precious");
    assert_int_equal(files_in_folder(), 1);
}

static void a_file_being_recorded_is_neither_read_nor_replaced(void **state G_GNUC_UNUSED)
{
    g_auto(Script) script = script_new("host", 0);
    g_autoptr(GError) error = NULL;
    struct stream stream = script_begin_saving(&script, PATH);
    struct stream second;

    stream.tick(stream.sink.self);
    assert_false(
        start_recording(PATH, script.catalog, &(struct recording_options){0}, &second, &error));
    assert_non_null(strstr(error->message, "another run"));
    assert_refused(PATH, "still being recorded");
    assert_true(stream.finish(stream.sink.self, &(struct report){0}, NULL));
    assert_int_equal(files_in_folder(), 1);
}

/* Saves 100 calls, then writes more until the file reaches `limit` bytes, in mid-commit. */
static void record_until_limit(rlim_t limit, void (*at_limit)(int))
{
    g_auto(Script) script = script_new("host", 0);
    g_autoptr(GError) error = NULL;

    for (int i = 0; i < 100; i++)
        script_call(&script, "work", i, 1);
    struct stream stream = script_begin_saving(&script, PATH);
    stream.tick(stream.sink.self);
    signal(SIGXFSZ, at_limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit, limit});
    for (int i = 0; i < 70000; i++)
        sink_send(&stream.sink, &g_array_index(script.events, struct event, 2));
    bool is_written = stream.finish(stream.sink.self, &(struct report){0}, &error);
    _exit(!is_written && strstr(error->message, "File too large; what was recorded") ? 0 : 1);
}

static void die(int signal_number G_GNUC_UNUSED)
{
    kill(getpid(), SIGKILL);
}

static void reach_limit(void (*at_limit)(int), int wanted_status)
{
    int status;
    pid_t child = fork();

    if (child == 0)
        record_until_limit(500000, at_limit);
    waitpid(child, &status, 0);
    assert_int_equal(status, wanted_status);
}

static int by_text(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

/* The name and a digest of each file. */
static char *describe_folder(void)
{
    g_autoptr(GDir) folder = g_dir_open(".", 0, NULL);
    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);

    for (const char *name; (name = g_dir_read_name(folder));) {
        g_autofree char *bytes = NULL;
        gsize size;

        assert_true(g_file_get_contents(name, &bytes, &size, NULL));
        g_autofree char *digest = g_compute_checksum_for_data(G_CHECKSUM_MD5, (void *)bytes, size);
        g_ptr_array_add(lines, g_strjoin(" ", name, digest, NULL));
    }
    g_ptr_array_sort(lines, by_text);
    g_ptr_array_add(lines, NULL);
    return g_strjoinv("\n", (char **)lines->pdata);
}

static char *load_and_change_nothing(const char *path, struct script *into)
{
    g_autofree char *before = describe_folder();
    char *message = load(path, into);
    g_autofree char *after = describe_folder();

    assert_string_equal(before, after);
    return message;
}

static void assert_holds_first_save(const char *path)
{
    g_auto(Script) loaded = {0};

    assert_null(load_and_change_nothing(path, &loaded));
    assert_int_equal(count_of(&loaded, EVENT_CALL), 100);
    assert_int_equal(count_of(&loaded, EVENT_STOP), 1);
    assert_int_equal(count_of(&loaded, EVENT_WARNING), 1);
    assert_non_null(strstr(catalog_label(loaded.catalog, 1), "cut off"));
}

static void a_failed_write_keeps_what_was_saved(void **state G_GNUC_UNUSED)
{
    reach_limit(SIG_IGN, 0);
    assert_holds_first_save(PATH);
    assert_int_equal(files_in_folder(), 1);
}

static void a_kill_in_mid_commit_keeps_what_was_saved(void **state G_GNUC_UNUSED)
{
    sqlite3 *database;

    reach_limit(die, SIGKILL);
    assert_holds_first_save(PATH);

    /* Plain SQLite can undo that commit too. */
    sqlite3_open(PATH, &database);
    assert_int_equal(sqlite3_exec(database, "SELECT * FROM calls", NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(database);
    assert_int_equal(files_in_folder(), 1);
    assert_holds_first_save(PATH);
}

static void assert_contents(const char *path, const char *wanted)
{
    g_autofree char *contents = NULL;

    assert_true(g_file_get_contents(path, &contents, NULL, NULL));
    assert_string_equal(contents, wanted);
}

static void a_failed_write_brings_the_earlier_file_back(void **state G_GNUC_UNUSED)
{
    g_file_set_contents(PATH, "precious", -1, NULL);
    reach_limit(SIG_IGN, 0);
    assert_contents(PATH, "precious");
    assert_holds_first_save(PATH "-partial");
    assert_int_equal(files_in_folder(), 2);
}

static void an_earlier_file_is_kept_until_the_new_one_is_whole(void **state G_GNUC_UNUSED)
{
    g_auto(Script) script = script_new("host", 0);

    g_file_set_contents(PATH, "precious", -1, NULL);
    reach_limit(die, SIGKILL);
    assert_contents(PATH "-previous", "precious");
    /* This one needs its journal, which must go aside and come back with it. */
    reach_limit(SIG_IGN, 0);
    assert_holds_first_save(PATH);
    assert_holds_first_save(PATH "-partial");
    g_unlink(PATH "-partial");
    script_save(&script, PATH);
    assert_int_equal(files_in_folder(), 1);
}

/* Ends a run that could not have its name, and checks that it is whole where the error says. */
static void assert_ends_elsewhere(struct stream stream, const struct script *script)
{
    g_autoptr(GError) error = NULL;
    g_auto(Script) loaded = {0};
    char path[64];

    assert_false(stream.finish(stream.sink.self, &(struct report){0}, &error));
    assert_int_equal(sscanf(strstr(error->message, "is in "), "is in %63s", path), 1);
    assert_null(load(path, &loaded));
    assert_int_equal(count_of(&loaded, EVENT_CALL), count_of(script, EVENT_CALL));
}

static void two_runs_that_start_together_are_both_kept(void **state G_GNUC_UNUSED)
{
    g_auto(Script) first = script_new("first", 0);
    g_auto(Script) second = script_new("second", 0);
    g_auto(Script) loaded = {0};

    script_call(&second, "work", 1, 1);
    g_file_set_contents(PATH, "precious", -1, NULL);
    struct stream one = script_begin_saving(&first, PATH);
    struct stream other = script_begin_saving(&second, PATH);
    one.tick(one.sink.self);
    other.tick(other.sink.self);
    assert_contents(PATH "-previous", "precious");
    assert_true(one.finish(one.sink.self, &(struct report){0}, NULL));
    assert_ends_elsewhere(other, &second);
    assert_null(load(PATH, &loaded));
    assert_int_equal(count_of(&loaded, EVENT_CALL), 0);
    assert_int_equal(files_in_folder(), 2);
}

static void an_earlier_file_that_cannot_go_aside_costs_no_recording(void **state G_GNUC_UNUSED)
{
    g_auto(Script) script = script_new("host", 0);

    script_call(&script, "work", 1, 1);
    g_file_set_contents(PATH, "precious", -1, NULL);
    g_mkdir(PATH "-previous", 0700);
    assert_ends_elsewhere(script_begin_saving(&script, PATH), &script);
    assert_contents(PATH, "precious");
    g_rmdir(PATH "-previous");
}

static void a_deleted_recording_is_said_and_leaves_the_next_run_alone(void **state G_GNUC_UNUSED)
{
    g_auto(Script) script = script_new("host", 0);
    g_autoptr(GError) error = NULL;

    g_file_set_contents(PATH, "precious", -1, NULL);
    struct stream deleted = script_begin_saving(&script, PATH);
    deleted.tick(deleted.sink.self);
    g_unlink(PATH);
    struct stream next = script_begin_saving(&script, PATH);
    next.tick(next.sink.self);
    assert_false(deleted.finish(deleted.sink.self, &(struct report){0}, &error));
    assert_non_null(strstr(error->message, "deleted during the run"));
    assert_contents(PATH "-previous", "precious");
    assert_true(g_file_test(PATH "-journal", G_FILE_TEST_EXISTS));
    assert_refused(PATH, "still being recorded");
    assert_true(next.finish(next.sink.self, &(struct report){0}, NULL));
}

static void append_word(GByteArray *bytes, uint32_t word)
{
    word = GUINT32_TO_BE(word);
    g_byte_array_append(bytes, (void *)&word, sizeof(word));
}

/* A journal with no pages, of a transaction over several databases that `super` stands for. */
static void write_journal_naming(const char *super)
{
    static const uint8_t magic[] = {0xd9, 0xd5, 0x05, 0xf9, 0x20, 0xa1, 0x63, 0xd7};
    g_autoptr(GByteArray) bytes = g_byte_array_append(g_byte_array_new(), magic, sizeof(magic));
    uint32_t sum = 0;
    GStatBuf status;

    g_stat(PATH, &status);
    const uint32_t header[] = {0, 0, status.st_size / 4096, 512, 4096};
    for (size_t i = 0; bytes->len < 512; i++)
        append_word(bytes, i < G_N_ELEMENTS(header) ? header[i] : 0);
    append_word(bytes, 0x40000000 / 4096 + 1);
    g_byte_array_append(bytes, (void *)super, strlen(super));
    for (const char *letter = super; *letter; letter++)
        sum += *letter;
    append_word(bytes, strlen(super));
    append_word(bytes, sum);
    g_byte_array_append(bytes, magic, sizeof(magic));
    g_file_set_contents(PATH "-journal", (char *)bytes->data, bytes->len, NULL);
}

static void assert_reads_as(const struct script *script)
{
    g_auto(Script) loaded = {0};

    assert_null(load_and_change_nothing(PATH, &loaded));
    assert_same_script(script, &loaded);
}

static void a_journal_cannot_name_a_file_to_delete(void **state G_GNUC_UNUSED)
{
    g_auto(Script) script = random_script(30);
    g_autofree char *bystander = g_canonicalize_filename("bystander", NULL);

    script_save(&script, PATH);
    g_file_set_contents(bystander, "precious", -1, NULL);
    write_journal_naming(bystander);
    assert_reads_as(&script);
}

static void side_files_that_are_links_are_left_alone(void **state G_GNUC_UNUSED)
{
    g_auto(Script) script = random_script(30);

    script_save(&script, PATH);
    g_file_set_contents("bystander", "precious", -1, NULL);
    assert_int_equal(symlink("bystander", PATH "-journal") | link("bystander", PATH "-wal") |
                         symlink("bystander", PATH "-shm"),
                     0);
    assert_reads_as(&script);
    script_save(&script, PATH);
    assert_contents("bystander", "precious");
}

static void edit(const char *sql)
{
    sqlite3 *database;

    assert_int_equal(sqlite3_open(PATH, &database), SQLITE_OK);
    assert_int_equal(sqlite3_exec(database, sql, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(database);
}

static void a_write_ahead_log_is_read_and_left_alone(void **state G_GNUC_UNUSED)
{
    g_auto(Script) script = random_script(30);
    sqlite3 *database;

    script_save(&script, PATH);
    edit("PRAGMA journal_mode = WAL");
    assert_reads_as(&script);

    /* The file is damaged by itself, and only the log puts that right. */
    edit("UPDATE recording SET warmup = 1");
    assert_refused(PATH, "checksum");
    sqlite3_open(PATH, &database);
    sqlite3_db_config(database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sqlite3_exec(database, "UPDATE recording SET warmup = 0", NULL, NULL, NULL);
    sqlite3_close(database);
    assert_int_equal(files_in_folder(), 3);
    assert_reads_as(&script);
}

static void edited_files_are_refused(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"PRAGMA user_version = 99", "use a newer"},
        {"PRAGMA user_version = 0", "damaged"},
        {"PRAGMA application_id = 5", "not a kprof-bpf recording"},
        {"UPDATE full_call_events SET operation = 22", "full_call_events.operation cannot be 22"},
        {"UPDATE full_call_events SET operation = 0", "incomplete"},
        {"UPDATE full_call_events SET stack = -1", "full_call_events.stack"},
        {"UPDATE full_call_events SET duration_ns = duration_ns + 1", "checksum"},
        {"UPDATE operations SET name = 'other' WHERE id = 1", "checksum"},
        {"UPDATE recording SET warmup = 1", "checksum"},
        {"UPDATE recording SET iterations = 1", "checksum"},
        {"UPDATE recording SET saved_ns = 1", "checksum"},
        {"INSERT INTO sample_events SELECT * FROM overhead_events; DELETE FROM overhead_events",
         "checksum"},
        {"INSERT INTO note_events SELECT events + 1, 1, 0, 0, 0, 0, 0, 0, 1 FROM recording",
         "past the last"},
        {"PRAGMA user_version = 4", "missing"},
        {"UPDATE operations SET kind = 5", "operations.kind"},
        {"UPDATE device_events SET source = 0", "device_events.source"},
        {"UPDATE note_events SET type = 8, operation = 1", "incomplete"},
        {"UPDATE period_events SET reason = 99", "period_events.reason"},
        {"UPDATE period_events SET delay_ns = runnable_ns + 1", "do not add up"},
        {"UPDATE period_events SET kernel_ns = cpu_ns + 1", "do not add up"},
        {"UPDATE period_events SET blocked_ns = -1", "do not add up"},
        {"UPDATE period_events SET cpu_ns = 7e18, blocked_ns = 7e18, runnable_ns = 7e18",
         "do not add up"},
        {"UPDATE sum_events SET histogram = '[5]'", "histogram"},
        {"UPDATE sum_events SET histogram = NULL", "histogram"},
        {"UPDATE stacks SET callers = id", "stacks.callers"},
        {"DELETE FROM frames WHERE id = 3", "missing"},
        {"DELETE FROM full_call_events", "missing"},
        {"DELETE FROM start_events", "no start"},
        {"DELETE FROM recording", "no row"},
        {"UPDATE recording SET events = 9e18", "missing"},
        {"DROP TABLE loss_events", "damaged"},
        {"DROP TABLE labels; CREATE TABLE labels (id INTEGER PRIMARY KEY, text AS (id || id))",
         "computed"},
        {"ALTER TABLE labels RENAME text TO old; ALTER TABLE labels ADD text DEFAULT 'long'",
         "computed"},
        {"ALTER TABLE labels ADD rowid", "computed"},
        {"DROP TABLE labels; CREATE VIRTUAL TABLE labels USING fts5(text)", "no such module"},
        {"UPDATE note_events SET seq = 1 WHERE seq = 2", "out of order"},
        {"DROP TABLE labels; CREATE VIEW labels AS WITH RECURSIVE n(rowid, text) AS "
         "(SELECT 1, '' UNION ALL SELECT rowid + 1, '' FROM n) SELECT * FROM n",
         "damaged"},
        {"WITH RECURSIVE n(id) AS (SELECT 21 UNION ALL SELECT id + 1 FROM n LIMIT 5000) "
         "INSERT INTO paths SELECT id, id - 1, 1 FROM n",
         "deep"},
    };
    g_auto(Script) script = random_script(300);

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        script_save(&script, PATH);
        edit(cases[i][0]);
        assert_refused(PATH, cases[i][1]);
    }
}

static void a_file_cannot_pass_for_one_with_a_weaker_checksum(void **state G_GNUC_UNUSED)
{
    g_auto(Script) script = script_new("host", 0);

    script_call(&script, "work", 1, 1);
    script_save(&script, PATH);
    edit("PRAGMA user_version = 3");
    assert_refused(PATH, "checksum");
}

static void foreign_and_cut_files_are_refused(void **state G_GNUC_UNUSED)
{
    g_auto(Script) script = random_script(300);
    GStatBuf status;

    assert_refused(PATH, "No such file");
    assert_refused(".", "not a regular file");
    g_file_set_contents(PATH, "{\"schema\": 1}", -1, NULL);
    assert_refused(PATH, "not a kprof-bpf recording");
    script_save(&script, PATH);
    g_stat(PATH, &status);
    for (off_t size = status.st_size - 1; size > 0; size = size * 2 / 3) {
        assert_int_equal(truncate(PATH, size), 0);
        assert_refused(PATH, "cut short");
    }
    assert_int_equal(truncate(PATH, 0), 0);
    assert_refused(PATH, "empty");
}

/* Every other flip goes to the next name, since names are a small part of the file. */
static void flipped_bits_are_refused_or_change_nothing(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_auto(Script) script = random_script(1000);
    g_autofree char *bytes = NULL;
    unsigned refusals = 0;
    gsize size;

    script_save(&script, PATH);
    g_file_get_contents(PATH, &bytes, &size, NULL);
    for (int round = 0; round < 400; round++) {
        g_auto(Script) loaded = {0};
        char *at = bytes + g_rand_int_range(random, 0, (int)size);
        char *name = memmem(at, bytes + size - at, "n'a\"me", 6);
        int bit = 1 << g_rand_int_range(random, 0, 8);

        at = name && round % 2 ? name : at;
        *at ^= bit;
        g_file_set_contents_full(PATH, bytes, size, G_FILE_SET_CONTENTS_NONE, 0644, NULL);
        *at ^= bit;
        g_autofree char *message = load(PATH, &loaded);
        refusals += message != NULL;
        if (!message)
            assert_same_script(&script, &loaded);
    }
    assert_in_range(refusals, 30, 399);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_field_has_a_column),
        scratch_test(events_come_back_as_they_went_in),
        scratch_test(a_run_that_is_given_up_leaves_the_old_file),
        scratch_test(a_file_being_recorded_is_neither_read_nor_replaced),
        scratch_test(a_failed_write_keeps_what_was_saved),
        scratch_test(a_kill_in_mid_commit_keeps_what_was_saved),
        scratch_test(a_failed_write_brings_the_earlier_file_back),
        scratch_test(an_earlier_file_is_kept_until_the_new_one_is_whole),
        scratch_test(two_runs_that_start_together_are_both_kept),
        scratch_test(an_earlier_file_that_cannot_go_aside_costs_no_recording),
        scratch_test(a_deleted_recording_is_said_and_leaves_the_next_run_alone),
        scratch_test(a_journal_cannot_name_a_file_to_delete),
        scratch_test(side_files_that_are_links_are_left_alone),
        scratch_test(a_write_ahead_log_is_read_and_left_alone),
        scratch_test(edited_files_are_refused),
        scratch_test(a_file_cannot_pass_for_one_with_a_weaker_checksum),
        scratch_test(foreign_and_cut_files_are_refused),
        scratch_test(flipped_bits_are_refused_or_change_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
