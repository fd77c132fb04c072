/* Sums by track, kind, name and interval. The intervals double to keep their number down. */
#pragma once

#include "model/table.h"
#include "model/timeline/slice.h"

enum cell_part {
    CELL_TRACK,
    CELL_KIND,
    CELL_NAME, /* 0 if there was no room for it, even with few intervals */
    CELL_INTERVAL,
};

struct cell {
    struct key key; /* by enum cell_part */
    uint64_t ns;
    uint64_t count;
};

struct cells {
    struct keyed_table table;
    unsigned shift; /* an interval is 1 << shift ns long */
    uint64_t until_ns;
};

struct cells cells_new(guint most);
void cells_clear(struct cells *cells);

/* The cell's time is spread evenly over the duration, and its count lies at the start. */
void cells_add(struct cells *cells, struct cell *cell, uint64_t start_ns, uint64_t duration_ns);
