/* The stacks of both sides, for a differential flame graph. */
#pragma once

#include "diff/comparison.h"
#include "output/flame/flame.h"

/* The one that was asked for, or else the usual one. */
enum weight diff_weight(const struct comparison *comparison, const struct diff_style *style);

/* A sentence if a run lacks the weight: all of the others' would pass for a change. Else NULL. */
char *diff_why_empty(const struct comparison *comparison, enum weight weight);

/* Adds each side's mean to that pair of the tree's columns. Returns whether the old one was scaled.
 */
bool diff_add_stacks(struct flame_tree *tree, int pair, const struct comparison *comparison,
                     enum weight weight, bool normalize);

/* What to add to the meaning of a box's width. */
char *diff_stacks_note(const struct comparison *comparison, bool is_scaled);
