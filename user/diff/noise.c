#include "diff/noise.h"

#include <glib.h>
#include <math.h>
#include <stdlib.h>

#define RUNS_TO_SPARE_ONE 3

double percent_change(double old, double new)
{
    if (old == new)
        return 0;
    return old > 0 ? (new / old - 1) * 100 : NAN;
}

bool is_large_change(double old, double new)
{
    return old != new && (new >= old *LARGE_FACTOR || old >= new *LARGE_FACTOR);
}

static int ascending(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

static double *sorted_copy(struct values values)
{
    double *sorted = g_memdup2(values.of, values.count * sizeof(double));

    qsort(sorted, values.count, sizeof(double), ascending);
    return sorted;
}

double values_median(struct values values)
{
    if (!values.count)
        return NAN;
    g_autofree double *sorted = sorted_copy(values);

    return (sorted[(values.count - 1) / 2] + sorted[values.count / 2]) / 2;
}

double values_least(struct values values)
{
    double least = NAN;

    for (unsigned i = 0; i < values.count; i++)
        least = fmin(least, values.of[i]);
    return least;
}

double values_spread_percent(struct values values)
{
    if (values.count < 2)
        return NAN;
    g_autofree double *sorted = sorted_copy(values);
    double range = sorted[values.count - 1] - sorted[0];
    double median = values_median(values);

    if (range == 0)
        return 0;
    return median > 0 ? range / median * 100 : NAN;
}

/* What Student's t exceeds one time in a hundred. */
static double critical_t(unsigned freedom)
{
    static const double table[] = {INFINITY, 31.82, 6.965, 4.541, 3.747, 3.365,
                                   3.143,    2.998, 2.896, 2.821, 2.764};

    return freedom < G_N_ELEMENTS(table) ? table[freedom] : 2.326 + 4.4 / freedom;
}

/* Returns the mean, and adds the squared distances from it. */
static double add_squares(struct values values, double *squares)
{
    double mean = 0;

    for (unsigned i = 0; i < values.count; i++)
        mean += values.of[i] / values.count;
    for (unsigned i = 0; i < values.count; i++)
        *squares += (values.of[i] - mean) * (values.of[i] - mean);
    return mean;
}

bool runs_differ(struct values low, struct values high)
{
    unsigned freedom = low.count + high.count - 2;
    double squares = 0;
    double gap = add_squares(high, &squares);

    gap -= add_squares(low, &squares);
    return gap >
           critical_t(freedom) * sqrt(squares / freedom * (1.0 / low.count + 1.0 / high.count));
}

/*
 * Other work on a machine only ever slows a run, and one such run in six would hide most changes
 * from a t-test.
 */
bool undisturbed_runs_differ(struct values low, struct values high, bool is_disturbed_upwards)
{
    if (MIN(low.count, high.count) < RUNS_TO_SPARE_ONE)
        return false;
    g_autofree double *lows = sorted_copy(low);
    g_autofree double *highs = sorted_copy(high);
    unsigned first = is_disturbed_upwards ? 0 : 1;

    return runs_differ((struct values){lows + first, low.count - 1},
                       (struct values){highs + first, high.count - 1});
}

static bool is_above(double low, double high, double factor)
{
    return high > low && high >= low * factor;
}

unsigned pairs_above(struct values low, struct values high, double factor)
{
    unsigned count = 0;

    for (unsigned i = 0; i < MIN(low.count, high.count); i++)
        count += is_above(low.of[i], high.of[i], factor);
    return count;
}

bool all_above(struct values low, struct values high, double factor)
{
    for (unsigned i = 0; i < low.count; i++)
        for (unsigned j = 0; j < high.count; j++)
            if (!is_above(low.of[i], high.of[j], factor))
                return false;
    return true;
}

/* The variance of a count of samples is at most that count. */
double sampling_error_ns(const double ns[2], const unsigned runs[2], double period_ns)
{
    return sqrt(period_ns * (ns[0] / runs[0] + ns[1] / runs[1]));
}
