/* Reads one recording back into events. Every id and enum is checked before it is passed on. */
#pragma once

#include "base/error.h"
#include "base/place.h"
#include "event/event.h"

struct recording;

/* One EVENT_START and what follows it. A merged recording holds several. */
struct run {
    struct recording *recording;
    int64_t first_seq;
    int64_t last_seq;
    uint64_t wall_clock_ns;
    uint64_t start_ns;
    uint64_t skipped_ns; /* as in its EVENT_START */
    bool knows_skipped;  /* older formats do not say */
    uint64_t part;       /* as in its EVENT_START */
    uint64_t stop_ns;
    bool is_cut_off;   /* it has no EVENT_STOP, and stop_ns is when all was last saved */
    GArray *resets;    /* uint64_t times, in order */
    GArray *intervals; /* the same for its EVENT_INTERVAL */
};

void run_clear(void *run);

/* Trimming a run leaves these two as they are. Other runs of one host may have the same offset. */
static inline uint64_t run_clock_offset(const struct run *run)
{
    return run->wall_clock_ns - run->start_ns;
}

static inline uint64_t run_origin_ns(const struct run *run)
{
    return run->start_ns - run->skipped_ns;
}

struct recording_facts {
    const char *path;
    uint64_t warmup; /* the options of the run that made it */
    uint64_t iterations;
    GArray *runs; /* struct run: at least one */
};

/* Adds the recording's names and stacks to `catalog`; its events then come with those ids. */
struct recording *recording_open(const char *path, struct catalog *catalog, GError **error);
void recording_free(struct recording *recording);
typedef struct recording Recording;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Recording, recording_free)

const struct recording_facts *recording_facts(const struct recording *recording);

/* The number that --rotate gave the file. 0 for any other file, and one that is being written. */
uint64_t recording_part_number(const struct place *place);

/*
 * Sends the run's events as they were recorded. Read each run once: the checksum is judged after
 * the last, so use nothing that `sink` has gathered until all have succeeded.
 */
bool run_read(const struct run *run, struct sink sink, GError **error);

/* `runs` holds struct run. Fails if one is there twice; parts that do not overlap are distinct. */
bool runs_are_distinct(GPtrArray *runs, GError **error);
