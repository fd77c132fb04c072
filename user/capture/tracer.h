/*
 * This folder talks to the kernel, and is the only user of libbpf. The tracer loads the BPF
 * programs, shares their tables and drains what they send. The linker (linker.h) puts those
 * programs on instructions. Neither knows what a probe means, so both serve every provider.
 */
#pragma once

#include "base/each.h"
#include "base/error.h"
#include "capture/ring.h"
#include "kprof/records.h"
#include "stack/stacks.h"

/* Programs that a run can do without, and so goes on if the kernel refuses them. */
enum tracer_extra {
    EXTRA_SAMPLES = 1,
    EXTRA_WAITS = 2,
};

struct tracer_options {
    enum kp_scope scope;
    const char *cgroup;   /* its folder, for KP_SCOPE_CGROUP */
    GArray *comm_globs;   /* struct kp_comm_glob, or NULL: the names that are traced */
    uint32_t named_flags; /* the kp_process_flags of a process that has one */
    size_t ring_bytes;    /* a power of two */
    unsigned extras;      /* enum tracer_extra: those that the run may need */
    bool avoids_uprobe_multi;
};

/* Shared with BPF: a store takes effect at once. */
struct tracer_tables {
    struct kp_hook *hooks;
    struct kp_site *sites;
    struct kp_fetch_list *fetch_lists;
    volatile struct kp_handler_starts *handler_starts;
    volatile uint8_t *enabled_groups;
    volatile uint8_t *groups_hit;
    volatile uint16_t *probed_files; /* counts, by inode number modulo KP_FILE_BUCKETS */

    /* Comes before any use of so many sites, or of one in Go. NULL if all is there. */
    bool (*extend)(void *self, uint32_t site_count, bool has_goroutines, GError **error);
    void *self;
};

struct tracer;

struct tracer *tracer_open(const struct tracer_options *options, GError **error);
void tracer_close(struct tracer *tracer);

const struct tracer_tables *tracer_tables(const struct tracer *tracer);
struct map_access tracer_maps(struct tracer *tracer);
void tracer_set_state(struct tracer *tracer, enum kp_state state);
/* The tool's own probe hits are ignored, except while it calibrates. */
void tracer_probe_self(struct tracer *tracer, bool is_probed);
bool tracer_uses_uprobe_multi(const struct tracer *tracer);
/* Whether BPF carries out the instructions that it can, to spare their single step. */
bool tracer_carries_out(const struct tracer *tracer);
/* Whether it sees mappings change by fexit programs, and not at the end of every system call. */
bool tracer_uses_fexit(const struct tracer *tracer);

/* The descriptor of a program. -1 if the kernel refuses it, or it is an extra not asked for. */
int tracer_probe_program(struct tracer *tracer, bool on_return, bool for_uprobe_multi);
int tracer_sampling_program(const struct tracer *tracer);

/* A process that is not there is not added by a change, since it has exited. */
bool tracer_add_process(struct tracer *tracer, pid_t pid, const struct kp_process *process);
bool tracer_read_process(struct tracer *tracer, pid_t pid, struct kp_process *process);
void tracer_change_process(struct tracer *tracer, pid_t pid, const struct kp_process *process);
void tracer_remove_process(struct tracer *tracer, pid_t pid);
/* BPF reports what the process does to these ranges. NULL for none. */
void tracer_watch_code(struct tracer *tracer, pid_t pid, const struct kp_probed_code *code);
GArray *tracer_process_ids(struct tracer *tracer);

/* Whether a forked child is known to have reached no breakpoint so far. */
bool tracer_finds_untrapped(struct tracer *tracer, pid_t pid);

/* Becomes readable, edge-triggered, when the ring wants draining before the reader's next step. */
int tracer_wakeup_fd(const struct tracer *tracer);

/*
 * Hands over every record (struct kp_header) that was begun before this call. Returns whether the
 * ring was so full that lifecycle records may have been lost.
 */
bool tracer_drain(struct tracer *tracer, record_handler *handle, void *self);

/* From another thread, often: empties the rings into memory while drains are held up. */
void tracer_spill(struct tracer *tracer);

/* Once the probes are gone: drains the ring and reports the calls that are still open. */
void tracer_flush(struct tracer *tracer, record_handler *handle, void *self);

/* Reports and frees the open calls of a dead process's goroutines. */
void tracer_flush_goroutines(struct tracer *tracer, pid_t pid, record_handler *handle, void *self);

/* Counts the limits that BPF has passed since the last call. */
void tracer_collect_limits(struct tracer *tracer, struct catalog *catalog);

/* What the watch on system calls, and the CPU samples, have cost the targets since the last call.
 */
uint64_t tracer_take_watch_cost_ns(struct tracer *tracer);
struct kp_sampling_costs tracer_take_sampling_costs(struct tracer *tracer);
