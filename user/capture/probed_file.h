/*
 * A file that probes go on. They belong to its inode and would land in whatever is written to it
 * later. A read lease guards against that: a writer's open then waits until they are gone. One that
 * will not wait fails instead, so the lease is held only while nothing else protects a process.
 */
#pragma once

#include "capture/closer.h"

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* Other files only read it. */
struct probed_file {
    int fd;
    char path[32];      /* leads to this very inode */
    struct stat status; /* when it was opened */
    unsigned sets;      /* of probes on it, with those that are being removed */
    unsigned guards;
    bool
        has_lease; /* none is granted on another user's file without CAP_LEASE, or during a write */
    bool has_writer; /* as last seen */
    struct closings closings;
};

/* Opens the file of `fd` anew. NULL and errno if that fails. */
struct probed_file *probed_file_new(int fd);
void probed_file_unref(struct probed_file *file);

/* A set of probes is about to go on, or has wholly left. Each set holds a reference. */
void probed_file_add_set(struct probed_file *file);
void probed_file_remove_set(struct probed_file *file);

/* The lease is held while there are guards. */
void probed_file_add_guard(struct probed_file *file);
void probed_file_remove_guard(struct probed_file *file);

bool probed_file_is_deleted(const struct probed_file *file);

/* From the SIGCHLD that announces a writer until that has closed the file. */
bool probed_file_has_writer(struct probed_file *file);
