/*
 * The recording format as data: which field of which struct is which SQL column. The writer and
 * the reader both follow these tables, and docs/recordings.md describes them.
 *
 * Every release opens every older recording. To store more, raise RECORDING_VERSION and add a
 * column or a table with that number as its `since`; older files then read as zero there. A
 * new value of a stored enum needs only the new number, which tells older releases to refuse.
 */
#pragma once

#include "event/event.h"

#include <stddef.h>

#define RECORDING_APPLICATION_ID 0x4b505246 /* "KPRF" */
#define RECORDING_VERSION 6
#define WHOLE_CHECKSUM_SINCE 4 /* before it, the checksum covers only the numbers in rows */
#define COLUMNS_MAX 32

enum column_type {
    COLUMN_U32,
    COLUMN_I32,
    COLUMN_64, /* signed or not: the same bits */
    COLUMN_BOOL,
    COLUMN_REAL,
    COLUMN_TEXT,
    COLUMN_ID,
};

struct sql_column {
    const char *name;
    size_t offset;
    enum column_type type;
    enum catalog_table refers_to; /* for COLUMN_ID */
    uint32_t least;               /* an id may be 0 unless this is 1 */
    uint32_t most;                /* for COLUMN_U32 */
    int since;
};

struct sql_table {
    const char *name;
    const struct sql_column *columns; /* after the key; the last has no name */
    int since;
    enum event_type type; /* of its events, unless a column holds that */
    size_t part_size;     /* of their member of struct event, which a test holds the columns to */
};

/* What the offsets of a catalog table's columns point into. */
union catalog_entry {
    const char *label;
    struct operation operation;
    struct process process;
    struct binary binary;
    struct frame frame;
    struct source source;
    struct stack stack;
    struct path path;
    struct queue queue;
};

/* Keyed by `id`. A table refers only to itself and to those before it. */
extern const struct sql_table catalog_tables[TABLE_COUNT];

/* Keyed by `seq`, which counts events from 1 across all of them. The last has no name. */
extern const struct sql_table event_tables[];

/* The SQL that makes the tables and views of a recording in an empty database. */
char *recording_schema_sql(void);

/* The index in event_tables. */
size_t event_table_of(const struct event *event);
size_t event_table_count(void);

/* Whether the event has every id that its type cannot do without. */
bool event_is_complete(const struct event *event);

/* Whether a period's parts lie within their wholes, and it ends at a time that there is. */
bool period_is_possible(const struct event *event);

/* Whether their histogram can be read, and has as many durations as they have. */
bool sums_are_possible(const struct sums_event *sums);

uint32_t catalog_entry_add(struct catalog *catalog, enum catalog_table table,
                           const union catalog_entry *entry);

/* The one row of the table "recording", without the tool's version and the checksum. */
struct recording_row {
    int64_t warmup;
    int64_t iterations;
    int64_t events;
    int64_t saved_ns;
};

/* A file's checksum is the sum of these. A row's cells are its key and then its columns. */
uint64_t recording_row_checksum(const struct recording_row *row, int version);
/* `seed` is the text_cell of its table's name, so that it cannot pass for a row of another. */
uint64_t row_checksum(const int64_t *cells, size_t count, uint64_t seed);
int64_t text_cell(const char *text, int version);
int64_t real_cell(double value);
