/* Puts the parts that --rotate wrote (rotation.h) together again, as the events that were cut. */
#pragma once

#include "store/reader.h"

/* Parts that follow one another without a gap. Any other run is the only part of one. */
struct joined_run {
    struct run whole; /* first, so that it passes for a run; its recording is the first part's */
    GPtrArray *parts; /* struct run */
    uint64_t gap_ns;  /* since the end of an earlier part of its run, if one was given */
};

/* Adds a run to `joined` (struct joined_run). Give them earliest first. */
void runs_join(GPtrArray *joined, const struct run *run);
void joined_run_free(void *self);

/* As run_read. */
bool joined_run_read(const struct joined_run *joined, struct sink sink, GError **error);
