/*
 * One transaction is always open, and is committed a few times a second. Pages stay in memory
 * until then, so the file itself is whole at every moment but that of a commit, which the rollback
 * journal covers. A write-ahead log would leave a killed run's data in a second file.
 */
#include "store/writer.h"

#include "base/clock.h"
#include "store/files.h"
#include "store/schema.h"
#include "store/vfs.h"

#include <errno.h>
#include <unistd.h>

#define SAVE_EVERY_NS (250 * NS_PER_MS)
#define SAVE_EVERY_EVENTS 65536 /* bounds the pages held in memory */

struct inserter {
    sqlite3_stmt *statement;
    uint64_t seed;
    int64_t cells[COLUMNS_MAX]; /* as last bound: most repeat from row to row */
};

struct recorder {
    const struct catalog *catalog;
    struct recording_files files;
    struct vfs *vfs;
    sqlite3 *database;
    struct inserter entries[TABLE_COUNT];
    struct inserter *events;
    enum recorded_names names;
    uint32_t seen_entries[TABLE_COUNT]; /* of the catalog's */
    uint32_t written_entries[TABLE_COUNT];
    GArray *ids[TABLE_COUNT]; /* the file's by the catalog's, or 0; unused with NAMES_ALL */
    GArray *new_frames;       /* the catalog's ids of those whose sources are not yet written */
    int64_t event_count;
    struct recording_row saved;
    uint64_t checksum; /* of the other rows */
    bool has_started;
    GError *failure;
};

static void disconnect(struct recorder *recorder)
{
    sqlite3_stmt *statement;

    while (recorder->database && (statement = sqlite3_next_stmt(recorder->database, NULL)))
        sqlite3_finalize(statement);
    sqlite3_close(g_steal_pointer(&recorder->database));
}

/* The first failure ends the recording, and rolls it back to its last commit. */
static bool give_up(struct recorder *recorder, int number, const char *cause)
{
    const char *path = recorder->files.place->path;
    g_autofree char *outcome = NULL;

    disconnect(recorder);
    const char *ending = recording_files_finish(&recorder->files, false);
    if (!ending && number)
        return fail_to_write(path, number, &recorder->failure);
    if (ending && *ending)
        outcome = g_strdup_printf("; what was recorded until then is in %s%s, and the earlier file "
                                  "is as it was",
                                  recorder->files.place->at.name, ending);
    else
        outcome = g_strdup(ending ? "; what was recorded until then can be read" : "");
    return fail(&recorder->failure, "cannot write %s: %s%s", path,
                number ? g_strerror(number) : cause, outcome);
}

static bool check(struct recorder *recorder, int result)
{
    return result == SQLITE_OK || result == SQLITE_DONE ||
           give_up(recorder, vfs_failure(recorder->vfs), sqlite3_errstr(result));
}

/* The file grows here, and so within its owner's quota. */
static int run_sql(const struct recorder *recorder, const char *sql)
{
    WITH_RIGHTS(recorder->files.place->rights);

    return sqlite3_exec(recorder->database, sql, NULL, NULL, NULL);
}

static bool execute(struct recorder *recorder, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    char *sql = sqlite3_vmprintf(format, args);
    va_end(args);
    int result = run_sql(recorder, sql);
    sqlite3_free(sql);
    return check(recorder, result);
}

static bool prepare_insert(struct recorder *recorder, struct inserter *inserter,
                           const struct sql_table *table)
{
    g_autoptr(GString) sql = g_string_new(NULL);

    g_string_printf(sql, "INSERT INTO %s VALUES (?", table->name);
    for (const struct sql_column *column = table->columns; column->name; column++)
        g_string_append(sql, ", ?");
    g_string_append_c(sql, ')');
    *inserter = (struct inserter){.seed = text_cell(table->name, RECORDING_VERSION)};
    if (!check(recorder,
               sqlite3_prepare_v2(recorder->database, sql->str, -1, &inserter->statement, NULL)))
        return false;
    for (int i = 1; i <= sqlite3_bind_parameter_count(inserter->statement); i++)
        sqlite3_bind_int(inserter->statement, i, 0);
    return true;
}

static bool begin(struct recorder *recorder)
{
    for (int table = 0; table < TABLE_COUNT; table++)
        if (!prepare_insert(recorder, &recorder->entries[table], &catalog_tables[table]))
            return false;
    for (size_t table = 0; table < event_table_count(); table++)
        if (!prepare_insert(recorder, &recorder->events[table], &event_tables[table]))
            return false;
    return execute(recorder, "BEGIN EXCLUSIVE");
}

