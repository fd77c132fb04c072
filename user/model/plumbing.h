/*
 * CPython's plumbing: its native frames that only lead to other code. Views leave them out, unless
 * --interpreter-frames is given. Stacks keep them, since wait reasons and operators are read there.
 *
 * What the interpreter does for the innermost of the program's frames, such as sorting or
 * collecting garbage, is no plumbing. Nor is the innermost frame of all, so no time changes its
 * owner.
 */
#pragma once

#include "model/report.h"

/* A pass over one stack, from its innermost frame outwards. */
struct plumbing {
    bool is_hidden; /* in this stack */
    bool has_seen_code;
    bool has_seen_program; /* a frame of Python or an extension */
};

struct plumbing plumbing_in(const struct report *report, uint32_t stack);
bool is_next_plumbing(struct plumbing *pass, const struct frame *frame);

/* Removes it from `frames` (struct frame, outermost first), and returns them. */
GArray *without_plumbing(const struct report *report, GArray *frames);

/*
 * For a view that can show it again: marks the trampolines of other runtimes too, and the outermost
 * `start_frames`, by which every thread starts. The program's code may be inlined into those, so
 * the view must not hide one that has weight of its own. `marks` has one for each frame.
 */
void mark_all_plumbing(const GArray *frames, guint start_frames, bool *marks);

/* Among Python's frames: whether it is of an extension, or of a library that one uses. */
bool is_extension_frame(const struct frame *frame);
bool is_in_c_library(const struct frame *frame);

/* The outer part of the stack, by which every thread starts; 0 if it has none. */
uint32_t stack_start(const struct catalog *catalog, uint32_t stack);
guint stack_start_depth(const struct catalog *catalog, uint32_t stack);
