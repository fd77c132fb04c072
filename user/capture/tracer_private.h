/* What the files that implement tracer.h share. */
#pragma once

#include "capture/late_maps.h"
#include "capture/tracer.h"
#include "kprof/comm.h"
#include "kprof/wall.h"

#include "tracer.skel.h"

/* Descriptors, or negative. */
struct handlers {
    int on_site;
    int on_return;
};

struct tracer {
    struct tracer_options options;
    struct tracer_bpf *bpf;
    struct handlers handlers;
    struct handlers perf_handlers; /* for perf events beside uprobe_multi; loaded on demand */
    unsigned extras;               /* those that the kernel took */
    bool uses_uprobe_multi;
    double system_call_cost_ns; /* on every system call, where there is no fexit */
    uint64_t swept_ns;          /* when old parked calls were last forgotten */
    struct late_maps *late_maps;
    struct tracer_tables tables;
    GHashTable *memories; /* struct bpf_map * to its mapping */

    struct ring *ring;
    struct ring *name_ring;
};

GArray *map_keys(const struct bpf_map *map);

/* Reading an iterator is what runs its program over the tasks. */
/* Appends what it writes to `output`, which may be NULL if that is nothing. */
void run_iterator(struct bpf_link *link, GByteArray *output);

static inline bool is_wall_program(const struct bpf_program *program)
{
    return g_str_has_prefix(bpf_program__name(program), "wall_");
}

/* Empties a sum that BPF adds to. */
static inline uint64_t take_sum(__u64 *sum)
{
    return __atomic_exchange_n(sum, 0, __ATOMIC_RELAXED);
}
