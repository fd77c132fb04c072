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
    pid_t untraced_child;
    uint64_t untraced_child_ns;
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

struct traced *traced_new(struct targets *targets, pid_t pid, const char *name);
void traced_free(struct targets *targets, struct traced *traced);

/* Plans and attaches what is new among the mappings. */
void traced_set_mappings(struct targets *targets, struct traced *traced, GArray *mappings);
bool traced_refresh(struct targets *targets, struct traced *traced, GError **error);

void traced_activate(struct targets *targets, struct traced *traced);
void traced_announce(struct targets *targets, struct traced *traced);
void traced_sample(struct targets *targets, const struct traced *traced);

/* Its program has ended, by an exit or an exec, or else tracing has. */
void traced_end_program(struct targets *targets, struct traced *traced, uint64_t exited_ns);
