/*
 * The probes of one process. They follow what it maps: a hook has them only while all its sites are
 * plain code there, the same as in the file, and not also mapped as data.
 */
#pragma once

#include "select/obstacles.h"

struct attach_context {
    struct linker *linker;
    struct tracer *tracer;
    struct planner *planner;
    const struct provider_host *host;
    bool probes_mapped_data;
};

/* A process as it was last looked at. It must outlive its attachments. */
struct process_view {
    char *name;
    struct address_space space;
    uint64_t read_ns;  /* when the reading of `space` began */
    GHashTable *plans; /* by object, for the files of its code */
    bool is_held;      /* it waits while its probes change */
    bool is_starting;  /* so files of its last program may be mapped again at once */
};

/* Whether the change lies in the loaded image of that file, or with NULL of any file. */
bool images_hold(const GArray *code, const struct object *object, const struct kp_change *change);

struct attachments;

struct attachments *attachments_new(const struct attach_context *context, pid_t pid,
                                    const struct process_view *view);
void attachments_free(struct attachments *attachments);

/* The process has exited, so no writer need wait for its probes to leave. */
void attachments_unguard(struct attachments *attachments);

/* It has made a child, traced or not. */
void attachments_note_fork(struct attachments *attachments);

/* A forked child has its parent's breakpoints, and the obstacles that its parent had. */
void attachments_inherit(struct attachments *child, const struct attachments *parent,
                         uint64_t forked_ns);

/* After a child's first update: whether it is known to have missed none of the plan's calls. */
bool attachments_were_in_time(const struct attachments *attachments, const struct plan *plan);

/* The process has a new program. */
void attachments_start_over(struct attachments *attachments);

/*
 * Brings the probes in line with the view and the plans, without a gap for those that stay. Adds
 * the plans that gained some, other than a child's copies, to `newly_probed`, which may be NULL. A
 * failure becomes a warning.
 */
void attachments_update(struct attachments *attachments, GPtrArray *newly_probed);

/* Notes what the process has just done to its mappings. An update must follow. */
void attachments_note_change(struct attachments *attachments, const struct kp_lifecycle *change);

/* For a held process: waits until the probes that were removed for its safety are gone. */
void attachments_await_removal(struct attachments *attachments);

/* Whether the plan has probes in the process that a writer of its file did not wait for. */
bool attachments_are_exposed(const struct attachments *attachments, const struct plan *plan);

/* Takes our breakpoints out of code that the process has moved. See moved_code.c. */
void attachments_restore_copies(struct attachments *attachments);
bool attachments_had_copied_breakpoint(const struct attachments *attachments, uint64_t address);

/* Takes out the probes that a shim makes needless, and puts back those that it no longer does. */
void attachments_serve(struct attachments *attachments, const struct served *served);

/* Attaches a process's plans anew, tied to this thread of it. */
void attachments_renew(struct attachments *attachments, pid_t anchor);

/* The thread that the probes are tied to. */
pid_t attachments_anchor(const struct attachments *attachments);

bool attachments_are_empty(const struct attachments *attachments);
