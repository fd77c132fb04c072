/* One traced process, for the files that implement targets.h. */
#pragma once

#include "session/targets.h"

struct traced {
    struct target target;
    char *name;
    struct attachments *attachments; /* NULL in a wide scope */
    GHashTable *plans;               /* by object, for the files that it maps now */
    bool is_held;
    /* In a wide scope most processes map nothing of interest, and cost no more than this entry. */
    bool is_active;
    bool is_announced;
    bool has_go;
    bool has_loader;
    unsigned loader_hits;
    uint64_t exited_ns;
    GArray *untraced_children;  /* pid_t: may still have the probes that they inherited */
    uint64_t untraced_child_ns; /* when the first of them began */
    bool has_sent;
    uint64_t cpu_ns;
};

struct targets {
    struct targets_tools tools;
    struct object_cache *objects;
    struct attachments *everywhere; /* in a wide scope */
    struct sampler *sampler;
    GHashTable *by_pid;
    GHashTable *stopped_loaders; /* thread to process */
    struct traced *last_sender;
    const struct traced *first_mapper;
    bool has_hooks;
    bool is_counting; /* so code that gets its probes now may have been missed */
    bool is_detached;
};

#define EACH_TRACED(targets, traced)                                                               \
    GHashTableIter each_;                                                                          \
    g_hash_table_iter_init(&each_, (targets)->by_pid);                                             \
    for (struct traced * (traced) = NULL; g_hash_table_iter_next(&each_, NULL, (void **)&(traced));)

struct traced *targets_find(const struct targets *targets, pid_t pid);

/* Each forgets an earlier process with the same id. */
struct traced *targets_insert(struct targets *targets, pid_t pid, const char *name);
struct traced *targets_insert_running(struct targets *targets, pid_t pid);

void targets_warn(const struct targets *targets, const char *text);

struct traced *traced_new(struct targets *targets, pid_t pid, const char *name);
void traced_free(struct targets *targets, struct traced *traced);

/* Plans and attaches what is new among the mappings. */
void traced_set_mappings(struct targets *targets, struct traced *traced, GArray *mappings);
bool traced_refresh(struct targets *targets, struct traced *traced, GError **error);

/* Replaces its links with new ones, tied to that thread. */
void traced_renew_probes(struct targets *targets, struct traced *traced, pid_t anchor);
void traced_relieve_children(struct targets *targets, struct traced *traced, uint64_t now_ns);

void traced_activate(struct targets *targets, struct traced *traced);
void traced_announce(struct targets *targets, struct traced *traced);
void traced_sample(struct targets *targets, const struct traced *traced);

/* Its program has ended, by an exit or an exec, or else tracing has. */
void traced_end_program(struct targets *targets, struct traced *traced, uint64_t exited_ns);
