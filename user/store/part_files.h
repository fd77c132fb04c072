/* The names of a recording's parts, and which of those files --keep may delete. */
#pragma once

#include "base/error.h"

#include <stdint.h>

struct part_files {
    char *path;    /* as it was given, without a number */
    uint64_t keep; /* 0: all */
    uint64_t highest;
    GArray *numbers; /* uint64_t: with `keep`, the parts that are no longer written, oldest first */
};

/* "run.kprof" and "0001" give "run.0001.kprof". */
char *part_path(const char *path, const char *number);
char *part_files_path(const struct part_files *files, uint64_t number);

/* Whether it is named like a part, and a run is writing it. */
bool is_unfinished_part(const char *path);

/* Finds the parts of earlier runs. Either way, clear it afterwards. */
bool part_files_find(struct part_files *files, const char *path, uint64_t keep, GError **error);
void part_files_clear(struct part_files *files);

/* A number above all that are known, whose name no file has. */
uint64_t part_files_next(const struct part_files *files);

/* After that part was closed, whole or not. It may never have got its name. */
void part_files_add(struct part_files *files, uint64_t number);

/* Deletes the oldest parts that are too many. */
bool part_files_prune(struct part_files *files, GError **error);
