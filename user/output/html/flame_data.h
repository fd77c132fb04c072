/* A flame graph as flame.js reads it. */
#pragma once

#include "output/flame/flame.h"

/* With every weight that the report has. */
void flame_data_of_report(struct json *json, const char *key, const struct report *report,
                          enum weight first_shown);
