/* Named sums. A list is a GArray of struct counter in order of name, or NULL while empty. */
#pragma once

#include "model/report.h"

/* Past 64 names in one list, further ones add up under "[other]". */
void counters_add(GArray **list, const char *name, int64_t amount);
/* Never NULL. */
GArray *counters_copy(GArray *list);
void counters_free(GArray *list);
