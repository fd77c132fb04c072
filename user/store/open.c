#include "store/open.h"

#include "store/schema.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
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

static bool read_header(const char *path, struct header *header, off_t *size, GError **error)
{
    struct stat status;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    if (file < 0)
        return fail(error, "cannot read %s: %s", path, g_strerror(errno));
    bool is_regular = fstat(file, &status) == 0 && S_ISREG(status.st_mode);
    ssize_t length = is_regular ? read(file, header, sizeof(*header)) : 0;
    int cause = errno;

    close(file);
    if (!is_regular)
        return fail(error, "%s is not a regular file, and a recording must be one", path);
    if (length < 0)
        return fail(error, "cannot read %s: %s", path, g_strerror(cause));
    if (length == 0)
        return fail(error, "%s is empty, and so not a kprof-bpf recording", path);
    bool is_sqlite = memcmp(header, SQLITE_MAGIC, MIN(sizeof(SQLITE_MAGIC), (size_t)length)) == 0;
    if (is_sqlite && length < (ssize_t)sizeof(*header))
        return fail_cut(error, path);
    if (!is_sqlite || GUINT32_FROM_BE(header->application_id) != RECORDING_APPLICATION_ID)
        return fail(error, "%s is not a kprof-bpf recording; make one with -o FILE.kprof", path);
    *size = status.st_size;
    return true;
}

static bool is_cut(const struct header *header, off_t size)
{
    uint64_t page_size = GUINT16_FROM_BE(header->page_size);

    return (uint64_t)size < (page_size == 1 ? 65536 : page_size) * GUINT32_FROM_BE(header->pages);
}

/* Nothing that the file defines may run: no view, trigger or function of its choosing. */
static int connect_to(const char *path, bool ignore_journal, sqlite3 **database)
{
    g_autofree char *escaped = g_uri_escape_string(path, NULL, FALSE);
    g_autofree char *uri =
        g_strconcat("file:", escaped, ignore_journal ? "?immutable=1" : "", NULL);
    /* Writing undoes the commit that a killed run was in; SQLite falls back to reading. */
    int result = sqlite3_open_v2(
        uri, database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, NULL);

    if (result != SQLITE_OK)
        return result;
    sqlite3_db_config(*database, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    sqlite3_db_config(*database, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(*database, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    sqlite3_db_config(*database, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_limit(*database, SQLITE_LIMIT_LENGTH, ROW_BYTES_MAX);
    return sqlite3_exec(*database,
                        "PRAGMA query_only = ON; PRAGMA cell_size_check = ON;"
                        "PRAGMA cache_size = 64; BEGIN; SELECT count(*) FROM sqlite_schema",
                        NULL, NULL, NULL);
}

static bool has_journal(const char *path)
{
    g_autofree char *journal = g_strconcat(path, "-journal", NULL);

    return g_file_test(journal, G_FILE_TEST_EXISTS);
}

sqlite3 *recording_open_database(const char *path, int *version, GError **error)
{
    struct header header = {0};
    sqlite3 *database = NULL;
    off_t size = 0;

    if (!read_header(path, &header, &size, error))
        return NULL;
    uint32_t found = GUINT32_FROM_BE(header.user_version);
    if (found > RECORDING_VERSION) {
        fail(error,
             "%s is a version %u recording, and this kprof-bpf reads up to version %d; "
             "use a newer kprof-bpf",
             path, found, RECORDING_VERSION);
        return NULL;
    }
    if (found == 0) {
        fail_damaged(error, path, "it has no version");
        return NULL;
    }
    if (is_cut(&header, size) && !has_journal(path)) {
        fail_cut(error, path);
        return NULL;
    }

    int result = connect_to(path, false, &database);
    /* Without leave to write, take the file as it is: its checksum tells if that was wrong. */
    if (result != SQLITE_OK && result != SQLITE_BUSY && has_journal(path)) {
        sqlite3_close(database);
        result = connect_to(path, true, &database);
    }
    *version = (int)found;
    if (result == SQLITE_OK)
        return database;
    if (result == SQLITE_BUSY)
        fail(error, "%s is still being recorded; stop that run first", path);
    else if (result == SQLITE_CANTOPEN)
        fail(error, "cannot read %s: %s", path, g_strerror(sqlite3_system_errno(database)));
    else
        fail_damaged(error, path, sqlite3_errmsg(database));
    sqlite3_close(database);
    return NULL;
}
