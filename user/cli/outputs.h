/* Where events end up: the model, standard output and the -o files. Shared by the subcommands. */
#pragma once

#include "base/error.h"
#include "model/model.h"

#include <argp.h>

struct output_options;

struct output_options *output_options_new(void);
void output_options_free(struct output_options *options);

/* A child parser for the output and statistics options; its input is a struct output_options. */
extern const struct argp output_argp;
/* The same with those that need a live run. */
extern const struct argp live_output_argp;

/* Whether standard output takes a format that other output must not be mixed into. */
bool output_options_reserve_stdout(const struct output_options *options);

struct model_options *output_options_model(struct output_options *options);

/* With --only-slow, the time of --slow; else 0. */
uint64_t output_options_recorded_above_ns(const struct output_options *options);

/* Has finished parts and failures said as they happen, which a live display has no room for. */
void output_options_announce_parts(struct output_options *options);

/* Splits rows by process unless --by was given. */
void output_options_prefer_processes(struct output_options *options);
/* Whether --weight needs --wall. */
bool output_options_weigh_waits(const struct output_options *options);

struct outputs;

/* Checks every destination, so that a bad one is refused before anything is traced. */
struct outputs *outputs_open(const struct output_options *options, struct catalog *catalog,
                             GError **error);
void outputs_free(struct outputs *outputs);

struct sink outputs_sink(struct outputs *outputs);

/* About ten times a second while tracing, for outputs that are written as they go. */
void outputs_tick(struct outputs *outputs);

struct progress outputs_progress(const struct outputs *outputs);

/* The figures so far, for a live display or a scrape. The caller frees the report. */
struct report *outputs_report(const struct outputs *outputs, enum report_scope scope);

/* Writes all that can be written, says what could not, and returns whether all was. */
bool outputs_finish(struct outputs *outputs);
