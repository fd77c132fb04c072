#include "store/reader.h"

#include "store/open.h"
#include "store/schema.h"

#include <math.h>
#include <string.h>

/* Far beyond what a run writes, and shallow enough for whatever walks a stack or the call tree. */
#define DEPTH_MAX 4096

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)

struct recording {
    struct recording_facts facts;
    struct database database;
    GArray *ids[TABLE_COUNT]; /* the catalog's id for each of the file's */
    struct recording_row row;
    int64_t events_read;
    uint64_t checksum;
    uint64_t checksum_read;
};

/* The rows of one table, in order of their key. */
struct sql_cursor {
    const struct sql_table *table;
    sqlite3_stmt *statement;
    uint64_t seed;
    int64_t key; /* of the row that it stands on; 0 past the last */
};

static bool fail_sqlite(const struct recording *recording, GError **error)
{
    return fail_damaged(error, recording->facts.path,
                        sqlite3_errmsg(recording->database.connection));
}

static sqlite3_stmt *prepare(const struct recording *recording, const char *sql, GError **error)
{
    sqlite3_stmt *statement = NULL;

    if (sqlite3_prepare_v2(recording->database.connection, sql, -1, &statement, NULL) != SQLITE_OK)
        fail_sqlite(recording, error);
    return statement;
}

static bool advance(const struct recording *recording, struct sql_cursor *cursor, GError **error)
{
    int result = sqlite3_step(cursor->statement);

    cursor->key = result == SQLITE_ROW ? sqlite3_column_int64(cursor->statement, 0) : 0;
    return result == SQLITE_ROW || result == SQLITE_DONE || fail_sqlite(recording, error);
}

static bool cursor_open(const struct recording *recording, struct sql_cursor *cursor,
                        const struct sql_table *table, int64_t first_key, GError **error)
{
    g_autoptr(GString) sql = g_string_new("SELECT rowid");

    *cursor = (struct sql_cursor){.table = table,
                                  .seed = text_cell(table->name, recording->database.version)};
    if (table->since > recording->database.version)
        return true;
    for (const struct sql_column *column = table->columns; column->name; column++)
        if (column->since <= recording->database.version)
            g_string_append_printf(sql, ", %s", column->name);
    g_string_append_printf(sql, " FROM %s WHERE rowid >= ? ORDER BY rowid", table->name);
    cursor->statement = prepare(recording, sql->str, error);
    if (!cursor->statement)
        return false;
    sqlite3_bind_int64(cursor->statement, 1, first_key);
    return advance(recording, cursor, error);
}

/* Stores a number in its field, or returns false if no run could have written it. */
static bool store_number(const struct recording *recording, const struct sql_column *column,
                         int64_t cell, void *field)
{
    const GArray *ids = recording->ids[column->refers_to];

    switch (column->type) {
    case COLUMN_ID:
        if (cell < column->least || cell >= ids->len)
            return false;
        *(uint32_t *)field = g_array_index(ids, uint32_t, cell);
        return true;
    case COLUMN_U32:
        *(uint32_t *)field = (uint32_t)cell;
        return cell >= column->least && cell <= column->most;
    case COLUMN_I32:
        *(int32_t *)field = (int32_t)cell;
        return cell == (int32_t)cell;
    case COLUMN_BOOL:
        *(bool *)field = cell != 0;
        return true;
    default:
        *(int64_t *)field = cell;
        return true;
    }
}

/* Text in `row` is valid until the cursor moves. */
static bool read_row(struct recording *recording, const struct sql_cursor *cursor, void *row,
                     GError **error)
{
    int64_t cells[COLUMNS_MAX];
    int at = 1;

    cells[0] = cursor->key;
    for (const struct sql_column *column = cursor->table->columns; column->name; column++) {
        if (column->since > recording->database.version)
            continue;
        sqlite3_value *value = sqlite3_column_value(cursor->statement, at);
        void *field = (char *)row + column->offset;
        int64_t cell = 0;

        if (column->type == COLUMN_TEXT) {
            *(const char **)field = (const char *)sqlite3_value_text(value);
            cell = text_cell(*(const char **)field, recording->database.version);
        } else if (column->type == COLUMN_REAL) {
            bool is_null = sqlite3_value_type(value) == SQLITE_NULL;

            *(double *)field = is_null ? NAN : sqlite3_value_double(value);
            cell = real_cell(*(double *)field);
        } else if (!store_number(recording, column, cell = sqlite3_value_int64(value), field)) {
            g_autofree char *detail = g_strdup_printf("%s.%s cannot be %" G_GINT64_FORMAT,
                                                      cursor->table->name, column->name, cell);

            return fail_damaged(error, recording->facts.path, detail);
        }
        cells[at++] = cell;
    }
    recording->checksum_read += row_checksum(cells, at, cursor->seed);
    return true;
}

