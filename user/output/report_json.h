/* The JSON report. docs/reports.md lists its fields, which are a promise to users' scripts. */
#pragma once

#include "output/format.h"
#include "output/json.h"

report_writer write_json;

/* The same as one value. Its "operations" are in the order of report->rows. */
void report_json(struct json *json, const char *key, const struct report *report);

/* The members of a statistics object, without its braces. */
void stats_json_members(struct json *json, const struct stats *stats);
