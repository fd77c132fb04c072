#include "session/chosen.h"

#include "base/clock.h"
#include "base/text.h"
#include "process/comm.h"
#include "process/process.h"
#include "process/procfs.h"

#include <errno.h>
#include <poll.h>
#include <sys/pidfd.h>
#include <unistd.h>

#define CGROUP_SCAN_NS NS_PER_S

struct chosen {
    const struct session_options *options;
    const struct provider_host *host;
    GArray *pids;        /* pid_t */
    GArray *exits;       /* struct pollfd: their pidfds */
    const GArray *globs; /* struct kp_comm_glob */
    char *cgroup;
    uint64_t scanned_ns;
};

static pid_t pid_at(const GArray *pids, guint index)
{
    return g_array_index(pids, pid_t, index);
}

static bool watch_exit(struct chosen *chosen, pid_t pid, GError **error)
{
    for (guint i = 0; i < chosen->pids->len; i++)
        if (pid_at(chosen->pids, i) == pid)
            return true;
    /* Unlike its id, a pidfd cannot come to mean another process. */
    struct pollfd exit = {.fd = pidfd_open(pid, 0), .events = POLLIN};
    if (exit.fd < 0)
        return errno == ESRCH || fail(error, "cannot watch process %d: %s", pid, g_strerror(errno));
    g_array_append_val(chosen->pids, pid);
    g_array_append_val(chosen->exits, exit);
    return true;
}

/* A list from pgrep is out of date as soon as it is made, and may hold the tool itself. */
static bool find_by_id(struct chosen *chosen, GError **error)
{
    const GArray *ids = chosen->options->pids;
    g_autoptr(GString) skipped = g_string_new(NULL);

    for (guint i = 0; i < ids->len; i++) {
        pid_t pid = 0;

        if (!procfs_resolve(pid_at(ids, i), &pid, ids->len == 1 ? error : NULL)) {
            if (ids->len == 1)
                return false;
            if (pid != getpid())
                g_string_append_printf(skipped, "%s%d", skipped->len ? ", " : "", pid_at(ids, i));
        } else if (!watch_exit(chosen, pid, error)) {
            return false;
        }
    }
    if (ids->len && !chosen->pids->len)
        return fail(error, "no such processes: none of those given runs a program; -n NAME finds "
                           "them by name, and waits for them");
    if (skipped->len)
        host_warn(chosen->host, "-p goes on without %s: exited, or a kernel thread", skipped->str);
    return true;
}

static void warn_of_cut_names(const struct chosen *chosen)
{
    for (char *const *name = chosen->options->names; name && *name; name++)
        if (comm_is_cut(*name))
            host_warn(chosen->host,
                      "Linux keeps only the first %d bytes of a name, so -n '%s' takes every "
                      "process whose name begins with '%.*s'",
                      KP_NAME_BYTES - 1, *name, KP_NAME_BYTES - 1, *name);
}

static void close_pidfd(gpointer exit)
{
    close(((struct pollfd *)exit)->fd);
}

static uint32_t process_flags(const struct session_options *options)
{
    return options->follows && options->tracer.scope == KP_SCOPE_LISTED ? KP_PROCESS_FOLLOW : 0;
}

struct chosen *chosen_find(struct session_options *options, const struct provider_host *host,
                           GError **error)
{
    struct chosen *chosen = g_new(struct chosen, 1);
    const char *cgroup = options->tracer.cgroup;

    *chosen = (struct chosen){
        .options = options,
        .host = host,
        .pids = g_array_new(FALSE, FALSE, sizeof(pid_t)),
        .exits = g_array_new(FALSE, FALSE, sizeof(struct pollfd)),
        .globs = options->tracer.comm_globs,
    };
    g_array_set_clear_func(chosen->exits, close_pidfd);
    if ((cgroup && !(chosen->cgroup = procfs_cgroup_folder(cgroup, error))) ||
        !find_by_id(chosen, error)) {
        chosen_free(chosen);
        return NULL;
    }
    options->tracer.cgroup = chosen->cgroup;
    warn_of_cut_names(chosen);
    options->tracer.named_flags = process_flags(options);
    return chosen;
}

void chosen_free(struct chosen *chosen)
{
    if (!chosen)
        return;
    g_array_unref(chosen->pids);
    g_array_unref(chosen->exits);
    g_free(chosen->cgroup);
    g_free(chosen);
}

const GArray *chosen_ids(const struct chosen *chosen)
{
    return chosen->pids;
}

static void add_all_in_scope(struct chosen *chosen, struct targets *targets)
{
    g_autoptr(GArray) pids = procfs_processes(chosen->cgroup);

    /* One that cannot be read is a kernel thread, or has just exited. */
    for (guint i = 0; i < pids->len; i++)
        if (!targets_has(targets, pid_at(pids, i)))
            targets_add(targets, pid_at(pids, i), 0, NULL);
    chosen->scanned_ns = monotonic_ns();
}

/* One that has exited meanwhile is no failure. */
static bool add_one(const struct chosen *chosen, struct targets *targets, pid_t pid, GArray *added,
                    GError **error)
{
    g_autoptr(GError) cause = NULL;

    if (targets_is_watched(targets, pid))
        return true;
    if (targets_add(targets, pid, process_flags(chosen->options), &cause))
        g_array_append_val(added, pid);
    else if (process_live_thread(pid))
        return fail(error, "%s", cause->message);
    return true;
}

