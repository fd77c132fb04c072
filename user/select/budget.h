/* Estimates what the probes cost the targets, and picks the hooks to drop when that is too much. */
#pragma once

#include "select/planner.h"

struct budget_options {
    double share;           /* of the targets' time; 0 turns the budget off */
    bool covers_everything; /* not only the matches of a wildcard */
};

struct budget;

struct budget *budget_new(const struct budget_options *options, const struct planner *planner,
                          const struct tracer_tables *tables);
void budget_free(struct budget *budget);

/*
 * Returns the probe time since the last call, in which the targets had `elapsed_ns`, and appends
 * the hooks to drop (uint32_t) to `victims`, hottest first.
 */
uint64_t budget_review(struct budget *budget, uint64_t elapsed_ns, GArray *victims);
