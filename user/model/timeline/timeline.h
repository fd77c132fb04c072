/*
 * When things happened, for the page. The model keeps it only if asked to, and tells it how each
 * event counted and what each idle gap was charged to, so that it cannot disagree with the report.
 */
#pragma once

#include "model/idle_causes.h"
#include "model/run_clock.h"
#include "model/timeline/slices.h"

/* Of each kind. Later ones share a track, which has only sums. */
#define TRACKS_MAX 512U
#define NOTICES_MAX 4096U

enum track_kind {
    TRACK_THREAD,
    TRACK_QUEUE,
    TRACK_DEVICE,
};

struct timeline_track {
    struct key key;
    uint16_t number; /* 1 + its index */
    enum track_kind kind;
    bool is_shared;
    uint32_t process;
    uint32_t id;     /* a thread's, or a queue's in the catalog */
    uint32_t device; /* the index among the report's, for a queue or a device */
    const char *thread_name;
    const struct idle_causes *causes; /* of a device */
    struct slice open_wait;           /* a long wait comes in pieces, which are joined */
};

struct timeline {
    const struct run_clock *clock;
    struct keyed_table tracks;
    struct timeline_track *latest[TRACK_DEVICE + 1]; /* of each kind */
    guint track_counts[TRACK_DEVICE + 1];
    struct slices slices;
    struct cells notices; /* the kinds of slice that have no time */
    GArray *lengths;      /* of the calls so far, by operation */
    GArray *summed;       /* what came added up, and waits for the end of its interval */
    uint64_t interval_ns; /* when that interval began */
    uint64_t quick_ns;    /* shorter calls came only in such sums; 0 without --only-slow */
    bool is_tracing;
    uint64_t end_ns;        /* of tracing, so far */
    uint32_t weights_count; /* the report's exact stacks before those of waits */
};

/* How the model counted an event. Entries of its tables count from 1, and 0 is none. */
struct counted_as {
    uint32_t weight;
    uint32_t wait;
    uint32_t preemption;
    uint32_t device; /* an execution's: the index among the report's */
};

void timeline_init(struct timeline *timeline, const struct run_clock *clock);
void timeline_clear(struct timeline *timeline);

void timeline_add(struct timeline *timeline, const struct event *event,
                  const struct counted_as *counted);
void timeline_set_tracing(struct timeline *timeline, bool is_tracing, uint64_t now_ns);
gap_listener timeline_add_gap;

/* Nothing may be added afterwards. */
void timeline_end(struct timeline *timeline, uint32_t weights_count);

/* The index among the report's exact stacks of a slice's `stack`, which must not be 0. */
uint32_t timeline_stack_index(const struct timeline *timeline, uint32_t stack);
