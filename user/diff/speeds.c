#include "diff/speeds.h"

#include "diff/noise.h"

#include <math.h>

#define PARTS_THAT_MUST_DIFFER (SERIES_PARTS - 2)
/* The widest step of a histogram. */
#define SAME_SPEED (1.0 / 64)

static const double *parts_of(const GArray *runs, guint run)
{
    return g_array_index(runs, struct course, run).parts;
}

/* Of all pairs of a low run and a high one, the figures of that which is most alike in this part.
 */
static void find_nearest(const GArray *low, const GArray *high, unsigned part, double pair[2])
{
    double nearest = INFINITY;

    pair[0] = pair[1] = NAN;
    for (guint i = 0; i < low->len; i++) {
        for (guint j = 0; j < high->len; j++) {
            double distance = fabs(log(parts_of(high, j)[part] / parts_of(low, i)[part]));

            if (distance < nearest) {
                nearest = distance;
                pair[0] = parts_of(low, i)[part];
                pair[1] = parts_of(high, j)[part];
            }
        }
    }
}

bool speeds_meet(const GArray *low, const GArray *high, double factor)
{
    double sums[2] = {0};

    for (unsigned part = 0; part < SERIES_PARTS; part++) {
        double pair[2];

        find_nearest(low, high, part, pair);
        sums[0] += pair[0];
        sums[1] += pair[1];
    }
    return fabs(log(sums[1] / sums[0])) < log(factor);
}

static bool share_a_speed(const double *one, const double *other)
{
    for (unsigned i = 0; i < SERIES_PARTS; i++)
        for (unsigned j = 0; j < SERIES_PARTS; j++)
            if (fabs(log(one[i] / other[j])) < SAME_SPEED)
                return true;
    return false;
}

/* If every run has a speed of its own, the runs of one side may all be slower by chance. */
static bool meets_a_speed_twice(const GArray *runs)
{
    for (guint i = 0; i < runs->len; i++)
        for (guint j = 0; j < i; j++)
            if (share_a_speed(parts_of(runs, i), parts_of(runs, j)))
                return true;
    return false;
}

bool speeds_are_shifted(const GArray *low, const GArray *high, double least, double most)
{
    double ratios[SERIES_PARTS];
    unsigned above = 0;

    for (unsigned part = 0; part < SERIES_PARTS; part++) {
        double pair[2];

        find_nearest(low, high, part, pair);
        ratios[part] = pair[1] / pair[0];
        if (isnan(ratios[part]))
            return false;
        above += ratios[part] > least;
    }
    return above >= PARTS_THAT_MUST_DIFFER &&
           values_median((struct values){ratios, SERIES_PARTS}) < most &&
           meets_a_speed_twice(low) && meets_a_speed_twice(high);
}