static int64_t cell_of(const struct sql_column *column, const void *field)
{
    switch (column->type) {
    case COLUMN_U32:
    case COLUMN_ID:
        return *(const uint32_t *)field;
    case COLUMN_I32:
        return *(const int32_t *)field;
    case COLUMN_64:
        return *(const int64_t *)field;
    case COLUMN_BOOL:
        return *(const bool *)field;
    case COLUMN_REAL:
        return real_cell(*(const double *)field);
    case COLUMN_TEXT:
        break;
    }
    return text_cell(*(const char *const *)field, RECORDING_VERSION);
}

static uint32_t file_id(const struct recorder *recorder, enum catalog_table table, uint32_t id)
{
    const GArray *ids = recorder->ids[table];

    return id < ids->len ? g_array_index(ids, uint32_t, id) : 0;
}

static bool insert(struct recorder *recorder, struct inserter *inserter,
                   const struct sql_table *table, int64_t key, const void *row)
{
    sqlite3_stmt *statement = inserter->statement;
    int at = 1;

    inserter->cells[0] = key;
    sqlite3_bind_int64(statement, 1, key);
    for (const struct sql_column *column = table->columns; column->name; column++, at++) {
        const void *field = (const char *)row + column->offset;
        int64_t cell = cell_of(column, field);

        if (column->type == COLUMN_ID && recorder->names != NAMES_ALL)
            cell = file_id(recorder, column->refers_to, (uint32_t)cell);
        if (column->type == COLUMN_TEXT)
            sqlite3_bind_text(statement, at + 1, *(const char *const *)field, -1, SQLITE_STATIC);
        else if (cell == inserter->cells[at])
            continue;
        else if (column->type == COLUMN_REAL)
            sqlite3_bind_double(statement, at + 1, *(const double *)field);
        else
            sqlite3_bind_int64(statement, at + 1, cell);
        inserter->cells[at] = cell;
    }
    recorder->checksum += row_checksum(inserter->cells, at, inserter->seed);
    sqlite3_step(statement);
    return check(recorder, sqlite3_reset(statement));
}

static bool insert_entry(struct recorder *recorder, enum catalog_table table, uint32_t id);

/* Sees that the file has the entries that a row refers to. With NAMES_ALL the next save does. */
static bool insert_names_of(struct recorder *recorder, const struct sql_table *table,
                            const void *row)
{
    if (recorder->names == NAMES_ALL)
        return true;
    for (const struct sql_column *column = table->columns; column->name; column++)
        if (column->type == COLUMN_ID &&
            !insert_entry(recorder, column->refers_to,
                          (uint32_t)cell_of(column, (const char *)row + column->offset)))
            return false;
    return true;
}

static bool insert_entry(struct recorder *recorder, enum catalog_table table, uint32_t id)
{
    if (!id || file_id(recorder, table, id))
        return true;
    const void *entry = catalog_entry_at(recorder->catalog, table, id);
    GArray *ids = recorder->ids[table];

    if (!insert_names_of(recorder, &catalog_tables[table], entry))
        return false;
    uint32_t key = ++recorder->written_entries[table];

    if (recorder->names != NAMES_ALL) {
        g_array_set_size(ids, MAX(ids->len, id + 1));
        g_array_index(ids, uint32_t, id) = key;
    }
    if (recorder->names == NAMES_USED && table == TABLE_FRAMES)
        g_array_append_val(recorder->new_frames, id);
    return insert(recorder, &recorder->entries[table], &catalog_tables[table], key, entry);
}

/* A report lists all binaries, and titles a device by all queues, so even unused ones count. */
static bool is_wanted_unused(const struct recorder *recorder, enum catalog_table table, uint32_t id)
{
    if (recorder->names == NAMES_ALL || table == TABLE_BINARIES || table == TABLE_QUEUES)
        return true;
    return table == TABLE_SOURCES &&
           (recorder->names == NAMES_USED_AND_SOURCES ||
            file_id(recorder, TABLE_FRAMES, catalog_source(recorder->catalog, id)->frame));
}

static bool insert_new_entries(struct recorder *recorder)
{
    for (int table = 0; table < TABLE_COUNT; table++) {
        while (recorder->seen_entries[table] < catalog_size(recorder->catalog, table)) {
            uint32_t id = ++recorder->seen_entries[table];

            if (is_wanted_unused(recorder, table, id) && !insert_entry(recorder, table, id))
                return false;
        }
    }
    for (guint i = 0; i < recorder->new_frames->len; i++) {
        uint32_t frame = g_array_index(recorder->new_frames, uint32_t, i);

        if (!insert_entry(recorder, TABLE_SOURCES, catalog_source_of(recorder->catalog, frame)))
            return false;
    }
    g_array_set_size(recorder->new_frames, 0);
    return true;
}

