/* Closing a link waits for the kernel's grace periods, so threads do it side by side. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Of the links on one file. */
struct closings {
    _Atomic unsigned under_way;
    _Atomic uint64_t last_end_ns;
};

struct closer;

struct closer *closer_new(void);

/*
 * Any thread. Counts it among `closings`, and at last takes one off `open_links`, atomically. Both
 * may be NULL.
 */
void closer_add(struct closer *closer, int link, size_t probes, struct closings *closings,
                int *open_links);

/* What the kernel has spent on links with many probes since the last call. */
uint64_t closer_take_cpu_ns(struct closer *closer);

/* Waits until all are closed. */
void closer_free(struct closer *closer);

/* For a thread that takes probes off the targets, which may be keeping every core busy. */
void raise_thread_priority(void);
