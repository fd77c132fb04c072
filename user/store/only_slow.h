/*
 * --only-slow: passes on slow calls, each with what it did, and adds the rest up by interval
 * (struct interval_event). An interval lasts until its sums are worth their room, so a recording
 * grows at about one rate, however many calls there are.
 */
#pragma once

#include "model/report.h"

struct only_slow;

/* Of the options, `splits` and `lines` say what sums keep apart. */
struct only_slow *only_slow_new(struct catalog *catalog, const struct model_options *options,
                                struct sink next);
void only_slow_free(struct only_slow *filter);

struct sink only_slow_sink(struct only_slow *filter);

/* Ends the interval if it is due. A replay needs none: it has the times of its events. */
void only_slow_tick(struct only_slow *filter, uint64_t now_ns);
void only_slow_end_interval(struct only_slow *filter, uint64_t now_ns);
