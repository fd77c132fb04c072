#pragma once

#include "base/error.h"

/*
 * A non-blocking socket that listens on "[ADDR:]PORT", on loopback without ADDR; or -1.
 * Port 0 takes a free one. `bound` gets the address in full, to be freed with g_free.
 */
int listen_on(const char *text, char **bound, GError **error);
