/*
 * A recording is a SQLite database of a run's events and catalog, so that any report can be made
 * later, on any machine and without root. schema.h is the format, this file writes it as events
 * come, reader.h checks a file that may be anything, and replay.h merges and filters recordings.
 */
#pragma once

#include "base/error.h"
#include "event/event.h"

struct recorder;

/* How much of the catalog goes into a file. */
enum recorded_names {
    NAMES_ALL,
    NAMES_USED,
    /* Sources come when the run is over, so its last part holds those of the earlier ones too. */
    NAMES_USED_AND_SOURCES,
};

struct recorder_options {
    uint64_t warmup; /* these two are only noted: every event is kept */
    uint64_t iterations;
    enum recorded_names names;
};

/* The file takes its name at the first tick after EVENT_START, or else at the end. */
struct recorder *recorder_open(const char *path, const struct catalog *catalog,
                               const struct recorder_options *options, GError **error);

struct sink recorder_sink(struct recorder *recorder);

/* About ten times a second. */
void recorder_tick(struct recorder *recorder);

bool recorder_has_failed(const struct recorder *recorder);
/* With what is yet to be saved. */
uint64_t recorder_bytes(const struct recorder *recorder);

/* Frees it, and tells of any failure on the way. A run that is given up replaces no file. */
bool recorder_close(struct recorder *recorder, bool is_given_up, GError **error);
