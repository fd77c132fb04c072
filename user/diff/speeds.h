/*
 * A virtual machine that shares its cores runs at a few distinct speeds, and changes between them
 * within a run. Whole runs then differ by more than most regressions, but parts that met the same
 * speed do not. So these compare runs part by part.
 */
#pragma once

#include "diff/series.h"

/* One figure, in each part of one run. */
struct course {
    double parts[SERIES_PARTS];
};

/* Each argument is an array of struct course, the runs of one side. */

/* Whether the sides are within that factor where their runs are most alike, over all parts. */
bool speeds_meet(const GArray *low, const GArray *high, double factor);

/*
 * The factor by which `high` is slower at the same speed of the machine. NAN unless in most parts
 * even the two runs that are most alike differ by `least`, and each side has met one speed twice.
 */
double speeds_shift(const GArray *low, const GArray *high, double least);
