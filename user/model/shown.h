/* Puts the stacks that people see in the place of a report's exact ones. */
#pragma once

#include "model/report.h"

/* For its stacks and its single calls. What then looks alike is added up. */
void report_show_stacks(struct report *report);

/* Afterwards: for each of its exact stacks, the index of the shown one. Free with g_free. */
uint32_t *report_shown_indexes(const struct report *report);
