/* --prometheus: serves /metrics and profiles from the tracing thread, in short turns that never
 * wait. */
#pragma once

#include "base/error.h"
#include "event/event.h"

struct metrics_server;

/* Takes "[ADDR:]PORT". Refuses a bad address or a taken port, so call it before the attach. */
struct metrics_server *metrics_server_open(const char *address, struct catalog *catalog,
                                           GError **error);
void metrics_server_close(struct metrics_server *server);

/* "http://127.0.0.1:9464/metrics", with the port that was chosen if 0 was asked for. */
const char *metrics_server_url(const struct metrics_server *server);

/* Wants every event. */
struct sink metrics_server_sink(struct metrics_server *server);

/* Until this says so, a profile without samples is refused, as it would pass for idle targets. */
void metrics_server_set_sampling(struct metrics_server *server, bool is_sampling);

/* Call it at least twenty times a second. It works for a few milliseconds at most. */
void metrics_server_serve(struct metrics_server *server);
