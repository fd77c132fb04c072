/*
 * What a call adds to the figures. The model, the metrics, `diff` and the SQL views all read its
 * flags through these rules. Only the model applies --warmup and --iterations (model/warmup.h).
 */
#pragma once

#include "event/event.h"

/* X(rule, flags that must be set, flags that must be clear). Each becomes a function, and SQL. */
#define CALL_RULES(X)                                                                              \
    X(call_is_timed, 0, CALL_UNFINISHED | CALL_UNTIMED)                                            \
    X(call_is_untimed, CALL_UNTIMED, CALL_UNFINISHED)                                              \
    X(call_is_unfinished, CALL_UNFINISHED, 0)                                                      \
    X(call_is_resumed, CALL_RESUMED, 0)                                                            \
    X(call_has_failed, CALL_FAILED, 0)                                                             \
    X(call_did_work, 0, CALL_WORK_IS_UNKNOWN)                                                      \
    X(call_has_bytes, CALL_HAS_BYTES, CALL_WORK_IS_UNKNOWN)                                        \
    X(call_has_flops, CALL_HAS_FLOPS, CALL_WORK_IS_UNKNOWN)                                        \
    X(call_has_sampled_stack, CALL_SAMPLED_STACK, 0)                                               \
    X(call_has_split, CALL_HAS_SPLIT, CALL_UNFINISHED | CALL_UNTIMED)
#define CALL_WORK_IS_UNKNOWN (CALL_FAILED | CALL_UNFINISHED)

#define DEFINE_CALL_RULE(rule, set, clear)                                                         \
    static inline bool rule(uint32_t flags)                                                        \
    {                                                                                              \
        return (flags & ((set) | (clear))) == (set);                                               \
    }
CALL_RULES(DEFINE_CALL_RULE)

/* The flags of the work that the call is known to have done or queued. */
static inline uint32_t call_work_flags(uint32_t flags)
{
    return call_did_work(flags) ? flags & WORK_FLAGS : 0;
}

/* A transfer's size, or else the bytes read and written; 0 if `flags` has neither. */
static inline uint64_t work_bytes(uint32_t flags, const struct work *work)
{
    if (flags & CALL_HAS_BYTES)
        return work->bytes;
    return flags & CALL_HAS_TRAFFIC ? work->read_bytes + work->write_bytes : 0;
}

/* An EVENT_CALL, EVENT_TOTAL or EVENT_SUMS, with 0 for times and bytes that do not count. */
static inline struct total_event call_sums(const struct event *event)
{
    const struct call_event *call = &event->call;
    uint64_t ns = call->duration_ns;
    struct total_event sums = {1,
                               ns,
                               call->self_ns,
                               ns,
                               ns,
                               call->work.bytes,
                               call->flags,
                               call->queue,
                               call->runnable_ns,
                               call->blocked_ns};

    if (event->type != EVENT_CALL)
        sums = event->type == EVENT_TOTAL ? event->total : event->sums.total;
    if (!call_is_timed(sums.flags))
        sums.total_ns = sums.self_ns = sums.min_ns = sums.max_ns = 0;
    if (!call_has_bytes(sums.flags))
        sums.bytes = 0;
    return sums;
}

static inline struct work summed_work(const struct sums_event *sums)
{
    return (struct work){sums->total.bytes, sums->read_bytes, sums->write_bytes, sums->flops};
}

/* Of calls that have one. A total's sums are read while they grow, so they are made to add up. */
static inline struct time_split call_split(const struct total_event *sums)
{
    uint64_t blocked_ns = MIN(sums->blocked_ns, sums->total_ns);
    uint64_t runnable_ns = MIN(sums->runnable_ns, sums->total_ns - blocked_ns);

    return (struct time_split){sums->total_ns - blocked_ns - runnable_ns, runnable_ns, blocked_ns};
}

/*
 * A resumed call and its unfinished record are one call. Either may come first, since a full ring
 * delays records in a total, and so only their numbers are compared. All zeros is empty.
 */
struct call_counts {
    uint64_t timed;
    uint64_t untimed;
    uint64_t sent_unfinished;
    uint64_t resumed;
    uint64_t errors;
};

static inline uint64_t call_counts_unfinished(const struct call_counts *counts)
{
    return counts->sent_unfinished - MIN(counts->sent_unfinished, counts->resumed);
}

/* It never falls. */
static inline uint64_t call_counts_all(const struct call_counts *counts)
{
    return counts->timed + counts->untimed + call_counts_unfinished(counts);
}

/* Returns how many of the calls were not counted before. */
static inline uint64_t call_counts_add(struct call_counts *counts, uint32_t flags, uint64_t count)
{
    /* Nearly every call. */
    if (call_is_timed(flags) && !call_is_resumed(flags) && !call_has_failed(flags)) {
        counts->timed += count;
        return count;
    }
    uint64_t before = call_counts_all(counts);

    counts->timed += call_is_timed(flags) ? count : 0;
    counts->untimed += call_is_untimed(flags) ? count : 0;
    counts->sent_unfinished += call_is_unfinished(flags) ? count : 0;
    counts->resumed += call_is_resumed(flags) ? count : 0;
    counts->errors += call_has_failed(flags) ? count : 0;
    return call_counts_all(counts) - before;
}
