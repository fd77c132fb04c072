/* The one way from a report's weighted stacks to the lines of a flame graph. */
#pragma once

#include "model/report.h"

enum weight {
    WEIGHT_DEFAULT, /* time; without calls cpu, and without samples wall */
    WEIGHT_TIME,    /* self time in ns, and device time under a root of its own */
    WEIGHT_CALLS,
    WEIGHT_BYTES,
    WEIGHT_CPU,  /* sampled time on a CPU, in ns */
    WEIGHT_WAIT, /* time off the CPU */
    WEIGHT_WALL, /* the last two together */
};

static inline bool weight_has_waits(enum weight weight)
{
    return weight == WEIGHT_WAIT || weight == WEIGHT_WALL;
}

/* Which of a stack's figures a line stands for. */
enum line_kind {
    LINE_HOST,
    LINE_DEVICE,
    LINE_BLOCKED,
    LINE_RUNNABLE,
};

struct flame_line {
    const struct weighted_stack *source;
    /*
     * Outermost first: the process (a FRAME_NOTE; "NAME [device]" for device time), notes such as
     * "[partial]" or the thread, and the callers. Then the operation, or for time off the CPU a
     * note such as "[blocked: lock]". Valid during the visit only.
     */
    const struct frame *frames;
    size_t depth;
    const bool *is_plumbing; /* for each frame; NULL unless the walk keeps the plumbing */
    enum line_kind kind;
    uint64_t weight; /* above 0 */
};

typedef void flame_visitor(const struct flame_line *line, void *data);

/* Two lines may read the same; their weights then add up. */
void flames_walk(const struct report *report, enum weight weight, flame_visitor *visit, void *data);
void flames_walk_with_plumbing(const struct report *report, enum weight weight,
                               flame_visitor *visit, void *data);

/* Any but WEIGHT_DEFAULT comes back as it is. */
enum weight flames_choose_weight(const struct report *report, enum weight weight);
const char *weight_name(enum weight weight);
/* A sentence if the weight was not measured, so that the walk gives no lines; else NULL. */
const char *flames_why_empty(const struct report *report, enum weight weight);

/* Appends how a frame is shown: its name, "name (file.py:12)" for Python, "name_[k]" for Linux. */
void frame_append_label(GString *text, const struct frame *frame);

/* The innermost frame of a stack of that operation. */
struct frame operation_frame(const struct report *report, uint32_t id);

/* The callers (struct frame), outermost first: those of the stack, or else those of the path. */
GArray *caller_frames(const struct catalog *catalog, uint32_t stack, uint32_t parent);

/* The stacks (struct weighted_stack) of the row's operation and process, costliest first. */
GArray *row_callers(const struct report *report, const struct row *row);
