/* The running processes that the user has chosen: by id, name or cgroup, and their descendants. */
#pragma once

#include "session/session.h"
#include "session/targets.h"

struct chosen;

/* Completes the tracer's options, which must outlive it. It attaches nothing. */
struct chosen *chosen_find(struct session_options *options, const struct provider_host *host,
                           GError **error);
void chosen_free(struct chosen *chosen);

/* Those that were given by id (pid_t), and were still there. */
const GArray *chosen_ids(const struct chosen *chosen);

/* Makes targets of those that run now. BPF reports later ones. */
bool chosen_add(struct chosen *chosen, struct targets *targets, GError **error);

/* Nothing reports a process that is moved into the cgroup, so this looks for them now and then. */
void chosen_tick(struct chosen *chosen, struct targets *targets, uint64_t now_ns);

/* Whether no more can come. */
bool chosen_have_exited(const struct chosen *chosen, const struct targets *targets);

/* Whether a name was given, and no process has had it so far. */
bool chosen_are_awaited(const struct chosen *chosen, const struct targets *targets);

/* In a few words. Free with g_free. */
char *chosen_describe(const struct chosen *chosen, const struct targets *targets);

/* At the end: warns if no process had the name. */
void chosen_review(const struct chosen *chosen, const struct targets *targets);
