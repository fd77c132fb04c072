#pragma once

#include "output/format.h"

/* A path_starter. Until its first tick after EVENT_START it writes beside `path`, not to it. */
bool recording_start(const char *path, const struct catalog *catalog,
                     const struct model_options *options, struct stream *stream, GError **error);
