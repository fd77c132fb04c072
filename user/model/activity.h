/*
 * What each thread did lately: its periods and its CPU samples. A call is known to be slow, and a
 * device to have been idle, only afterwards, and this is where to look why. Times are the events'.
 */
#pragma once

#include "event/period.h"

struct activity;

struct activity *activity_new(void);
void activity_free(struct activity *activity);

/* Takes an EVENT_PERIOD or an EVENT_SAMPLE. */
void activity_add(struct activity *activity, const struct event *event);

/* Whether the thread's waits were recorded for all of that time. */
bool activity_has_waits(const struct activity *activity, uint32_t tid, uint64_t from_ns,
                        uint64_t to_ns);

/* Whether some of what the thread did since then has had to make room. */
bool activity_has_forgotten(const struct activity *activity, uint32_t tid, uint64_t from_ns);

typedef void activity_visitor(const struct event *event, void *data);

/*
 * Both go forwards in time. The periods are cut to fit. A thread's last stretch on the CPU has none
 * yet, so take what is neither blocked nor runnable to be running.
 */
void activity_each_period(const struct activity *activity, uint32_t tid, uint64_t from_ns,
                          uint64_t to_ns, activity_visitor *visit, void *data);
void activity_each_sample(const struct activity *activity, uint32_t tid, uint64_t from_ns,
                          uint64_t to_ns, activity_visitor *visit, void *data);

/* Adds up to the time between the two. Brief preemptions may count as running. */
struct time_split activity_split(const struct activity *activity, uint32_t tid, uint64_t from_ns,
                                 uint64_t to_ns);

/*
 * A shim's calls pass no probe that could read the thread's clock. If this EVENT_CALL is one whose
 * split can be told from the periods, copies it with that split.
 */
bool activity_estimate_split(const struct activity *activity, const struct catalog *catalog,
                             const struct event *call, struct event *estimated);
