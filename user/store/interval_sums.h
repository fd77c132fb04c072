/* Adds up the events of one interval of --only-slow: which belong together, and how they add. */
#pragma once

#include "event/event.h"

struct interval_sums;

/* `splits` are the enum split to keep apart. */
struct interval_sums *interval_sums_new(struct catalog *catalog, unsigned splits, bool keeps_lines,
                                        struct sink next);
void interval_sums_free(struct interval_sums *sums);

/* False for a type of event that is not added up. */
bool interval_sums_add(struct interval_sums *sums, const struct event *event);

/* How many events they will make, and about how much room those take in a recording. */
unsigned interval_sums_count(const struct interval_sums *sums);
uint64_t interval_sums_bytes(const struct interval_sums *sums);

/* Sends all, and forgets them. */
void interval_sums_send(struct interval_sums *sums, uint64_t start_ns, uint64_t end_ns);
/* Only those of memory: what a process held must be known before its exit is. */
void interval_sums_send_memory(struct interval_sums *sums, uint64_t start_ns);
