/* Where the evidence of a finding stands in the JSON report. */
#pragma once

#include "model/report.h"

/* A JSON Pointer (RFC 6901), such as "/devices/0/idle/2"; NULL if the report has no such item. */
char *evidence_pointer(const struct report *report, const void *item);