static bool save(struct recorder *recorder)
{
    struct recording_row *saved = &recorder->saved;

    saved->events = recorder->event_count;
    saved->saved_ns = (int64_t)monotonic_ns();
    if (!recorder->database || !insert_new_entries(recorder))
        return false;
    uint64_t checksum = recorder->checksum + recording_row_checksum(saved, RECORDING_VERSION);

    return execute(recorder,
                   "UPDATE recording SET events = %lld, checksum = %lld, saved_ns = %lld; COMMIT",
                   (long long)saved->events, (long long)checksum, (long long)saved->saved_ns) &&
           execute(recorder, "BEGIN EXCLUSIVE");
}

static bool publish(struct recorder *recorder)
{
    return recorder->files.is_published || recording_files_publish(&recorder->files) ||
           give_up(recorder, errno, NULL);
}

static void accept_event(void *self, const struct event *event)
{
    struct recorder *recorder = self;
    size_t table = event_table_of(event);

    if (!recorder->database || !insert_names_of(recorder, &event_tables[table], event))
        return;
    recorder->has_started |= event->type == EVENT_START;
    insert(recorder, &recorder->events[table], &event_tables[table], ++recorder->event_count,
           event);
    if (recorder->event_count - recorder->saved.events >= SAVE_EVERY_EVENTS)
        save(recorder);
}

struct sink recorder_sink(struct recorder *recorder)
{
    return (struct sink){accept_event, recorder};
}

void recorder_tick(struct recorder *recorder)
{
    bool is_due =
        !recorder->files.is_published || monotonic_ns() - recorder->saved.saved_ns >= SAVE_EVERY_NS;

    if (recorder->has_started && is_due && save(recorder))
        publish(recorder);
}

bool recorder_has_failed(const struct recorder *recorder)
{
    return recorder->failure;
}

uint64_t recorder_bytes(const struct recorder *recorder)
{
    sqlite3_stmt *row = NULL;
    uint64_t bytes = 0;

    if (recorder->database &&
        sqlite3_prepare_v2(recorder->database,
                           "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
                           -1, &row, NULL) == SQLITE_OK &&
        sqlite3_step(row) == SQLITE_ROW)
        bytes = sqlite3_column_int64(row, 0);
    sqlite3_finalize(row);
    return bytes;
}

static void recorder_free(struct recorder *recorder)
{
    disconnect(recorder);
    vfs_free(recorder->vfs);
    recording_files_close(&recorder->files);
    for (int table = 0; table < TABLE_COUNT; table++)
        g_array_unref(recorder->ids[table]);
    g_array_unref(recorder->new_frames);
    g_free(recorder->events);
    g_free(recorder);
}

bool recorder_close(struct recorder *recorder, bool is_given_up, GError **error)
{
    const struct recording_files *files = &recorder->files;
    bool is_written = save(recorder);

    if (is_written && recording_files_are_removed(files))
        is_written = give_up(recorder, 0, "it was deleted during the run; choose another path");
    if (is_written && !is_given_up)
        is_written = (fsync(recorder->files.database.fd) == 0 || give_up(recorder, errno, NULL)) &&
                     publish(recorder);
    disconnect(recorder);
    if (is_written)
        recording_files_finish(&recorder->files, !is_given_up);
    else
        g_propagate_error(error, recorder->failure);
    if (is_written && files->name_conflict)
        is_written =
            fail(error, "cannot write %s: %s; the recording is in %s%s instead", files->place->path,
                 files->name_conflict, files->place->at.name, files->ending);
    recorder_free(recorder);
    return is_written;
}

struct recorder *recorder_open(const char *path, const struct catalog *catalog,
                               const struct recorder_options *options, GError **error)
{
    struct recorder *recorder = g_new0(struct recorder, 1);
    const struct recording_files *files = &recorder->files;
    g_autofree char *schema = recording_schema_sql();

    for (int table = 0; table < TABLE_COUNT; table++)
        recorder->ids[table] = g_array_new(FALSE, TRUE, sizeof(uint32_t));
    recorder->new_frames = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    if (!recording_files_open(&recorder->files, path, error)) {
        recorder_free(recorder);
        return NULL;
    }
    recorder->catalog = catalog;
    recorder->names = options->names;
    recorder->saved =
        (struct recording_row){(int64_t)options->warmup, (int64_t)options->iterations, 0, 0};
    recorder->events = g_new0(struct inserter, event_table_count());
    recorder->vfs = vfs_new((int[]){files->database.fd, files->journal.fd, -1}, true);
    if (!check(recorder, vfs_connect(recorder->vfs, &recorder->database)) ||
        !execute(recorder, "PRAGMA synchronous = OFF; PRAGMA cache_spill = OFF") ||
        !execute(recorder, "%s", schema) ||
        !execute(recorder, "INSERT INTO recording VALUES (%Q, %lld, %lld, 0, 0, 0)", KPROF_VERSION,
                 (long long)options->warmup, (long long)options->iterations) ||
        !begin(recorder)) {
        recorder_close(recorder, true, error);
        return NULL;
    }
    return recorder;
}
