/*
 * Tells a change from noise, in plain numbers. A test on single calls would call any drift
 * significant, given enough calls. So the evidence is whole runs, or else long parts of one run.
 */
#pragma once

#include <stdbool.h>

/* A figure that doubles or halves is never put down to noise. */
#define LARGE_FACTOR 2.0

/* One figure, as each run or part of a side has it. */
struct values {
    double *of;
    unsigned count;
};

/* NAN if either is, or if `old` is 0 and `new` is not. */
double percent_change(double old, double new);
bool is_large_change(double old, double new);

/* These are NAN if there are too few values. The spread is the range, in percent of the median. */
double values_median(struct values values);
double values_least(struct values values);
double values_spread_percent(struct values values);

/*
 * Whether `high` lies above `low` by more than the runs of each side differ among themselves. It
 * takes three runs in all.
 */
bool runs_differ(struct values low, struct values high);
/* The same without each side's most disturbed run, which is its highest or else its lowest. */
bool undisturbed_runs_differ(struct values low, struct values high, bool is_disturbed_upwards);

/* How many of `high` are at least `factor` times the one in the same place of `low`. */
unsigned pairs_above(struct values low, struct values high, double factor);
/* Whether each of `high` is at least `factor` times each of `low`, and above it. */
bool all_above(struct values low, struct values high, double factor);

/*
 * The most that the standard error of the gap between two sampled times can be, each taken from
 * some runs. The rate can change in a run, so `period_ns` is the longest that any sample stands
 * for.
 */
double sampling_error_ns(const double ns[2], const unsigned runs[2], double period_ns);
