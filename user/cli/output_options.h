/* The parsed output options, between output_options.c and outputs.c. Others use outputs.h. */
#pragma once

#include "cli/outputs.h"
#include "output/format.h"

struct output_request {
    const char *path; /* "-" for standard output */
    const struct format *format;
};

struct output_options {
    GPtrArray *paths;
    GPtrArray *symbols;          /* ends with NULL */
    const struct format *format; /* of --format; NULL without */
    enum weight weight;
    struct model_options model;
    bool only_slow;
    struct rotation_options rotation;
};

#define WEIGHT_WORDS "time, calls, bytes, cpu, wait, wall"
#define INTERPRETER_FRAMES_HELP "Show all of CPython's own frames between Python's"

/* The value of --weight; ends the program if it is none. */
enum weight weight_value(const char *text);
/* The same for --by: a set of enum split. */
unsigned splits_value(const char *text);

/* Every output (struct output_request), with that for standard output last. */
GArray *output_requests(const struct output_options *options, GError **error);
