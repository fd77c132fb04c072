/* A profile of the CPU samples and waits that arrive while it lasts, for a scrape. */
#pragma once

#include "event/event.h"

#define LIVE_PROFILE_STACKS_MAX 32768U

struct live_profile;

struct live_profile *live_profile_new(const struct catalog *catalog, bool is_paused);
void live_profile_free(struct live_profile *profile);

/* Wants every event. It takes none once it is being written. */
void live_profile_add(struct live_profile *profile, const struct event *event);

bool live_profile_is_empty(const struct live_profile *profile);

/* Works until that time, and gives the profile once all of it is written. Else NULL. */
GBytes *live_profile_write(struct live_profile *profile, bool has_waits, uint64_t until_ns);
