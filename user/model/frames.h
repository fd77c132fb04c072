/* Which frames of a stack are worth a reader's time. */
#pragma once

#include "event/catalog.h"

/*
 * The callers (struct frame) that say most in a line of text, outermost first. Python frames stand
 * for the native frames among them, but for the innermost named functions of an extension. A
 * function of the C library stands for those that it calls there. Linux's frames and the stack's
 * start are left out.
 */
GArray *telling_frames(const struct catalog *catalog, uint32_t stack, uint32_t parent);

/* The innermost of those, as "inner ← outer"; NULL without a stack. */
char *stack_in_a_line(const struct catalog *catalog, uint32_t stack, guint most_frames);
