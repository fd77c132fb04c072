/* Chooses processes by the name that the kernel keeps for them, which is cut at 15 bytes. */
#pragma once

#include "base/error.h"
#include "kprof/comm.h"

#include <sys/types.h>

#define COMM_ADVICE                                                                                \
    "-n takes the whole name as `ps -e -o comm` shows it, without a path or arguments"

/* Of struct kp_comm_glob. */
GArray *comm_globs_new(void);

/* A name that is too long is cut as the kernel does. */
bool comm_add_glob(GArray *globs, const char *text, GError **error);

/* Whether that cuts it, so that it may match other names too. */
bool comm_is_cut(const char *text);

bool comm_matches(const GArray *globs, const char *name);

/* Whether it has such a name now, and runs a program. */
bool comm_matches_process(const GArray *globs, pid_t pid);
