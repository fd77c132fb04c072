/*
 * Runs one of our helpers where it can load a target's libraries, and little else. It sees the
 * target's files, read-only, and has no network and no view of other processes. It runs as the
 * target's user, or as nobody if that is root, with no capabilities and no way to gain any.
 */
#pragma once

#include "base/error.h"

#include <sys/types.h>

#define SANDBOX_LIBRARY_FD 3

struct sandbox_request {
    pid_t pid;
    const char *helper;  /* its path among our own files */
    const char *library; /* its one argument: a path as the target knows it */
    int library_fd;      /* the file that the target has mapped, as SANDBOX_LIBRARY_FD */
    char *const *environment;
    unsigned time_limit_ms;
};

/* The user that a helper for this process would run as. */
bool sandbox_user(pid_t pid, uid_t *uid, GError **error);

/* What it printed, up to a few kilobytes, if it succeeded in time. That text is untrusted. */
char *sandbox_run(const struct sandbox_request *request, GError **error);
