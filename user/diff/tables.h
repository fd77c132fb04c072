/* A comparison in words, which the text and the page both show. Texts last as long as `page`. */
#pragma once

#include "diff/comparison.h"
#include "output/text/page.h"

struct diff_cell {
    const char *text; /* NULL or "" if there is nothing to say */
    double number;    /* to sort by; NAN for words */
};

struct diff_line {
    struct diff_cell cells[GRID_COLUMNS];
    enum verdict verdict;
    const char *reason; /* the change that makes it slower or faster; or NULL */
    const char *note;   /* or NULL */
};

struct diff_table {
    const char *headings[GRID_COLUMNS]; /* the first is its title */
    GArray *lines;                      /* struct diff_line */
};

/* Of struct diff_table. With `left_out`, they lack most rows that hardly changed, which it counts.
 */
GArray *diff_tables(struct page *page, const struct comparison *comparison, unsigned *left_out);

/* Its files, their length and their date. */
const char *diff_side_line(struct page *page, const struct comparison *comparison, int side);
/* What the marks before a change mean. */
const char *diff_legend(struct page *page, const struct comparison *comparison);
