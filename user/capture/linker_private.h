/* What linker.c and pruning.c share with probe_set.c, which both call. */
#pragma once

#include "base/clock.h"
#include "base/log.h"
#include "capture/closer.h"
#include "capture/links.h"
#include "capture/probe_set.h"

#define QUIET_PROGRESS_NS (300 * NS_PER_MS)

struct link {
    int fd;
    uint16_t group;
    GArray *probes;   /* struct probe: all return probes, or none */
    bool was_hit;     /* or another link of its group was */
    unsigned version; /* as given to linker_prune when `waste` was worked out */
    uint64_t waste;   /* the hits of its unwanted probes, plus one for each */
};

struct probe_set {
    struct linker *linker;
    struct probed_file *file;
    struct probe_owner owner;
    bool uses_uprobe_multi;
    int programs[2]; /* by on_return */
    bool is_guarded;
    bool was_in_time;
    uint64_t opened_ns;
    int open_links; /* atomic; with those that are being closed */

    /* Under the linker's lock. */
    GArray *groups; /* uint16_t */
    GPtrArray *links;
    GArray *left_out; /* struct probe */
    bool is_leaving;
    unsigned pruned_links;
};

struct linker {
    struct tracer *tracer;
    struct closer *closer;
    struct progress_listener listener;
    struct link_control control;
    GPtrArray *leaving; /* struct probe_set */
    uint16_t last_group;
    bool group_is_taken[KP_MAX_LINK_GROUPS];

    GMutex lock; /* never held over a system call */
    GPtrArray *placed;
    bool is_shut;

    GMutex linking; /* so that generations are in the order in which the kernel got the links */
    uint32_t generation;
    _Atomic uint64_t linking_ns; /* CPU time, for running processes */
};

static inline bool linker_wants(const struct linker *linker, const struct probe *probe)
{
    return !linker->control.is_wanted || linker->control.is_wanted(linker->control.self, probe);
}

static inline void linker_show_progress(const struct linker *linker, const char *what,
                                        uint64_t since_ns, double fraction)
{
    if (linker->listener.show && monotonic_ns() - since_ns > QUIET_PROGRESS_NS)
        linker->listener.show(what, fraction);
}

/* Adds one link with these probes to the set. 0 or -errno. */
int set_add_link(struct probe_set *set, uint16_t group, const struct probe *probes, size_t count);

/* It must no longer be among the set's links. */
void set_close_link(struct probe_set *set, struct link *link);

/* With the lock held. */
void set_close_links(struct probe_set *set);

/* Places those that are wanted, in new link groups, and notes the others as left out. */
int set_place(struct probe_set *set, struct probe *probes, size_t count, bool in_waves);
