#include "diff/speeds.h"

#include "diff/noise.h"

#include <math.h>

#define PARTS_THAT_MUST_DIFFER (SERIES_PARTS - 2)
/* The widest step of a histogram. */
#define SAME_SPEED (1.0 / 64)
#define CLOSE_RATIOS 0.1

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

/* The nearest pair understates the shift, so this is the mean of all that are close to it. */
static double ratio_near(const GArray *low, const GArray *high, unsigned part, double nearest)
{
    double sum = 0;
    unsigned count = 0;

    for (guint i = 0; i < low->len; i++) {
        for (guint j = 0; j < high->len; j++) {
            double ratio = parts_of(high, j)[part] / parts_of(low, i)[part];
            bool is_close = fabs(log(ratio / nearest)) < CLOSE_RATIOS;

            sum += is_close ? ratio : 0;
            count += is_close;
        }
    }
    return sum / count;
}

double speeds_shift(const GArray *low, const GArray *high, double least)
{
    double ratios[SERIES_PARTS];
    unsigned above = 0;

    for (unsigned part = 0; part < SERIES_PARTS; part++) {
        double pair[2];

        find_nearest(low, high, part, pair);
        if (isnan(pair[0]))
            return NAN;
        above += pair[1] / pair[0] > least;
        ratios[part] = ratio_near(low, high, part, pair[1] / pair[0]);
    }
    return above >= PARTS_THAT_MUST_DIFFER && meets_a_speed_twice(low) && meets_a_speed_twice(high)
               ? values_median((struct values){ratios, SERIES_PARTS})
               : NAN;
}
