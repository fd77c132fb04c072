#include "store/open.h"

#include "store/schema.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define SQLITE_MAGIC "SQLite format 3"
#define ROW_BYTES_MAX (16 << 20)

/* The start of every SQLite file; numbers are big-endian. */
struct header {
    char magic[16];
    uint16_t page_size; /* 1 means 65536 */
    uint8_t unused_1[10];
    uint32_t pages;
    uint8_t unused_2[28];
    uint32_t user_version;
    uint32_t unused_3;
    uint32_t application_id;
};

bool fail_damaged(GError **error, const char *path, const char *detail)
{
    return fail(error, "%s is damaged (%s); copy or record it again", path, detail);
}

static bool fail_cut(GError **error, const char *path)
{
    return fail(error, "%s is cut short; copy the whole recording again", path);
}

static bool read_header(int fd, const char *path, struct header *header, GError **error)
{
    ssize_t length = pread(fd, header, sizeof(*header), 0);

    if (length < 0)
        return fail(error, "cannot read %s: %s", path, g_strerror(errno));
    if (length == 0)
        return fail(error, "%s is empty, and so not a kprof-bpf recording", path);
    bool is_sqlite = memcmp(header, SQLITE_MAGIC, MIN(sizeof(SQLITE_MAGIC), (size_t)length)) == 0;
    if (is_sqlite && length < (ssize_t)sizeof(*header))
        return fail_cut(error, path);
    if (!is_sqlite || GUINT32_FROM_BE(header->application_id) != RECORDING_APPLICATION_ID)
        return fail(error, "%s is not a kprof-bpf recording; make one with -o FILE.kprof", path);
    return true;
}

static bool is_cut(const struct header *header, off_t size)
{
    uint64_t page_size = GUINT16_FROM_BE(header->page_size);

    return (uint64_t)size < (page_size == 1 ? 65536 : page_size) * GUINT32_FROM_BE(header->pages);
}

static bool check_header(struct database *database, const struct place *place, GError **error)
{
    struct header header = {0};
    int fd = database->fds[PART_DATABASE];

    if (!read_header(fd, place->path, &header, error))
        return false;
    uint32_t version = GUINT32_FROM_BE(header.user_version);
    if (version > RECORDING_VERSION)
        return fail(error,
                    "%s is a version %u recording, and this kprof-bpf reads up to version %d; "
                    "use a newer kprof-bpf",
                    place->path, version, RECORDING_VERSION);
    if (version == 0)
        return fail_damaged(error, place->path, "it has no version");
    database->version = (int)version;
    return !is_cut(&header, lseek(fd, 0, SEEK_END)) || database->fds[PART_JOURNAL] >= 0 ||
           fail_cut(error, place->path);
}

/* A row of PRAGMA table_xinfo. A formula or a default could make a gigabyte of each few bytes. */
static int refuse_unless_stored(G_GNUC_UNUSED void *unused, G_GNUC_UNUSED int count, char **cells,
                                G_GNUC_UNUSED char **names)
{
    enum {
        NAME = 1,
        DEFAULT = 4,
        HIDDEN = 6
    };

    return g_ascii_strcasecmp(cells[NAME], "rowid") == 0 || cells[DEFAULT] ||
           strcmp(cells[HIDDEN], "0") != 0;
}

static int check_columns(sqlite3 *connection)
{
    g_autoptr(GString) sql = g_string_new("PRAGMA table_xinfo(recording);");

    for (int table = 0; table < TABLE_COUNT; table++)
        g_string_append_printf(sql, "PRAGMA table_xinfo(%s);", catalog_tables[table].name);
    for (const struct sql_table *table = event_tables; table->name; table++)
        g_string_append_printf(sql, "PRAGMA table_xinfo(%s);", table->name);
    return sqlite3_exec(connection, sql->str, refuse_unless_stored, NULL, NULL);
}

/* Nothing that the file defines may run: no view, trigger, module or function of its choosing. */
static int connect_restricted(struct database *database)
{
    database->vfs = vfs_new(database->fds, false);
    int result = vfs_connect(database->vfs, &database->connection);
    sqlite3 *connection = database->connection;

    if (result != SQLITE_OK)
        return result;
    sqlite3_db_config(connection, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    sqlite3_db_config(connection, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(connection, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    sqlite3_db_config(connection, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_db_config(connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sqlite3_drop_modules(connection, NULL);
    sqlite3_limit(connection, SQLITE_LIMIT_LENGTH, ROW_BYTES_MAX);
    result = sqlite3_exec(connection,
                          "PRAGMA query_only = ON; PRAGMA cell_size_check = ON;"
                          "PRAGMA cache_size = 64; BEGIN; SELECT count(*) FROM sqlite_schema",
                          NULL, NULL, NULL);
    return result ?: check_columns(connection);
}

bool database_open(struct database *database, const struct place *place, GError **error)
{
    *database = (struct database){.fds = {place ? place_read(place, error) : -1, -1, -1}};
    if (!place || database->fds[PART_DATABASE] < 0)
        return false;
    const char *path = place->path;

    if (!vfs_lock(database->fds[PART_DATABASE], F_RDLCK))
        return fail(error,
                    "%s is still being recorded; stop that run first, or read the finished parts "
                    "of one with --rotate",
                    path);
    for (enum vfs_part part = PART_JOURNAL; part < PART_COUNT; part++)
        database->fds[part] = place_read_beside(place, vfs_endings[part]);
    if (!check_header(database, place, error))
        return false;

    int result = connect_restricted(database);
    if (result == SQLITE_OK)
        return true;
    if (vfs_failure(database->vfs))
        return fail(error, "cannot read %s: %s", path, g_strerror(vfs_failure(database->vfs)));
    return fail_damaged(error, path,
                        result == SQLITE_ABORT ? "a column is computed, not stored"
                                               : sqlite3_errmsg(database->connection));
}

void database_close(struct database *database)
{
    sqlite3_close(database->connection);
    vfs_free(database->vfs);
    for (enum vfs_part part = PART_DATABASE; part < PART_COUNT; part++)
        if (database->fds[part] >= 0)
            close(database->fds[part]);
}
