#pragma once

#include "model/flames.h"
#include "output/json.h"

/* The flame graph with every weight that the report has, as flame.js reads it. */
void write_flame_data(struct json *json, const char *key, const struct report *report,
                      enum weight first_shown);
