/*
 * The writers, which turn a report or a stream of events into a file. They add nothing up, so all
 * formats give the same figures, and their tables draw on the one list in columns.def. A format is
 * one file, its prototype here, and a row in formats.c.
 */
#pragma once

#include "base/error.h"
#include "model/flames.h"
#include "output/columns.h"
#include "output/json.h"
#include "store/rotation.h"

struct timeline;

struct write_options {
    enum weight weight;
    bool colour;
    uint64_t min_duration_ns;
    const struct timeline *timeline; /* that of the report, or NULL */
};

struct recording_options {
    struct model_options model;
    bool only_slow;
    struct rotation_options rotation;
};

/* An output that is written while the events come. */
struct stream {
    struct sink sink;
    void (*tick)(void *self); /* about ten times a second; may be NULL */
    /* Frees it. `report` is NULL if the run was given up. A failure on the way is told here. */
    bool (*finish)(void *self, const struct report *report, GError **error);
};

/* Whoever owns `out` checks it for failed writes, so a writer need not. */
typedef bool report_writer(FILE *out, const struct report *report,
                           const struct write_options *options, GError **error);
typedef struct stream stream_starter(FILE *out, struct catalog *catalog,
                                     const struct write_options *options);
/*
 * For a format that keeps its own file in order, so that it outlasts a SIGKILL. `path` is as the
 * user gave it, to be reached through place_to_write(). An existing file must survive a failure.
 */
typedef bool path_starter(const char *path, struct catalog *catalog,
                          const struct recording_options *options, struct stream *stream,
                          GError **error);

report_writer write_text, write_json, write_folded, write_html, write_svg, write_pprof, write_csv;
stream_starter start_trace;
path_starter start_recording;

struct format {
    const char *names[4]; /* for --format; the first is the one shown */
    const char *ending;
    bool is_binary; /* refused on a terminal */
    bool has_timeline;
    /* Exactly one of these. */
    report_writer *write;
    stream_starter *start;
    path_starter *start_at_path;
};

/* Both ignore letter case, and return NULL if there is none. */
const struct format *format_named(const char *name);
const struct format *format_of_path(const char *path);

/* ".txt, .json, ..." or "text, json, ...". */
char *format_list(bool by_ending);

/* The JSON report as one value. The page also gets the columns that are only IN_VIEWS. */
void report_json(struct json *json, const char *key, const struct report *report, bool is_for_page);
void stats_json(struct json *json, const char *key, const struct stats *stats);
