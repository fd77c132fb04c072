/* The outputs of `diff`. Whoever owns `out` checks it for failed writes. */
#pragma once

#include "diff/comparison.h"
#include "model/flames.h"

#include <stdio.h>

struct diff_style {
    bool colour;
    enum weight weight;
    bool normalize; /* scale the old run's stacks to the new one's total */
};

typedef void diff_writer(FILE *out, const struct comparison *comparison,
                         const struct diff_style *style);

diff_writer diff_write_text;
diff_writer diff_write_json;
diff_writer diff_write_svg;
