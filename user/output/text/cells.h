/* Measuring valid UTF-8 in the cells of a terminal. */
#pragma once

#include <stddef.h>

size_t cells_width(const char *text);

/* Where the longest start of the text that fits in `width` cells ends. */
const char *cells_end(const char *text, size_t width);

/* A copy that fits: if need be, its middle gives way to an ellipsis. */
char *cells_fit(const char *text, size_t width);
