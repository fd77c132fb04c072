/* The container and the systemd unit that a process runs in, as its cgroup's path tells them. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Each is NULL if there is none. */
struct workload {
    char *container; /* an id of 12 digits, as `docker ps` and `crictl ps` show it; LXC's name */
    char *unit;      /* in a container, only one of that container's own systemd */
};

/* From the text of /proc/PID/cgroup. */
struct workload workload_parse(const char *cgroups);

/* Leaves it as it is if the process has gone. */
void workload_update(struct workload *workload, pid_t pid);

struct workload workload_copy(const struct workload *workload);
void workload_clear(struct workload *workload);
