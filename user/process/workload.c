#include "process/workload.h"

#include "process/process.h"

#include <string.h>

#define ID_DIGITS 64
#define SHORT_ID_DIGITS 12
#define LXC_PREFIX "lxc.payload."

/* Runtimes write ID, RUNTIME-ID, RUNTIME-ID.scope or SLICE:RUNTIME:ID. */
static char *container_of(const char *folder)
{
    size_t end = strlen(folder) - (g_str_has_suffix(folder, ".scope") ? strlen(".scope") : 0);
    size_t start = end;

    if (g_str_has_prefix(folder, LXC_PREFIX))
        return g_strdup(folder + strlen(LXC_PREFIX));
    while (start && g_ascii_isxdigit(folder[start - 1]))
        start--;
    /* conmon watches its container from outside. */
    if (end - start != ID_DIGITS || (start && !strchr("-:", folder[start - 1])) ||
        strstr(folder, "-conmon-"))
        return NULL;
    return g_strndup(folder + start, SHORT_ID_DIGITS);
}

/* The innermost of each counts. */
static struct workload parse_path(const char *path)
{
    g_auto(GStrv) folders = g_strsplit(path, "/", -1);
    struct workload workload = {0};

    for (char **folder = folders; *folder; folder++) {
        char *container = container_of(*folder);

        if (container) {
            workload_clear(&workload);
            workload.container = container;
        } else if (g_str_has_suffix(*folder, ".service") || g_str_has_suffix(*folder, ".scope")) {
            g_free(workload.unit);
            workload.unit = g_strdup(*folder);
        }
    }
    return workload;
}

/* A line is NUMBER:CONTROLLERS:PATH. Version 1's controllers may stop short of the unit. */
struct workload workload_parse(const char *cgroups)
{
    static const char *const hierarchies[] = {"", "name=systemd", "pids"};
    g_auto(GStrv) lines = g_strsplit(cgroups, "\n", -1);

    for (size_t i = 0; i < G_N_ELEMENTS(hierarchies); i++) {
        for (char **line = lines; *line; line++) {
            g_auto(GStrv) fields = g_strsplit(*line, ":", 3);

            if (g_strv_length(fields) == 3 && g_str_equal(fields[1], hierarchies[i]) &&
                !g_str_equal(fields[2], "/"))
                return parse_path(fields[2]);
        }
    }
    return (struct workload){0};
}

void workload_update(struct workload *workload, pid_t pid)
{
    g_autofree char *cgroups = process_file(pid, "cgroup");

    if (!cgroups)
        return;
    workload_clear(workload);
    *workload = workload_parse(cgroups);
}

struct workload workload_copy(const struct workload *workload)
{
    return (struct workload){g_strdup(workload->container), g_strdup(workload->unit)};
}

void workload_clear(struct workload *workload)
{
    g_clear_pointer(&workload->container, g_free);
    g_clear_pointer(&workload->unit, g_free);
}
