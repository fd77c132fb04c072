/* Operations that lacked their probes for some of the run, and the figures that rest on them. */
#pragma once

#include "model/report.h"

/* Enters it in the report as partial. `covered_ns` is the most that its figures can cover. */
void partial_add(struct report *report, const struct operation *operation, uint64_t covered_ns);
/* The same for memory, which counts only if it is partial. */
void partial_cover_memory(const struct report *report, struct memory_use *use, uint64_t covered_ns);
/* After the last partial_add, and once the tree is there: marks the rows, callers and caches. */
void partial_report(struct report *report);

/* Of all the operation's rows together. */
struct partiality partiality_of(const struct report *report, const struct operation *operation);

/* Such as "partial: covers at most 3.1% of the run"; NULL for NAN. */
char *partial_words(double covered_share);

#define SELF_HOLDS_PARTIAL "self time includes callees that lost their probes"
#define HEAP_HOLDS_PARTIAL "includes callees that lost their probes"

/* What a figure is made from. */
enum row_group {
    ROWS_ALL,
    ROWS_COMMANDS,
    ROWS_TRANSFERS,
    ROWS_MARKERS,
};

/* Such as "partial: 2 rows cover at most 3.1% of the run"; NULL if the group is whole. */
char *partial_group_words(const struct report *report, enum row_group group);
