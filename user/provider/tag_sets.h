/*
 * Gives each set of tags its label. Every call may bring a new one, as with the texts of queries,
 * so there is a limit. Past it a call still gets its own if it may be listed among the slowest.
 */
#pragma once

#include "event/event.h"

struct tag_sets;

/* So does any call longer than `kept_above_ns`, unless that is 0: --only-slow records those. */
struct tag_sets *tag_sets_new(struct catalog *catalog, uint64_t kept_above_ns, struct sink next);
void tag_sets_free(struct tag_sets *sets);

/* Passes events on to `next`. After a reset, other calls are the slowest. */
struct sink tag_sets_sink(struct tag_sets *sets);

/* `text` is as in call_event.tags, and `call` is the EVENT_CALL that it belongs to. */
uint32_t tag_sets_label(struct tag_sets *sets, const char *text, const struct event *call);
