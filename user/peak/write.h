/* What `peak` prints. */
#pragma once

#include "peak/measure.h"

#include <stdio.h>

struct peak_results {
    struct peak_plan plan;
    GPtrArray *devices;  /* struct device_peaks */
    GPtrArray *warnings; /* strings */
};

void peaks_write_text(FILE *out, const struct peak_results *results);
void peaks_write_json(FILE *out, const struct peak_results *results);
