/*
 * One transaction is always open, and is committed a few times a second. Pages stay in memory
 * until then, so the file itself is whole at every moment but that of a commit, which the rollback
 * journal covers. A write-ahead log would leave a killed run's data in a second file.
 */
#include "store/writer.h"

#include "base/clock.h"
#include "base/invoker.h"
#include "store/create.h"
#include "store/schema.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SAVE_EVERY_NS (250 * NS_PER_MS)
#define SAVE_EVERY_EVENTS 65536 /* bounds the pages held in memory */

struct inserter {
    sqlite3_stmt *statement;
    int64_t cells[COLUMNS_MAX]; /* as last bound: most repeat from row to row */
};

struct recorder {
    const struct catalog *catalog;
    char *path;
    char *draft_path; /* NULL once the file is at `path` */
    int file;         /* closing any descriptor drops SQLite's locks, so this one outlives it */
    sqlite3 *database;
    struct inserter entries[TABLE_COUNT];
    struct inserter *events;
    uint32_t saved_entries[TABLE_COUNT];
    int64_t event_count;
    int64_t saved_event_count;
    uint64_t checksum;
    uint64_t saved_ns;
    bool has_started;
    char *failure;
};

static void disconnect(struct recorder *recorder)
{
    sqlite3_stmt *statement;

    while (recorder->database && (statement = sqlite3_next_stmt(recorder->database, NULL)))
        sqlite3_finalize(statement);
    sqlite3_close(g_steal_pointer(&recorder->database));
}

/* The first failure ends the recording, and rolls it back to its last commit. */
static bool check(struct recorder *recorder, int result)
{
    if (result == SQLITE_OK || result == SQLITE_DONE)
        return true;
    int cause = result == SQLITE_FULL ? ENOSPC : sqlite3_system_errno(recorder->database);

    if (!cause && result == SQLITE_IOERR)
        sqlite3_file_control(recorder->database, "main", SQLITE_FCNTL_LAST_ERRNO, &cause);
    recorder->failure = g_strdup(cause ? g_strerror(cause) : sqlite3_errstr(result));
    disconnect(recorder);
    return false;
}

static bool execute(struct recorder *recorder, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    char *sql = sqlite3_vmprintf(format, args);
    va_end(args);
    int result = sqlite3_exec(recorder->database, sql, NULL, NULL, NULL);
    sqlite3_free(sql);
    return check(recorder, result);
}

static bool prepare_insert(struct recorder *recorder, struct inserter *inserter,
                           const struct sql_table *table)
{
    g_autoptr(GString) sql = g_string_new(NULL);

    g_string_printf(sql, "INSERT INTO %s VALUES (?", table->name);
    for (const struct column *column = table->columns; column->name; column++)
        g_string_append(sql, ", ?");
    g_string_append_c(sql, ')');
    *inserter = (struct inserter){0};
    if (!check(recorder,
               sqlite3_prepare_v2(recorder->database, sql->str, -1, &inserter->statement, NULL)))
        return false;
    for (int i = 1; i <= sqlite3_bind_parameter_count(inserter->statement); i++)
        sqlite3_bind_int(inserter->statement, i, 0);
    return true;
}

/* The lock is never let go: a reader could otherwise hold up commits for as long as it liked. */
static bool connect_to(struct recorder *recorder, const char *path)
{
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_NOFOLLOW;

    return check(recorder, sqlite3_open_v2(path, &recorder->database, flags, NULL)) &&
           execute(recorder, "PRAGMA busy_timeout = 500; PRAGMA locking_mode = EXCLUSIVE;"
                             "PRAGMA synchronous = OFF; PRAGMA cache_spill = OFF");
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

static int64_t cell_of(const struct column *column, const void *field)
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
    return 0;
}

