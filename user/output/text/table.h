/* A text table whose figures are declared columns. */
#pragma once

#include "model/partial.h"
#include "output/columns.h"
#include "output/text/page.h"

struct text_table {
    struct page *page;
    const struct report *report;
    const struct column *columns[GRID_COLUMNS]; /* by cell; NULL for one that the caller fills */
    GArray *grid;
    guint most;  /* lines beyond it are only counted */
    guint lines; /* with those */
    struct grid_line unshown;
};

/* `layout` is "KEY,KEY=HEADING,=HEADING": columns, with their own titles or with others. */
struct text_table text_table_new(struct page *page, const struct report *report, const char *title,
                                 enum table of, const char *layout);
/* The caller may change the line until it adds the next. */
struct grid_line *text_table_add(struct text_table *table, const char *name, const void *item);
/* Adds a warning below that line, unless `note` is NULL. */
void text_table_warn(struct text_table *table, const char *note);
/* The same, for figures that are partial unless the share is NAN. */
void text_table_cover(struct text_table *table, double covered_share);
/* That column's cell in the line that was added last. */
const char **text_table_cell(struct text_table *table, const char *key);
/* Frees it. Prints nothing, and returns false, if it has no lines. */
bool text_table_print(struct text_table *table);

/* Gives "" for what was not measured. */
const char *as_value(struct page *page, enum column_unit unit, struct column_value value);

/* The name, and in brackets the caveat, if there is one. */
const char *as_qualified(struct page *page, const char *name, const char *caveat);

/* The name, and the thread if --by split that off. */
const char *as_in_thread(struct page *page, const char *name, const char *thread, uint32_t tid);

/* "inner < outer < …": `usual` frames, or all with --detailed. NULL if there are none. */
const char *as_stack(struct page *page, const struct report *report, uint32_t stack,
                     uint32_t parent, guint usual);

/* Says so if any of the rows that a table rests on is partial. */
void print_partial(struct page *page, const struct report *report, enum row_group group);

/* How many of `lines` are shown: `usual` at most, or all with --detailed. */
guint lines_shown(const struct report *report, guint lines, guint usual);
void print_lines_left_out(struct page *page, guint lines, guint shown);
