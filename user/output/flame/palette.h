/* The colours of every flame graph, as 0xRRGGBB. All are light enough for dark text. */
#pragma once

#include "output/flame/tree.h"

/* What a legend calls the kind; NULL for one that needs no entry. */
const char *flame_kind_title(enum flame_kind kind);
uint32_t flame_kind_color(enum flame_kind kind);

/* The kind's colour, varied by name so that neighbours can be told apart. */
uint32_t flame_label_color(const struct flame_label *label);

/* Red for growth and blue for shrinkage, the deeper the larger. */
uint32_t flame_change_color(double before, double after);