/* Stacks, paths and sources name the entry above them in their first column. */
static bool is_too_deep(const struct sql_cursor *cursor, GArray *depths)
{
    int64_t above = sqlite3_column_int64(cursor->statement, 1);
    uint16_t depth = above ? g_array_index(depths, uint16_t, above - 1) + 1 : 1;

    g_array_append_val(depths, depth);
    return depth > DEPTH_MAX;
}

static bool read_entries(struct recording *recording, struct sql_cursor *cursor,
                         enum catalog_table table, struct catalog *catalog, GError **error)
{
    g_autoptr(GArray) depths = g_array_new(FALSE, FALSE, sizeof(uint16_t));
    GArray *ids = recording->ids[table];

    while (cursor->key) {
        union catalog_entry entry;

        memset(&entry, 0, sizeof(entry));
        if (cursor->key != ids->len)
            return fail_damaged(error, recording->facts.path, "names are missing");
        if (!read_row(recording, cursor, &entry, error))
            return false;
        if ((table == TABLE_STACKS || table == TABLE_PATHS || table == TABLE_SOURCES) &&
            is_too_deep(cursor, depths))
            return fail_damaged(error, recording->facts.path, "a stack is impossibly deep");
        uint32_t id = catalog_entry_add(catalog, table, &entry);
        g_array_append_val(ids, id);
        if (!advance(recording, cursor, error))
            return false;
    }
    return true;
}

static bool read_catalog(struct recording *recording, struct catalog *catalog, GError **error)
{
    for (int table = 0; table < TABLE_COUNT; table++) {
        struct sql_cursor cursor;
        bool is_read = cursor_open(recording, &cursor, &catalog_tables[table], 1, error) &&
                       read_entries(recording, &cursor, table, catalog, error);

        sqlite3_finalize(cursor.statement);
        if (!is_read)
            return false;
    }
    return true;
}

static bool read_facts(struct recording *recording, GError **error)
{
    g_autoptr(sqlite3_stmt) row = prepare(
        recording, "SELECT warmup, iterations, events, checksum, saved_ns FROM recording", error);

    if (!row)
        return false;
    if (sqlite3_step(row) != SQLITE_ROW)
        return fail_damaged(error, recording->facts.path, "the table 'recording' has no row");
    recording->facts.warmup = recording->row.warmup = sqlite3_column_int64(row, 0);
    recording->facts.iterations = recording->row.iterations = sqlite3_column_int64(row, 1);
    recording->row.events = sqlite3_column_int64(row, 2);
    recording->checksum = sqlite3_column_int64(row, 3);
    recording->row.saved_ns = sqlite3_column_int64(row, 4);
    recording->checksum_read = recording_row_checksum(&recording->row, recording->database.version);
    return true;
}

static void note_boundary(struct recording *recording, sqlite3_stmt *row)
{
    GArray *runs = recording->facts.runs;
    struct run *last = runs->len ? &g_array_index(runs, struct run, runs->len - 1) : NULL;
    int64_t seq = sqlite3_column_int64(row, 0);
    int type = sqlite3_column_int(row, 1);
    uint64_t time_ns = sqlite3_column_int64(row, 2);

    if (type == EVENT_START) {
        struct run run = {
            .recording = recording,
            .first_seq = last ? seq : 1,
            .last_seq = recording->row.events,
            .wall_clock_ns = sqlite3_column_int64(row, 3),
            .start_ns = time_ns,
            .skipped_ns = sqlite3_column_int64(row, 4),
            .knows_skipped = sqlite3_column_type(row, 4) != SQLITE_NULL,
            .part = sqlite3_column_int64(row, 5),
            .stop_ns = MAX(time_ns, (uint64_t)recording->row.saved_ns),
            .is_cut_off = true,
            .resets = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
            .intervals = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
        };

        if (last)
            last->last_seq = seq - 1;
        g_array_append_val(runs, run);
    } else if (last && type == EVENT_STOP) {
        last->stop_ns = MAX(time_ns, last->start_ns);
        last->is_cut_off = false;
    } else if (last && type == EVENT_RESET) {
        g_array_append_val(last->resets, time_ns);
    } else if (last && type == EVENT_INTERVAL) {
        g_array_append_val(last->intervals, time_ns);
        /* The sums of the interval that begins here may never have been written. */
        last->stop_ns = last->is_cut_off ? MAX(time_ns, last->start_ns) : last->stop_ns;
    }
}