/* The user gave no id for it, so the run goes on without one that cannot be read. */
static void add_found(const struct chosen *chosen, struct targets *targets, pid_t pid,
                      GArray *added)
{
    g_autoptr(GError) error = NULL;

    if (!add_one(chosen, targets, pid, added, &error))
        host_warn(chosen->host, "%s", error->message);
}

/* Adding takes time, so each is checked just before: its id may be another's by then. */
static void add_by_name(const struct chosen *chosen, struct targets *targets, GArray *added)
{
    g_autoptr(GArray) pids = procfs_processes(NULL);

    for (guint i = 0; i < pids->len; i++)
        if (comm_matches_process(chosen->globs, pid_at(pids, i)))
            add_found(chosen, targets, pid_at(pids, i), added);
}

/* BPF knows each parent before its children are listed, so none is born unseen in between. */
static void add_descendants(const struct chosen *chosen, struct targets *targets, GArray *added)
{
    if (!procfs_lists_children())
        host_warn(chosen->host,
                  "this kernel lacks CONFIG_PROC_CHILDREN, so --children finds only those that "
                  "begin from now on; give the others by -p, -n or --cgroup");
    for (guint i = 0; i < added->len; i++) {
        g_autoptr(GArray) children = procfs_children(pid_at(added, i));

        for (guint j = 0; j < children->len; j++)
            if (procfs_parent(pid_at(children, j)) == pid_at(added, i))
                add_found(chosen, targets, pid_at(children, j), added);
    }
}

static void mention_children(const struct chosen *chosen, const struct targets *targets,
                             const GArray *added)
{
    g_autofree char *example = NULL;
    unsigned count = 0;

    for (guint i = 0; i < added->len; i++) {
        g_autoptr(GArray) children = procfs_children(pid_at(added, i));

        for (guint j = 0; j < children->len; j++) {
            pid_t child = pid_at(children, j);

            if (!targets_is_watched(targets, child) && !count++) {
                g_autofree char *name = procfs_name(child);

                example = g_strdup_printf("%s (pid %d)", name, child);
            }
        }
    }
    if (count == 1)
        host_warn(chosen->host, "the child process %s is not traced; --children adds it", example);
    else if (count)
        host_warn(chosen->host,
                  "%u child processes are not traced, such as %s; --children adds them", count,
                  example);
}

bool chosen_add(struct chosen *chosen, struct targets *targets, GError **error)
{
    g_autoptr(GArray) added = g_array_new(FALSE, FALSE, sizeof(pid_t));

    if (chosen->options->tracer.scope != KP_SCOPE_LISTED)
        add_all_in_scope(chosen, targets);
    for (guint i = 0; i < chosen->pids->len; i++)
        if (!add_one(chosen, targets, pid_at(chosen->pids, i), added, error))
            return false;
    if (chosen->globs->len)
        add_by_name(chosen, targets, added);
    if (chosen->options->takes_children)
        add_descendants(chosen, targets, added);
    else
        mention_children(chosen, targets, added);
    return true;
}

void chosen_tick(struct chosen *chosen, struct targets *targets, uint64_t now_ns)
{
    if (chosen->cgroup && now_ns - chosen->scanned_ns > CGROUP_SCAN_NS)
        add_all_in_scope(chosen, targets);
}

bool chosen_have_exited(const struct chosen *chosen, const struct targets *targets)
{
    GArray *exits = chosen->exits;

    return exits->len && poll((struct pollfd *)exits->data, exits->len, 0) == (int)exits->len &&
           !(chosen->options->follows && targets_count_running(targets));
}

bool chosen_are_awaited(const struct chosen *chosen, const struct targets *targets)
{
    return chosen->globs->len && !targets_have_had_any(targets);
}

static char *quote_names(const struct chosen *chosen)
{
    g_autofree char *names = g_strjoinv("' or '", chosen->options->names);

    return g_strdup_printf("'%s'", names);
}

static char *describe_by_name(const struct chosen *chosen, unsigned count)
{
    g_autofree char *names = quote_names(chosen);
    g_autofree char *number = text_count(count);

    return g_strdup_printf("the processes named %s%s (%s%s)", names,
                           chosen->options->takes_children ? " and their descendants" : "",
                           count ? number : "none", count ? " now" : " yet");
}

char *chosen_describe(const struct chosen *chosen, const struct targets *targets)
{
    unsigned count = targets_count_running(targets);

    if (chosen->cgroup)
        return g_strdup_printf("the processes in %s", chosen->cgroup);
    if (chosen->globs->len)
        return describe_by_name(chosen, count);
    if (!chosen->pids->len)
        return g_strdup("all processes");
    if (chosen->pids->len > 1)
        return g_strdup_printf("%u processes", count);
    g_autofree char *name = procfs_name(pid_at(chosen->pids, 0));

    if (count <= 1)
        return g_strdup_printf("%s (pid %d)", name, pid_at(chosen->pids, 0));
    return g_strdup_printf("%s (pid %d) and %u descendant%s", name, pid_at(chosen->pids, 0),
                           count - 1, count > 2 ? "s" : "");
}

void chosen_review(const struct chosen *chosen, const struct targets *targets)
{
    if (!chosen_are_awaited(chosen, targets))
        return;
    g_autofree char *names = quote_names(chosen);

    host_warn(chosen->host, "no process was named %s; " COMM_ADVICE, names);
}
