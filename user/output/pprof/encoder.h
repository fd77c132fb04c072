/* A profile that is written one stack at a time, so that a server can do it in short turns. */
#pragma once

#include "base/error.h"
#include "model/report.h"

#include <stdio.h>

enum pprof_value {
    VALUE_CALLS,
    VALUE_HOST_TIME,
    VALUE_DEVICE_TIME,
    VALUE_BYTES,
    VALUE_CPU,
    VALUE_OFF_CPU, /* these two only if waits were recorded */
    VALUE_WALL,
    VALUE_COUNT,
};

struct pprof_head {
    enum pprof_value first; /* each sample has the values from this one up to `end` */
    enum pprof_value end;
    enum pprof_value shown;
    uint64_t period_ns; /* of CPU samples; 0 leaves it out */
    char *const *notes;
};

struct pprof_encoder;

/* The report gives the times and the names, and must outlive it. Its stacks are not read. */
struct pprof_encoder *pprof_begin(FILE *out, const struct report *report,
                                  const struct pprof_head *head, GError **error);
void pprof_add(struct pprof_encoder *encoder, const struct weighted_stack *stack);
/* Frees it. */
void pprof_end(struct pprof_encoder *encoder);
