/*
 * The time covered by intervals that may overlap and come out of order. Only the latest few
 * thousand are kept apart; one that is older than those counts in full. All zeros is empty.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

struct coverage {
    GArray *spans; /* disjoint, in order */
    uint64_t covered_ns;
};

void coverage_add(struct coverage *coverage, uint64_t start_ns, uint64_t end_ns);
void coverage_clear(struct coverage *coverage);
