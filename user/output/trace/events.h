/* What the parts of the timeline's writer share: its state, its tracks, and an event's frame. */
#pragma once

#include "model/run_clock.h"
#include "model/table.h"
#include "output/json.h"
#include "output/trace/tracks.h"

/* Above every id that Linux gives out. */
#define FIRST_MADE_UP_ID (1U << 22)
/* The innermost of a stack that a wait or a sample shows. */
#define TRACE_FRAMES 12U

struct trace_thread {
    struct key key; /* process, tid */
    struct track_nesting nesting;
    struct recent_waits waits;
};

struct trace {
    FILE *out;
    struct json *json;
    struct catalog *catalog;
    uint64_t min_duration_ns;
    struct run_clock clock;
    const char *first_host;
    struct keyed_table threads;
    struct keyed_table queues;
    struct keyed_table curves;
    GHashTable *watched;   /* see waits.c */
    GHashTable *launches;  /* the commands whose calls are on the timeline */
    uint64_t forgotten_ns; /* launches before this time made room for later ones */
    uint64_t last_id;
    uint64_t latest_ns; /* the time of the last event */
};

/* Where a trace event goes. */
struct trace_place {
    uint32_t process;
    uint32_t tid;
    uint64_t at_ns;
};

struct trace_place trace_place_of(const struct trace *trace, const struct event *event);
uint32_t trace_pid_of(struct trace *trace, uint32_t id);

void trace_begin(struct trace *trace, const char *phase, const char *name,
                 struct trace_place place);
void trace_end(struct trace *trace);
void trace_end_with_args(struct trace *trace);

void trace_name_track(struct trace *trace, const char *what, struct trace_place place,
                      const char *name);
/* The result is valid until the next call. */
struct trace_thread *trace_thread_at(struct trace *trace, struct trace_place place,
                                     const char *name);
