/* What bounds a device, from its busy time and the causes of its idle time. */
#pragma once

#include "base/clock.h"
#include "model/report.h"

/* A steady state with less than these shows little. */
#define FEW_COMMANDS 10U
#define STEADY_SPAN_NS (100 * NS_PER_MS)

/* Completes the use's two splits, and gives it its verdict. Does nothing without `idle`. */
void verdict_fill(struct device_use *use);

/* Whether the steady state shows enough to give the bound. */
bool steady_state_decides(const struct device_use *use);
/* Whether it leaves out enough of the run to need figures of its own. */
bool steady_state_differs(const struct device_use *use);
const char *device_bound_words(enum device_bound bound);

/* The idle time in the steady state that counts towards this bound. */
uint64_t steady_idle_ns(const struct device_use *use, enum device_bound bound);