static bool insert(struct recorder *recorder, struct inserter *inserter,
                   const struct sql_table *table, int64_t key, const void *row)
{
    sqlite3_stmt *statement = inserter->statement;
    int at = 1;

    inserter->cells[0] = key;
    sqlite3_bind_int64(statement, 1, key);
    for (const struct column *column = table->columns; column->name; column++, at++) {
        const void *field = (const char *)row + column->offset;
        int64_t cell = cell_of(column, field);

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
    recorder->checksum += row_checksum(inserter->cells, at);
    sqlite3_step(statement);
    return check(recorder, sqlite3_reset(statement));
}

static bool insert_new_entries(struct recorder *recorder)
{
    for (int table = 0; table < TABLE_COUNT; table++) {
        while (recorder->saved_entries[table] < catalog_size(recorder->catalog, table)) {
            uint32_t id = ++recorder->saved_entries[table];
            union catalog_entry entry = catalog_entry_get(recorder->catalog, table, id);

            if (!insert(recorder, &recorder->entries[table], &catalog_tables[table], id, &entry))
                return false;
        }
    }
    return true;
}

static bool save(struct recorder *recorder)
{
    recorder->saved_ns = monotonic_ns();
    if (!recorder->database || !insert_new_entries(recorder) ||
        !execute(recorder,
                 "UPDATE recording SET events = %lld, checksum = %lld, saved_ns = %lld; COMMIT",
                 (long long)recorder->event_count, (long long)recorder->checksum,
                 (long long)recorder->saved_ns))
        return false;
    recorder->saved_event_count = recorder->event_count;
    return execute(recorder, "BEGIN EXCLUSIVE");
}

/* SQLite would apply what an earlier file of that name left behind to the new one. */
static void remove_journals(const char *path)
{
    static const char *const endings[] = {"-journal", "-wal", "-shm"};

    for (size_t i = 0; i < G_N_ELEMENTS(endings); i++) {
        g_autofree char *journal = g_strconcat(path, endings[i], NULL);

        unlink(journal);
    }
}

/* A journal is named after its database, which must therefore be closed while it is renamed. */
static bool put_in_place(struct recorder *recorder)
{
    disconnect(recorder);
    remove_journals(recorder->path);
    if (rename(recorder->draft_path, recorder->path) != 0) {
        recorder->failure = g_strdup(g_strerror(errno));
        return false;
    }
    g_clear_pointer(&recorder->draft_path, g_free);
    return true;
}

static void accept_event(void *self, const struct event *event)
{
    struct recorder *recorder = self;
    size_t table = event_table_of(event);

    if (!recorder->database)
        return;
    recorder->has_started |= event->type == EVENT_START;
    insert(recorder, &recorder->events[table], &event_tables[table], ++recorder->event_count,
           event);
    if (recorder->event_count - recorder->saved_event_count >= SAVE_EVERY_EVENTS)
        save(recorder);
}

struct sink recorder_sink(struct recorder *recorder)
{
    return (struct sink){accept_event, recorder};
}

void recorder_tick(struct recorder *recorder)
{
    if (!recorder->has_started)
        return;
    if (recorder->draft_path) {
        if (save(recorder) && put_in_place(recorder) && connect_to(recorder, recorder->path))
            begin(recorder);
    } else if (monotonic_ns() - recorder->saved_ns >= SAVE_EVERY_NS) {
        save(recorder);
    }
}

static void recorder_free(struct recorder *recorder)
{
    disconnect(recorder);
    if (recorder->file >= 0)
        close(recorder->file);
    if (recorder->file >= 0 && recorder->draft_path) {
        unlink(recorder->draft_path);
        remove_journals(recorder->draft_path);
    }
    g_free(recorder->draft_path);
    g_free(recorder->path);
    g_free(recorder->events);
    g_free(recorder->failure);
    g_free(recorder);
}

bool recorder_close(struct recorder *recorder, bool is_given_up, GError **error)
{
    if (save(recorder) && !is_given_up && recorder->draft_path)
        put_in_place(recorder);
    disconnect(recorder);
    if (!recorder->failure && !recorder->draft_path && fsync(recorder->file) != 0)
        recorder->failure = g_strdup(g_strerror(errno));

    bool is_written = !recorder->failure;
    if (!is_written)
        fail(error, "cannot write %s: %s%s", recorder->path, recorder->failure,
             recorder->draft_path ? "" : "; what was recorded until then can be read");
    recorder_free(recorder);
    return is_written;
}

static bool is_locked(const char *path)
{
    struct flock lock = {.l_type = F_RDLCK};
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool locked = file >= 0 && fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;

    if (file >= 0)
        close(file);
    return locked;
}

static bool create_draft(struct recorder *recorder)
{
    struct identity owner = invoker();
    struct stat replaced;

    recorder->file = g_mkstemp_full(recorder->draft_path, O_RDWR | O_CLOEXEC, 0666);
    if (recorder->file < 0) {
        recorder->failure = g_strdup(g_strerror(errno));
        return false;
    }
    /* Some file systems know no owners or modes; the recording is as good without. */
    if (stat(recorder->path, &replaced) == 0)
        fchmod(recorder->file, replaced.st_mode & 0666);
    if (fchown(recorder->file, owner.uid, owner.gid) != 0)
        errno = 0;
    return true;
}

struct recorder *recorder_open(const char *path, const struct catalog *catalog, uint64_t warmup,
                               uint64_t iterations, GError **error)
{
    if (is_locked(path)) {
        fail(error, "%s is being recorded by another run; choose another name", path);
        return NULL;
    }
    g_autofree char *folder = g_path_get_dirname(path);
    struct recorder *recorder = g_new0(struct recorder, 1);

    recorder->catalog = catalog;
    recorder->path = g_strdup(path);
    recorder->draft_path = g_build_filename(folder, ".kprof-bpf-XXXXXX", NULL);
    recorder->events = g_new0(struct inserter, event_table_count());
    if (!create_draft(recorder) || !connect_to(recorder, recorder->draft_path) ||
        !check(recorder, recording_create_schema(recorder->database)) ||
        !execute(recorder, "INSERT INTO recording VALUES (%Q, %lld, %lld, 0, 0, 0)", KPROF_VERSION,
                 (long long)warmup, (long long)iterations) ||
        !begin(recorder)) {
        recorder_close(recorder, true, error);
        return NULL;
    }
    return recorder;
}
