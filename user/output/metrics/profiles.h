/* Requests for a profile, as Go's net/http/pprof takes them. Each waits while its profile fills. */
#pragma once

#include "event/event.h"

#define PROFILE_PATH "/debug/pprof/profile"

struct evhttp_request;
struct profiles;

struct profiles *profiles_new(const struct catalog *catalog);
/* Before the connections are freed. */
void profiles_free(struct profiles *profiles);

/* For evhttp_set_cb; `self` is the struct profiles. */
void profiles_take_request(struct evhttp_request *request, void *self);

/* Wants every event. */
void profiles_add(struct profiles *profiles, const struct event *event);

/* Writes those that are due, until that time, and answers those that are finished. */
void profiles_work(struct profiles *profiles, bool is_sampling, uint64_t until_ns);
