/* Puts events on one axis that starts with tracing, also those of merged runs on other clocks. */
#pragma once

#include "event/event.h"

struct run_clock {
    bool has_started;
    uint64_t wall_clock_ns; /* at 0 on the axis */
    uint64_t offset_ns;     /* from the current run's clock; wraps */
};

static inline void run_clock_start(struct run_clock *clock, const struct event *start)
{
    if (!clock->has_started)
        clock->wall_clock_ns = start->start.wall_clock_ns;
    clock->has_started = true;
    clock->offset_ns = start->start.wall_clock_ns - clock->wall_clock_ns - start->time_ns;
}

static inline int64_t run_clock_signed_place(const struct run_clock *clock, uint64_t time_ns)
{
    return (int64_t)(time_ns + clock->offset_ns);
}

/* Earlier times come out as 0. */
static inline uint64_t run_clock_place(const struct run_clock *clock, uint64_t time_ns)
{
    int64_t place = run_clock_signed_place(clock, time_ns);

    return (uint64_t)MAX(place, 0);
}

/* Moves the axis's 0 to `time_ns`. */
static inline void run_clock_restart(struct run_clock *clock, uint64_t time_ns)
{
    clock->wall_clock_ns += run_clock_place(clock, time_ns);
    clock->offset_ns = -time_ns;
}
