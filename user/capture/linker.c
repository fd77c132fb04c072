#include "capture/linker_private.h"

#include <stdatomic.h>
#include <unistd.h>

#define POLL_US 500
/* The kernel closes perf events one after another, and uprobe_multi links side by side. */
#define LEAVING_PERF_SETS 8
#define LEAVING_MULTI_SETS 128
#define THROTTLE_TIMEOUT_NS NS_PER_S

struct linker *linker_new(struct tracer *tracer, struct progress_listener listener)
{
    struct linker *linker = g_new0(struct linker, 1);

    linker->tracer = tracer;
    linker->closer = closer_new();
    linker->listener = listener;
    linker->placed = g_ptr_array_new();
    linker->leaving = g_ptr_array_new();
    g_mutex_init(&linker->lock);
    g_mutex_init(&linker->linking);
    return linker;
}

void linker_free(struct linker *linker)
{
    if (!linker)
        return;
    linker_await_removal(linker, NULL, 0, UINT64_MAX);
    closer_free(linker->closer);
    g_ptr_array_unref(linker->placed);
    g_ptr_array_unref(linker->leaving);
    g_mutex_clear(&linker->lock);
    g_mutex_clear(&linker->linking);
    g_free(linker);
}

void linker_set_control(struct linker *linker, struct link_control control)
{
    linker->control = control;
}

static void free_set(struct probe_set *set)
{
    g_autofree char *path = log_is_on() ? g_file_read_link(set->file->path, NULL) : NULL;

    for (guint i = 0; i < set->groups->len; i++) {
        uint16_t group = g_array_index(set->groups, uint16_t, i);

        tracer_tables(set->linker->tracer)->enabled_groups[group] = false;
        set->linker->group_is_taken[group] = false;
    }
    probe_set_guard(set, false);
    probed_file_remove_set(set->file);
    if (path && set->owner.pid != getpid())
        log_debug(LOG_PROBES,
                  "pid %d: closed its links on %s (%u were replaced earlier, to drop probes)",
                  set->owner.pid, path, set->pruned_links);
    g_array_unref(set->groups);
    g_ptr_array_unref(set->links);
    g_array_unref(set->left_out);
    g_free(set);
}

void linker_reap(struct linker *linker)
{
    for (guint i = linker->leaving->len; i-- > 0;)
        if (!g_atomic_int_get(&((struct probe_set *)linker->leaving->pdata[i])->open_links))
            free_set(g_ptr_array_remove_index_fast(linker->leaving, i));
}

static unsigned count_leaving_links(struct linker *linker, const struct probed_file *file,
                                    pid_t pid)
{
    unsigned count = 0;

    linker_reap(linker);
    for (guint i = 0; i < linker->leaving->len; i++) {
        struct probe_set *set = linker->leaving->pdata[i];

        if ((!file || set->file == file) && (!pid || set->owner.pid == pid))
            count += MAX(g_atomic_int_get(&set->open_links), 1);
    }
    return count;
}

void linker_await_removal(struct linker *linker, const struct probed_file *file, pid_t pid,
                          uint64_t timeout_ns)
{
    uint64_t start_ns = monotonic_ns();
    unsigned all = count_leaving_links(linker, file, pid);

    for (unsigned left = all; left && monotonic_ns() - start_ns < timeout_ns;
         left = count_leaving_links(linker, file, pid)) {
        linker_show_progress(linker, "removing probes", start_ns, 1 - (double)left / all);
        g_usleep(POLL_US);
    }
}

void linker_throttle(struct linker *linker)
{
    guint most = tracer_uses_uprobe_multi(linker->tracer) ? LEAVING_MULTI_SETS : LEAVING_PERF_SETS;
    uint64_t give_up_ns = monotonic_ns() + THROTTLE_TIMEOUT_NS;

    for (linker_reap(linker); linker->leaving->len > most && monotonic_ns() < give_up_ns;
         linker_reap(linker))
        g_usleep(POLL_US);
}

uint64_t linker_take_cpu_ns(struct linker *linker)
{
    return atomic_exchange(&linker->linking_ns, 0) + closer_take_cpu_ns(linker->closer);
}

void linker_shut_down(struct linker *linker)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&linker->lock);

    linker->is_shut = true;
    for (guint i = 0; i < linker->placed->len; i++)
        set_close_links(linker->placed->pdata[i]);
}
