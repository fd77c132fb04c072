/*
 * The scale is linear within each power of two, as the histogram's is, and a bar takes a power of
 * two of its steps. So no bucket is split, and no bar is tall merely for holding more buckets.
 */
#include "output/bars.h"

#include <math.h>

#define FINEST_STEP (1.0 / 64)

static double position_of(uint64_t ns)
{
    int exponent = 0;
    double fraction = frexp((double)ns, &exponent);

    return ns ? exponent + 2 * fraction - 1 : 0;
}

static double ns_at(double position)
{
    double whole = floor(position);

    return position < 1 ? position : ldexp(1 + position - whole, (int)whole - 1);
}

GArray *histogram_bars(const struct histogram *histogram, unsigned most)
{
    g_autoptr(GArray) buckets = histogram_buckets(histogram);
    GArray *bars = g_array_new(FALSE, FALSE, sizeof(struct bar));

    if (!buckets->len)
        return bars;
    double lowest = position_of(g_array_index(buckets, struct bucket, 0).low);
    double highest = position_of(g_array_index(buckets, struct bucket, buckets->len - 1).low);
    double step = FINEST_STEP;

    while (floor(highest / step) - floor(lowest / step) >= most)
        step *= 2;
    int first = (int)(lowest / step);
    for (int i = first; i <= (int)(highest / step); i++)
        g_array_append_vals(bars, &(struct bar){ns_at(i * step), ns_at((i + 1) * step), 0}, 1);
    for (guint i = 0; i < buckets->len; i++) {
        const struct bucket *bucket = &g_array_index(buckets, struct bucket, i);

        g_array_index(bars, struct bar, (int)(position_of(bucket->low) / step) - first).count +=
            bucket->count;
    }
    return bars;
}
