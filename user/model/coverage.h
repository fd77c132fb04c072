/*
 * The time covered by intervals that may overlap and come out of order. Only the latest few
 * thousand are kept apart; one that is older than those counts in full. All zeros is empty.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

#define COVERAGE_SPANS_MAX 4096U

struct coverage {
    GArray *spans; /* disjoint, in order */
    uint64_t covered_ns;
    uint64_t forgotten_until_ns;
    uint64_t doubtful_ns; /* the most of covered_ns that can have been counted twice */
};

void coverage_add(struct coverage *coverage, uint64_t start_ns, uint64_t end_ns);
/* How much of that stretch is covered. What is no longer kept apart counts as covered. */
uint64_t coverage_within(const struct coverage *coverage, uint64_t start_ns, uint64_t end_ns);
struct coverage coverage_copy(const struct coverage *coverage);
void coverage_clear(struct coverage *coverage);
