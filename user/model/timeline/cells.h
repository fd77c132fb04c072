/* Sums by track, kind, name and interval. The intervals double to keep their number down. */
#pragma once

#include "model/table.h"
#include "model/timeline/slice.h"

#define RECENT_CELLS 64U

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
    struct cell *recent[RECENT_CELLS]; /* a loop comes back to a few */
    unsigned shift;                    /* an interval is 1 << shift ns long */
    uint64_t until_ns;
};

struct cells cells_new(guint most);
void cells_clear(struct cells *cells);

/* Makes the intervals longer than that. */
void cells_widen(struct cells *cells, uint64_t interval_ns);

/* Whose sums they are. */
struct cell_owner {
    uint16_t track;
    uint16_t kind;
    uint32_t name;
};

/* The slice's own time is spread evenly over its duration, and the count lies at its start. */
void cells_add(struct cells *cells, struct cell_owner owner, const struct slice *slice,
               uint64_t count);
