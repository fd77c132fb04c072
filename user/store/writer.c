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
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SAVE_EVERY_NS (250 * NS_PER_MS)
#define SAVE_EVERY_EVENTS 65536 /* bounds the pages held in memory */

struct inserter {
    sqlite3_stmt *statement;
    int64_t cells[COLUMNS_MAX]; /* as last bound: most repeat from row to row */
};

struct writer {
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

static void disconnect(struct writer *writer)
{
    sqlite3_stmt *statement;

    while (writer->database && (statement = sqlite3_next_stmt(writer->database, NULL)))
        sqlite3_finalize(statement);
    sqlite3_close(g_steal_pointer(&writer->database));
}

/* The first failure ends the recording, and rolls it back to its last commit. */
static bool check(struct writer *writer, int result)
{
    if (result == SQLITE_OK || result == SQLITE_DONE)
        return true;
    int cause = result == SQLITE_FULL ? ENOSPC : sqlite3_system_errno(writer->database);

    if (!cause && result == SQLITE_IOERR)
        sqlite3_file_control(writer->database, "main", SQLITE_FCNTL_LAST_ERRNO, &cause);
    writer->failure = g_strdup(cause ? g_strerror(cause) : sqlite3_errstr(result));
    disconnect(writer);
    return false;
}

static bool execute(struct writer *writer, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    char *sql = sqlite3_vmprintf(format, args);
    va_end(args);
    int result = sqlite3_exec(writer->database, sql, NULL, NULL, NULL);
    sqlite3_free(sql);
    return check(writer, result);
}

static bool prepare_insert(struct writer *writer, struct inserter *inserter,
                           const struct sql_table *table)
{
    g_autoptr(GString) sql = g_string_new(NULL);

    g_string_printf(sql, "INSERT INTO %s VALUES (?", table->name);
    for (const struct column *column = table->columns; column->name; column++)
        g_string_append(sql, ", ?");
    g_string_append_c(sql, ')');
    *inserter = (struct inserter){0};
    if (!check(writer,
               sqlite3_prepare_v2(writer->database, sql->str, -1, &inserter->statement, NULL)))
        return false;
    for (int i = 1; i <= sqlite3_bind_parameter_count(inserter->statement); i++)
        sqlite3_bind_int(inserter->statement, i, 0);
    return true;
}

/* The lock is never let go: a reader could otherwise hold up commits for as long as it liked. */
static bool connect_to(struct writer *writer, const char *path)
{
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_NOFOLLOW;

    return check(writer, sqlite3_open_v2(path, &writer->database, flags, NULL)) &&
           execute(writer, "PRAGMA busy_timeout = 500; PRAGMA locking_mode = EXCLUSIVE;"
                           "PRAGMA synchronous = OFF; PRAGMA cache_spill = OFF");
}

static bool begin(struct writer *writer)
{
    for (int table = 0; table < TABLE_COUNT; table++)
        if (!prepare_insert(writer, &writer->entries[table], &catalog_tables[table]))
            return false;
    for (size_t table = 0; table < event_table_count(); table++)
        if (!prepare_insert(writer, &writer->events[table], &event_tables[table]))
            return false;
    return execute(writer, "BEGIN EXCLUSIVE");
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

static bool insert(struct writer *writer, struct inserter *inserter, const struct sql_table *table,
                   int64_t key, const void *row)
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
    writer->checksum += row_checksum(inserter->cells, at);
    sqlite3_step(statement);
    return check(writer, sqlite3_reset(statement));
}

static bool insert_new_entries(struct writer *writer)
{
    for (int table = 0; table < TABLE_COUNT; table++) {
        while (writer->saved_entries[table] < catalog_size(writer->catalog, table)) {
            uint32_t id = ++writer->saved_entries[table];
            union catalog_entry entry = catalog_entry_get(writer->catalog, table, id);

            if (!insert(writer, &writer->entries[table], &catalog_tables[table], id, &entry))
                return false;
        }
    }
    return true;
}

static bool save(struct writer *writer)
{
    writer->saved_ns = monotonic_ns();
    if (!writer->database || !insert_new_entries(writer) ||
        !execute(writer,
                 "UPDATE recording SET events = %lld, checksum = %lld, saved_ns = %lld; COMMIT",
                 (long long)writer->event_count, (long long)writer->checksum,
                 (long long)writer->saved_ns))
        return false;
    writer->saved_event_count = writer->event_count;
    return execute(writer, "BEGIN EXCLUSIVE");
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
static bool put_in_place(struct writer *writer)
{
    disconnect(writer);
    remove_journals(writer->path);
    if (rename(writer->draft_path, writer->path) != 0) {
        writer->failure = g_strdup(g_strerror(errno));
        return false;
    }
    g_clear_pointer(&writer->draft_path, g_free);
    return true;
}

static void accept_event(void *self, const struct event *event)
{
    struct writer *writer = self;
    size_t table = event_table_of(event);

    if (!writer->database)
        return;
    writer->has_started |= event->type == EVENT_START;
    insert(writer, &writer->events[table], &event_tables[table], ++writer->event_count, event);
    if (writer->event_count - writer->saved_event_count >= SAVE_EVERY_EVENTS)
        save(writer);
}

static void tick(void *self)
{
    struct writer *writer = self;

    if (!writer->has_started)
        return;
    if (writer->draft_path) {
        if (save(writer) && put_in_place(writer) && connect_to(writer, writer->path))
            begin(writer);
    } else if (monotonic_ns() - writer->saved_ns >= SAVE_EVERY_NS) {
        save(writer);
    }
}

static void writer_free(struct writer *writer)
{
    disconnect(writer);
    if (writer->file >= 0)
        close(writer->file);
    if (writer->file >= 0 && writer->draft_path) {
        unlink(writer->draft_path);
        remove_journals(writer->draft_path);
    }
    g_free(writer->draft_path);
    g_free(writer->path);
    g_free(writer->events);
    g_free(writer->failure);
    g_free(writer);
}

static bool finish(void *self, const struct report *report, GError **error)
{
    struct writer *writer = self;

    if (save(writer) && report && writer->draft_path)
        put_in_place(writer);
    disconnect(writer);
    if (!writer->failure && !writer->draft_path && fsync(writer->file) != 0)
        writer->failure = g_strdup(g_strerror(errno));

    bool is_written = !writer->failure;
    if (!is_written)
        fail(error, "cannot write %s: %s%s", writer->path, writer->failure,
             writer->draft_path ? "" : "; what was recorded until then can be read");
    writer_free(writer);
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

static bool create_draft(struct writer *writer)
{
    struct identity owner = invoker();
    struct stat replaced;

    writer->file = g_mkstemp_full(writer->draft_path, O_RDWR | O_CLOEXEC, 0666);
    if (writer->file < 0) {
        writer->failure = g_strdup(g_strerror(errno));
        return false;
    }
    /* Some file systems know no owners or modes; the recording is as good without. */
    if (stat(writer->path, &replaced) == 0)
        fchmod(writer->file, replaced.st_mode & 0666);
    if (fchown(writer->file, owner.uid, owner.gid) != 0)
        errno = 0;
    return true;
}

bool recording_start(const char *path, const struct catalog *catalog,
                     const struct model_options *options, struct stream *stream, GError **error)
{
    if (is_locked(path))
        return fail(error, "%s is being recorded by another run; choose another name", path);
    g_autofree char *folder = g_path_get_dirname(path);
    struct writer *writer = g_new0(struct writer, 1);

    writer->catalog = catalog;
    writer->path = g_strdup(path);
    writer->draft_path = g_build_filename(folder, ".kprof-bpf-XXXXXX", NULL);
    writer->events = g_new0(struct inserter, event_table_count());
    if (!create_draft(writer) || !connect_to(writer, writer->draft_path) ||
        !check(writer, recording_create_schema(writer->database)) ||
        !execute(writer, "INSERT INTO recording VALUES (%Q, %lld, %lld, 0, 0, 0)", KPROF_VERSION,
                 (long long)options->warmup, (long long)options->iterations) ||
        !begin(writer))
        return finish(writer, NULL, error);
    *stream = (struct stream){.sink = {accept_event, writer}, .tick = tick, .finish = finish};
    return true;
}
