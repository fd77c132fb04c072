#include "session/unprobed.h"

#include "base/clock.h"
#include "base/each.h"
#include "base/invoker.h"
#include "gpu/shims.h"
#include "process/procfs.h"
#include "process/workload.h"

#define MAX_ANCESTORS 1024
#define SCAN_NS (500 * NS_PER_MS)

struct unprobed {
    const struct provider_host *host;
    GArray *providers;
    pid_t command;
    GHashTable *targets; /* by pid */
    struct object_cache *objects;
    uint64_t scanned_ns;
    bool got_channel;
};

static void send_about(const struct unprobed *unprobed, const struct target *target,
                       enum event_type type)
{
    sink_send(&unprobed->host->sink,
              &(struct event){.type = type, .process = target->process, .time_ns = monotonic_ns()});
}

static struct target *add(struct unprobed *unprobed, pid_t pid)
{
    g_autofree char *name = procfs_name(pid);
    struct workload workload = {0};

    workload_update(&workload, pid);
    struct process process = {name,           g_get_host_name(),  (uint32_t)pid,
                              monotonic_ns(), workload.container, workload.unit};
    struct target *target = g_new(struct target, 1);

    *target = (struct target){pid, catalog_add_process(unprobed->host->catalog, &process),
                              g_array_new(FALSE, FALSE, sizeof(struct mapping))};
    workload_clear(&workload);
    g_hash_table_insert(unprobed->targets, GINT_TO_POINTER(pid), target);
    send_about(unprobed, target, EVENT_PROCESS);
    return target;
}

static void forget(struct unprobed *unprobed, struct target *target, bool has_ended)
{
    PROVIDERS_CALL(unprobed->providers, forget, target);
    if (has_ended)
        send_about(unprobed, target, EVENT_PROCESS_EXIT);
    g_array_unref(target->mappings);
    g_free(target);
}

struct unprobed *unprobed_new(const struct provider_host *host, GArray *providers, pid_t command)
{
    struct unprobed *unprobed = g_new(struct unprobed, 1);

    *unprobed = (struct unprobed){host, providers, command, g_hash_table_new(NULL, NULL),
                                  .objects = object_cache_new()};
    add(unprobed, command);
    return unprobed;
}

void unprobed_free(struct unprobed *unprobed)
{
    if (!unprobed)
        return;
    unprobed_tick(unprobed);
    EACH_ENTRY (unprobed->targets, pid, target)
        forget(unprobed, target, false);
    g_hash_table_unref(unprobed->targets);
    object_cache_free(unprobed->objects);
    g_autofree char *apis = shims_api_names(" nor ");

    if (!unprobed->got_channel)
        host_warn(unprobed->host,
                  "no shim reported to kprof-bpf: the command used neither %s, cleared "
                  "its environment, or ran in a network namespace of its own",
                  apis);
    g_free(unprobed);
}

static uint64_t status_number(pid_t pid, const char *field)
{
    g_autofree char *text = process_status(pid, field);

    return text ? g_ascii_strtoull(text, NULL, 10) : UINT64_MAX;
}

/* A daemon has lost its parents, but only the command's user can have told it our address. */
static bool descends_from_command(const struct unprobed *unprobed, pid_t pid)
{
    if (status_number(pid, "Uid") == invoker().uid)
        return true;
    for (int i = 0; i < MAX_ANCESTORS && pid > 0 && pid != unprobed->command; i++)
        pid = (pid_t)status_number(pid, "PPid");
    return pid == unprobed->command;
}

static struct target *find_or_add(struct unprobed *unprobed, pid_t pid)
{
    struct target *target = g_hash_table_lookup(unprobed->targets, GINT_TO_POINTER(pid));
    g_autofree char *name = procfs_name(pid);

    /* A wrapper such as env or a script has gone on to the real program. */
    if (target && strcmp(catalog_process(unprobed->host->catalog, target->process)->name, name)) {
        forget(unprobed, target, true);
        return add(unprobed, pid);
    }
    return target || !descends_from_command(unprobed, pid) ? target : add(unprobed, pid);
}

static bool maps_object(const GArray *mappings, const struct object *object)
{
    for (guint i = 0; i < mappings->len; i++)
        if (g_array_index(mappings, struct mapping, i).object == object)
            return true;
    return false;
}

/* No probe tells of new libraries, and some of them do device work that no shim sees. */
static void scan(const struct unprobed *unprobed, struct target *target)
{
    GArray *mappings = process_mappings(target->pid, unprobed->objects, NULL);

    if (!mappings)
        return;
    g_autoptr(GArray) before = target->mappings;
    target->mappings = mappings;
    for (guint i = 0; i < mappings->len; i++) {
        struct object *object = g_array_index(mappings, struct mapping, i).object;

        if (object && !maps_object(before, object))
            PROVIDERS_CALL(unprobed->providers, mapped_unprobed, target, object, true);
    }
}

const struct target *unprobed_target(struct unprobed *unprobed, pid_t pid)
{
    struct target *target = find_or_add(unprobed, pid);

    if (target)
        scan(unprobed, target);
    unprobed->got_channel |= target != NULL;
    return target;
}

void unprobed_tick(struct unprobed *unprobed)
{
    if (monotonic_ns() > unprobed->scanned_ns + SCAN_NS) {
        EACH_ENTRY (unprobed->targets, pid, target)
            scan(unprobed, target);
        object_cache_trim(unprobed->objects);
        unprobed->scanned_ns = monotonic_ns();
    }
    EACH_ENTRY (unprobed->targets, pid, target) {
        if (process_live_thread(GPOINTER_TO_INT(pid)))
            continue;
        forget(unprobed, target, true);
        g_hash_table_iter_remove(entries_);
    }
}
