/* Several recordings as one stream of events, narrowed to a time, names and processes. */
#pragma once

#include "base/error.h"
#include "event/event.h"

#define REPLAY_EVERYTHING ((struct replay_filter){.to_ns = UINT64_MAX})

struct replay_filter {
    char **names; /* see selection_new */
    char **processes;
    char **hosts;
    bool has_from;    /* without it, a run counts from its last reset */
    uint64_t from_ns; /* both since the earliest start */
    uint64_t to_ns;
};

struct replay;

/* `paths` ends with NULL. */
struct replay *replay_open(char *const *paths, struct catalog *catalog, GError **error);
void replay_free(struct replay *replay);
typedef struct replay Replay;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Replay, replay_free)

/* What the recorded runs were given. False, and both 0, if they differ in that. */
bool replay_recorded_options(const struct replay *replay, uint64_t *warmup, uint64_t *iterations);
/* Whether a kill or a full disk ended any of them. */
bool replay_is_cut_off(const struct replay *replay);
/* Whether EVENT_OVERHEAD has CPU time. In older formats it has wall time where that is longer. */
bool replay_has_cpu_clock(const struct replay *replay);

/*
 * Once only. Sends whole runs, earliest first, and parts that follow one another as one run. A
 * single unfiltered one goes exactly as it was recorded. After a failure, what `sink` has gathered
 * must be thrown away.
 */
bool replay_send(struct replay *replay, const struct replay_filter *filter, struct sink sink,
                 GError **error);
