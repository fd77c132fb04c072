/* Probes on one file that start and stop counting together. */
#pragma once

#include "capture/linker.h"

/* Whose probes they are. */
struct probe_owner {
    pid_t pid;
    pid_t anchor;    /* a live thread of it */
    bool is_running; /* it does not wait for them, so writers of the file must */
    bool in_waves;
    uint64_t copied_ns; /* since when it has run with its parent's breakpoints only; or 0 */
};

struct probe_set;

/*
 * The probes must be in the order of their offsets, and count from probe_set_open on. NULL without
 * an error if the process has gone.
 */
struct probe_set *probe_set_attach(struct linker *linker, struct probed_file *file,
                                   struct probe *probes, size_t count, struct probe_owner owner,
                                   GError **error);
void probe_set_open(struct probe_set *set);

/* When it began to count. */
uint64_t probe_set_opened_ns(const struct probe_set *set);

/* With `copied_ns`: whether the child is known to have passed none of the probes before that. */
bool probe_set_was_in_time(const struct probe_set *set);

/* Describes its links in the debug log. `path` names its file. */
void probe_set_log(struct probe_set *set, const char *path, bool replaces_another);

/* A child has inherited its breakpoints, so those that are unwanted cost even if it hits none. */
void probe_set_note_fork(struct probe_set *set);

/* Whether writers of the file are to wait until this set has left. Returns whether they will. */
bool probe_set_guard(struct probe_set *set, bool is_guarded);

/* Stops counting at once; the probes leave in the background. */
void probe_set_free(struct probe_set *set);

/*
 * Frees a set that a newer one has replaced. It counts until its probes have left, for a thread
 * that passed the newer probe just before that was opened.
 */
void probe_set_retire(struct probe_set *set);
