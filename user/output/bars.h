/* A latency histogram made coarse enough to draw. */
#pragma once

#include "model/histogram.h"

struct bar {
    double from_ns; /* belongs to it */
    double to_ns;
    uint64_t count;
};

/* At most `most` (2 or more) adjacent bars (struct bar), of nearly equal ratios. */
GArray *histogram_bars(const struct histogram *histogram, unsigned most);
