/*
 * Links a few probes side by side, for a forked child. It has copies of its parent's breakpoints,
 * so a probe works as soon as the kernel has put it on its instruction's list. Only then does the
 * kernel wait some milliseconds for a grace period, in order to write breakpoints. In one link, the
 * probes after the first would be listed only after that wait.
 */
#pragma once

#include "capture/links.h"

#include <glib.h>

#define HEAD_START_PROBES 16

struct head_start_request {
    int program;
    const char *path;
    pid_t pid;
    const struct link_site *sites; /* on different instructions */
    size_t count;
    void (*on_listed)(void *self); /* once they all are, unless one has failed */
    void *self;
};

/* Its threads. Free with g_thread_pool_free. NULL if they cannot be made. */
GThreadPool *head_start_threads(void);

/* Gives `links` a descriptor or -errno for each site. Returns the CPU time that it took. */
uint64_t head_start_link(GThreadPool *threads, const struct head_start_request *request,
                         int *links);
