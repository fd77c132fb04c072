/* Finds the processes that the user names: by id, by cgroup, or all. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/* The process of a process or thread id, if it can be traced. */
bool procfs_resolve(pid_t id, pid_t *pid, GError **error);

/* Its short name, or "?" once it has gone. Free with g_free. */
char *procfs_name(pid_t pid);

/* Or 0 once it has gone. */
pid_t procfs_parent(pid_t pid);

/* Those (pid_t) that still run a program, without the tool itself. */
GArray *procfs_children(pid_t pid);
/* If not, that finds none. */
bool procfs_lists_children(void);

/* `tid` is stopped as it exits. Returns a thread that outlives it; 0 if the process ends too. */
pid_t procfs_surviving_thread(pid_t pid, pid_t tid);

/* The folder of a cgroup that is given as a folder, or as /proc/PID/cgroup writes it. */
char *procfs_cgroup_folder(const char *path, GError **error);

/* The ids (pid_t) of the processes in and below a cgroup folder, or with NULL of all. */
GArray *procfs_processes(const char *cgroup);
