/* Closing a link waits for the kernel's grace periods, so threads do it side by side. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct closer;

struct closer *closer_new(void);

/* Takes one off `open_links` (if not NULL), atomically, once the link is closed. Any thread. */
void closer_add(struct closer *closer, int link, size_t probes, int *open_links);

/* Whether no link has been closing at any moment since then. */
bool closer_is_idle_since(struct closer *closer, uint64_t time_ns);

/* What the kernel has spent on links with many probes since the last call. */
uint64_t closer_take_cpu_ns(struct closer *closer);

/* Waits until all are closed. */
void closer_free(struct closer *closer);

/* For a thread that takes probes off the targets, which may be keeping every core busy. */
void raise_thread_priority(void);
