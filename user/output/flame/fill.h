/* From a report to a flame graph. */
#pragma once

#include "model/flames.h"
#include "output/flame/tree.h"

/* Adds the report's stacks to one column, each weight multiplied by `scale`. */
void flame_tree_add_report(struct flame_tree *tree, const struct report *report, enum weight weight,
                           int column, double scale);

struct flame_unit {
    const char *meaning; /* what a box's width stands for */
    char *(*describe)(double weight);
};

/* Not for WEIGHT_DEFAULT. */
const struct flame_unit *flame_unit(enum weight weight);
