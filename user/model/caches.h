/* Hits, misses and evictions by cache name. */
#pragma once

#include "model/report.h"
#include "model/table.h"

struct keyed_table caches_new(void);
void caches_add(struct keyed_table *caches, const struct event *event);
void caches_report(const struct keyed_table *caches, struct report *report);
