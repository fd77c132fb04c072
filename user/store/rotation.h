/*
 * --rotate cuts the stream of events into recordings. A cut adds an EVENT_STOP to one part, and to
 * the next an EVENT_START and the notes that still hold, all with the time of the cut. So each part
 * stands alone, and joining.h can take the cut out again.
 */
#pragma once

#include "base/error.h"
#include "event/event.h"

struct rotation_options {
    uint64_t every_ns; /* each of these three may be 0 */
    uint64_t bytes;
    uint64_t keep;
    void (*say)(const char *format, ...) G_GNUC_PRINTF(1, 2); /* may be NULL */
};

static inline bool rotation_is_on(const struct rotation_options *options)
{
    return options->every_ns || options->bytes;
}

struct rotation;

/* Numbers go on from the parts that are there. */
struct rotation *rotation_open(const char *path, const struct catalog *catalog,
                               const struct rotation_options *options, GError **error);

/* For one run. */
struct sink rotation_sink(struct rotation *rotation);

/* Whether it is time for a new part. After a failure that is every few seconds, until one opens. */
bool rotation_is_due(const struct rotation *rotation, uint64_t now_ns);
void rotation_cut(struct rotation *rotation, uint64_t now_ns);

/* About ten times a second. */
void rotation_tick(struct rotation *rotation, uint64_t now_ns);

/* As recorder_close. It tells of the first failure, even if later parts were written. */
bool rotation_close(struct rotation *rotation, bool is_given_up, GError **error);