static bool find_runs(struct recording *recording, GError **error)
{
    int version = recording->database.version;
    g_autofree char *intervals = g_strdup_printf(
        "UNION ALL SELECT rowid, %d, time_ns, 0, 0, 0 FROM interval_events", EVENT_INTERVAL);
    g_autofree char *sql = g_strdup_printf(
        "SELECT rowid, %d, time_ns, wall_clock_ns, %s, %s FROM start_events WHERE rowid > 0 "
        "UNION ALL SELECT rowid, type, time_ns, 0, 0, 0 FROM note_events %s ORDER BY 1",
        EVENT_START, version >= 3 ? "skipped_ns" : "NULL", version >= 6 ? "part" : "0",
        version >= 6 ? intervals : "");
    g_autoptr(sqlite3_stmt) row = prepare(recording, sql, error);
    int result;

    if (!row)
        return false;
    /* Pages that point to one another would give the same rows without end. */
    for (int64_t seq = 0; (result = sqlite3_step(row)) == SQLITE_ROW;) {
        if (sqlite3_column_int64(row, 0) <= seq)
            return fail_damaged(error, recording->facts.path, "events are out of order");
        seq = sqlite3_column_int64(row, 0);
        /* It would move a run's end, and the checksum would never see it. */
        if (seq > recording->row.events)
            return fail_damaged(error, recording->facts.path, "an event lies past the last");
        note_boundary(recording, row);
    }
    if (result != SQLITE_DONE)
        return fail_sqlite(recording, error);
    if (!recording->facts.runs->len || recording->row.events < recording->facts.runs->len)
        return fail_damaged(error, recording->facts.path, "it has no start");
    return true;
}

void run_clear(void *run)
{
    g_array_unref(((struct run *)run)->intervals);
    g_array_unref(((struct run *)run)->resets);
}

struct recording *recording_open(const char *path, struct catalog *catalog, GError **error)
{
    g_autoptr(Recording) recording = g_new0(struct recording, 1);
    g_autoptr(Place) place = place_to_read(path, error);

    recording->facts.path = g_strdup(path);
    recording->facts.runs = g_array_new(FALSE, FALSE, sizeof(struct run));
    g_array_set_clear_func(recording->facts.runs, run_clear);
    for (int table = 0; table < TABLE_COUNT; table++)
        recording->ids[table] = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(uint32_t)), 1);
    if (!database_open(&recording->database, place, error) || !read_facts(recording, error) ||
        !find_runs(recording, error) || !read_catalog(recording, catalog, error))
        return NULL;
    return g_steal_pointer(&recording);
}

void recording_free(struct recording *recording)
{
    if (!recording)
        return;
    database_close(&recording->database);
    for (int table = 0; table < TABLE_COUNT; table++)
        g_array_unref(recording->ids[table]);
    g_array_unref(recording->facts.runs);
    g_free((char *)recording->facts.path);
    g_free(recording);
}

const struct recording_facts *recording_facts(const struct recording *recording)
{
    return &recording->facts;
}

uint64_t recording_part_number(const struct place *place)
{
    struct recording recording = {.facts.path = place->path};
    sqlite3_stmt *row = database_open(&recording.database, place, NULL)
                            ? prepare(&recording, "SELECT part FROM start_events", NULL)
                            : NULL;
    uint64_t number = row && sqlite3_step(row) == SQLITE_ROW ? sqlite3_column_int64(row, 0) : 0;

    sqlite3_finalize(row);
    database_close(&recording.database);
    return number;
}

static struct sql_cursor *cursor_at(struct sql_cursor *cursors, int64_t seq)
{
    for (size_t table = 0; table < event_table_count(); table++)
        if (cursors[table].key == seq)
            return &cursors[table];
    return NULL;
}

static bool read_events(const struct run *run, struct sql_cursor *cursors, struct sink sink,
                        GError **error)
{
    struct recording *recording = run->recording;
    struct sql_cursor *cursor = NULL;

    g_assert(run->first_seq > 0);
    for (int64_t seq = run->first_seq; seq <= run->last_seq; seq++) {
        if (!cursor || cursor->key != seq)
            cursor = cursor_at(cursors, seq);
        if (!cursor)
            return fail_damaged(error, recording->facts.path, "events are missing");
        struct event event = {.type = cursor->table->type};

        if (!read_row(recording, cursor, &event, error))
            return false;
        if (!event_is_complete(&event) || (event.type != cursor->table->type &&
                                           &event_tables[event_table_of(&event)] != cursor->table))
            return fail_damaged(error, recording->facts.path, "an event is incomplete");
        if (event.type == EVENT_PERIOD && !period_is_possible(&event))
            return fail_damaged(error, recording->facts.path, "a thread's times do not add up");
        if (event.type == EVENT_SUMS && !sums_are_possible(&event.sums))
            return fail_damaged(error, recording->facts.path, "a histogram does not add up");
        sink_send(&sink, &event);
        recording->events_read++;
        if (!advance(recording, cursor, error))
            return false;
    }
    if (recording->events_read >= recording->row.events &&
        recording->checksum_read != recording->checksum)
        return fail_damaged(error, recording->facts.path, "its checksum is wrong");
    return true;
}

bool run_read(const struct run *run, struct sink sink, GError **error)
{
    g_autofree struct sql_cursor *cursors = g_new0(struct sql_cursor, event_table_count());
    bool is_read = true;

    for (size_t table = 0; is_read && table < event_table_count(); table++)
        is_read = cursor_open(run->recording, &cursors[table], &event_tables[table], run->first_seq,
                              error);
    is_read = is_read && read_events(run, cursors, sink, error);
    for (size_t table = 0; table < event_table_count(); table++)
        sqlite3_finalize(cursors[table].statement);
    return is_read;
}
