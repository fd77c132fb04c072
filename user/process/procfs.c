#include "process/procfs.h"

#include "process/process.h"

#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#define CHILDREN_READS 8

bool procfs_resolve(pid_t id, pid_t *pid, GError **error)
{
    g_autofree char *status = process_status_text(id);

    *pid = (pid_t)status_integer(status, "Tgid");
    if (!*pid)
        return fail(error, "no such process: %d; find its id with `pgrep NAME`", id);
    if (*pid == getpid())
        return fail(error, "process %d is kprof-bpf itself; give the id of another", id);
    if (!process_live_thread(*pid))
        return fail(error, "process %d has exited, or is a kernel thread; give the id of another",
                    id);
    return true;
}

char *procfs_name(pid_t pid)
{
    g_autofree char *name = process_file(pid, "comm");

    return name && *name ? g_strndup(name, strlen(name) - 1) : g_strdup("?");
}

pid_t procfs_parent(pid_t pid)
{
    g_autofree char *status = process_status_text(pid);

    return (pid_t)status_integer(status, "PPid");
}

/* The kernel can skip a child if another exits during the read, so it is read until it holds still.
 */
static char *list_children(pid_t pid, pid_t thread)
{
    g_autofree char *name = g_strdup_printf("task/%d/children", thread);
    char *list = process_file(pid, name);

    for (int reads = 1; list && *list && reads < CHILDREN_READS; reads++) {
        g_autofree char *earlier = list;

        list = process_file(pid, name);
        if (g_strcmp0(list, earlier) == 0)
            break;
    }
    return list;
}

bool procfs_lists_children(void)
{
    return g_file_test("/proc/thread-self/children", G_FILE_TEST_EXISTS);
}

GArray *procfs_children(pid_t pid)
{
    g_autoptr(GArray) threads = process_threads(pid);
    GArray *children = g_array_new(FALSE, FALSE, sizeof(pid_t));

    for (const pid_t *thread = (pid_t *)threads->data; *thread; thread++) {
        g_autofree char *list = list_children(pid, *thread);
        char *next = list;

        for (pid_t child; list && (child = (pid_t)strtol(next, &next, 10));)
            if (child != getpid() && process_live_thread(child))
                g_array_append_val(children, child);
    }
    return children;
}

pid_t procfs_surviving_thread(pid_t pid, pid_t tid)
{
    g_autofree char *call = process_file(tid, "syscall");

    if (!call || strtol(call, NULL, 10) != SYS_exit)
        return 0;
    g_autoptr(GArray) threads = process_threads(pid);
    for (const pid_t *thread = (pid_t *)threads->data; *thread; thread++)
        if (*thread != tid && process_live_thread(*thread) == *thread)
            return *thread;
    return 0;
}

char *procfs_cgroup_folder(const char *path, GError **error)
{
    static const char *const roots[] = {"", "/sys/fs/cgroup/", "/sys/fs/cgroup/unified/"};

    for (size_t i = 0; i < G_N_ELEMENTS(roots); i++) {
        g_autofree char *folder =
            g_strconcat(roots[i], g_str_has_prefix(path, "0::") ? path + 3 : path, NULL);
        struct statfs system;

        if (statfs(folder, &system) == 0 && system.f_type == CGROUP2_SUPER_MAGIC &&
            g_file_test(folder, G_FILE_TEST_IS_DIR))
            return g_steal_pointer(&folder);
    }
    fail(error, "no such cgroup: %s; give a version 2 cgroup as /proc/PID/cgroup shows it", path);
    return NULL;
}

static void add_id(GArray *pids, const char *text)
{
    pid_t pid = (pid_t)strtol(text, NULL, 10);

    /* Our own children are helpers, which join their target's cgroup. */
    if (pid > 0 && pid != getpid() && procfs_parent(pid) != getpid())
        g_array_append_val(pids, pid);
}

static void add_members(GArray *pids, const char *folder)
{
    g_autofree char *list = g_build_filename(folder, "cgroup.procs", NULL);
    g_autofree char *text = NULL;

    if (!g_file_get_contents(list, &text, NULL, NULL))
        return;
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++)
        add_id(pids, *line);

    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    for (const char *name = NULL; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *child = g_build_filename(folder, name, NULL);

        add_members(pids, child);
    }
}

GArray *procfs_processes(const char *cgroup)
{
    GArray *pids = g_array_new(FALSE, FALSE, sizeof(pid_t));

    if (cgroup) {
        add_members(pids, cgroup);
        return pids;
    }
    g_autoptr(GDir) entries = g_dir_open("/proc", 0, NULL);
    for (const char *name = NULL; entries && (name = g_dir_read_name(entries));)
        add_id(pids, name);
    return pids;
}
