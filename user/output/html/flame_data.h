/* A flame graph as flame.js reads it. */
#pragma once

#include "output/flame/flame.h"

/* With every weight that the report has. */
void flame_data_of_report(struct json *json, const char *key, const struct report *report,
                          enum weight first_shown);

/* A differential one. Each weight that is compared has a pair of the tree's columns, in order. */
void flame_data_of_sides(struct json *json, const char *key, struct flame_tree *tree,
                         const enum weight *compared, int count, bool shows_plumbing);
