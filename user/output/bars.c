/*
 * Bars span equal ratios, as nearly as the histogram's buckets allow. No bucket is split, so the
 * counts are exact, and a picture makes up for the rest by each bar's own width.
 */
#include "output/bars.h"

#include <math.h>

GArray *histogram_bars(const struct histogram *histogram, unsigned most)
{
    g_autoptr(GArray) buckets = histogram_buckets(histogram);
    GArray *bars = g_array_new(FALSE, FALSE, sizeof(struct bar));

    if (!buckets->len)
        return bars;
    const struct bucket *all = (const struct bucket *)buckets->data;
    double from_ns = (double)all[0].low;
    double lowest = fmax(from_ns, 1);
    double end_ns = (double)all[buckets->len - 1].high + 1;
    guint next = 0;

    for (unsigned i = 1; i <= most; i++) {
        double even_ns = fmin(lowest * pow(end_ns / lowest, (double)i / most), 0x1p63);
        struct bar bar = {from_ns, i < most ? (double)histogram_floor((uint64_t)even_ns) : end_ns,
                          0};

        if (bar.to_ns <= from_ns)
            continue;
        for (; next < buckets->len && (double)all[next].low < bar.to_ns; next++)
            bar.count += all[next].count;
        g_array_append_val(bars, bar);
        from_ns = bar.to_ns;
    }
    return bars;
}
