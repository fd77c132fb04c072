/* The columns that columns.def declares. Every table of every output is made from them. */
#pragma once

#include "model/report.h"

/* Each is named after the struct that one of its lines, an item, is made from. */
enum table {
    TABLE_row,
    TABLE_stats,
    TABLE_memory_use,
    TABLE_bandwidth,
    TABLE_device_use,
    TABLE_cache,
    TABLE_operation,
    TABLE_tree_node,
    TABLE_hot_function,
    TABLE_single_call,
    TABLE_time_split,
    TABLE_thread_use,
    TABLE_wait,
    TABLE_sampled_stack,
    TABLE_idle_cause,
    TABLE_origin_use,
};

enum column_unit {
    UNIT_TEXT,
    UNIT_FLAG,
    UNIT_ID, /* a number that is no amount */
    UNIT_COUNT,
    UNIT_TIME, /* nanoseconds */
    UNIT_BYTES,
    UNIT_NUMBER,
    UNIT_SHARE, /* 0 to 1 */
    UNIT_GROUP, /* heads the columns that follow; as a flag, whether they were measured */
};

struct column_value {
    enum {
        NOT_MEASURED,
        IS_TEXT,
        IS_FLAG,
        IS_WHOLE,
        IS_REAL
    } type;
    const char *text;
    uint64_t whole; /* also a flag */
    double number;  /* a whole or real value, and NAN for the other types */
};

struct column {
    enum table table;
    const char *table_name; /* these two as columns.def spells them */
    const char *unit_name;
    const char *group; /* the JSON object that it stands in, or "" */
    const char *name;  /* in JSON */
    const char *key;   /* group and name together: its name in CSV and in the code of the views */
    const char *title;
    const char *brief; /* the title on a terminal; NULL for the same */
    enum column_unit unit;
    const char *meaning;
    const char *caveat; /* may be NULL */
    struct column_value (*get)(const struct report *report, const void *item);
    enum {
        EVERYWHERE,
        IN_CSV,
        IN_VIEWS /* text, top and the page */
    } only;
    unsigned splits;  /* if set, JSON has it only under --by one of these */
    bool is_optional; /* JSON leaves it out where it would be null */
};

/* Ends with one whose key is NULL. */
extern const struct column columns[];

/* An unknown key is a fault of the caller, and ends the program. */
const struct column *column_find(enum table table, const char *key);
/* `report` may be NULL for statistics and for rows. */
struct column_value column_get(enum table table, const char *key, const struct report *report,
                               const void *item);

/* What qualifies the row's figures, such as "2 failed, 3 unfinished"; NULL if nothing does. */
char *row_caveats(const struct row *row);
