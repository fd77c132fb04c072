/* What the page's timeline draws. Times are on the run clock's axis. */
#pragma once

#include "event/stored_enum.h"

#include <stdint.h>

/* X(name, number, its word on the page). The comments say what `name` is. */
#define SLICE_KINDS(X)                                                                             \
    X(SLICE_CALL, 0, "call")           /* an operation */                                          \
    X(SLICE_EXECUTION, 1, "execution") /* an operation */                                          \
    X(SLICE_SAMPLE, 2, "sample")                                                                   \
    X(SLICE_RUNNING, 3, "running")                                                                 \
    X(SLICE_RUNNABLE, 4, "runnable")                                                               \
    X(SLICE_BLOCKED, 5, "blocked") /* an enum wait_reason */                                       \
    X(SLICE_IDLE, 6, "idle")       /* an enum idle_kind; a gap has a slice for each cause */       \
    X(SLICE_UNTRACED, 7, "untraced")                                                               \
    /* The rest have no time of their own, and lie where they were reported. */                    \
    X(SLICE_SUMMED_CALLS, 8, "summed_calls")           /* an operation */                          \
    X(SLICE_SUMMED_EXECUTIONS, 9, "summed_executions") /* an operation */                          \
    X(SLICE_LOST, 10, "lost")                                                                      \
    X(SLICE_DROPPED, 11, "dropped") /* an operation */
enum slice_kind {
    SLICE_KINDS(ENUM_VALUE)
};

struct slice {
    uint64_t start_ns;
    uint64_t duration_ns;
    /*
     * The time that it stands for: a call's self time, a sample's period, a cause's part of its
     * gap, or for brief waits their sum, somewhere in the duration.
     */
    uint64_t own_ns;
    uint64_t bytes;
    union {
        struct {
            uint64_t runnable_ns; /* of a call */
            uint64_t blocked_ns;
        };
        struct {
            uint64_t enqueued_ns; /* of an execution */
            uint32_t launcher;    /* the track of that call; 0 if it is not known */
        };
        uint32_t cause; /* as in struct idle_part */
    };
    uint32_t name;
    uint32_t stack; /* see timeline_stack_index; 0 if it counts for none */
    uint32_t label; /* a call's tags, or who ended a wait */
    uint32_t shape;
    int32_t error;
    uint32_t flags; /* a call's or a period's */
    uint16_t track;
    uint8_t kind;
    uint8_t count;      /* 0 for what continues or divides another */
    bool began_earlier; /* than the axis, so the duration is only the rest */
};
