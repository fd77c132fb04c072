#include "capture/features.h"
#include "capture/linker_private.h"

#include <errno.h>
#include <linux/capability.h>

/* The kernel's own code for an instruction that it cannot probe; errno.h does not have it. */
#define ENOTSUPP 524
/*
 * In one link group. Replacing such a link takes 3 ms; smaller ones would be so many that a killed
 * tool, which closes them one by one, would take long to go.
 */
#define GROUP_PROBES 256

void set_close_link(struct probe_set *set, struct link *link)
{
    closer_add(set->linker->closer, link->fd, link->probes->len, &set->file->closings,
               &set->open_links);
    g_array_unref(link->probes);
    g_free(link);
}

void set_close_links(struct probe_set *set)
{
    for (guint i = 0; i < set->links->len; i++)
        set_close_link(set, set->links->pdata[i]);
    g_ptr_array_set_size(set->links, 0);
}

static int make_link(const struct probe_set *set, uint16_t group, const struct probe *probes,
                     size_t count)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&set->linker->linking);
    g_autofree struct link_site *sites = g_new(struct link_site, count);
    union kp_cookie cookie = {.group = group, .generation = ++set->linker->generation};
    const char *path = set->file->path;
    bool on_return = probes->on_return;

    for (size_t i = 0; i < count; i++) {
        cookie.site = probes[i].site;
        sites[i] = (struct link_site){probes[i].offset, probes[i].semaphore_offset, cookie.bits};
    }
    uint64_t before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    int fd =
        set->uses_uprobe_multi
            ? link_many(set->programs[on_return], path, sites, count, on_return, set->owner.pid)
            : link_one(set->programs[on_return], path, sites, on_return, set->owner.anchor);

    if (set->owner.is_running)
        set->linker->linking_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
    return fd;
}

int set_add_link(struct probe_set *set, uint16_t group, const struct probe *probes, size_t count)
{
    int fd = make_link(set, group, probes, count);

    if (fd < 0)
        return fd;
    struct link *link = g_new(struct link, 1);
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&set->linker->lock);

    *link = (struct link){fd, group, g_array_sized_new(FALSE, FALSE, sizeof(*probes), (guint)count),
                          .version = UINT_MAX};
    g_array_append_vals(link->probes, probes, (guint)count);
    g_atomic_int_inc(&set->open_links);
    if (!set->is_leaving && !set->linker->is_shut) {
        g_ptr_array_add(set->links, link);
        return 0;
    }
    set_close_link(set, link);
    return -ECANCELED;
}

/* 0 or -errno. One bad instruction fails a whole link, so a failed one is halved to find it. */
static int link_range(struct probe_set *set, uint16_t group, struct probe **probes, size_t count)
{
    if (set->uses_uprobe_multi || count == 1) {
        g_autofree struct probe *copies = g_new(struct probe, count);

        for (size_t i = 0; i < count; i++)
            copies[i] = *probes[i];
        int result = set_add_link(set, group, copies, count);
        if (result != -ENOTSUPP && result != -EOPNOTSUPP && result != -ENOEXEC && result != -EINVAL)
            return result;
    }
    if (count == 1) {
        probes[0]->is_refused = true;
        return 0;
    }
    return link_range(set, group, probes, count / 2)
               ?: link_range(set, group, probes + count / 2, count - count / 2);
}

static int take_group(struct probe_set *set)
{
    struct linker *linker = set->linker;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&linker->lock);

    for (unsigned tried = 0; tried < KP_MAX_LINK_GROUPS && !linker->is_shut; tried++) {
        if (!linker->group_is_taken[++linker->last_group]) {
            linker->group_is_taken[linker->last_group] = true;
            g_array_append_val(set->groups, linker->last_group);
            return linker->last_group;
        }
    }
    return linker->is_shut ? -ECANCELED : -EXFULL;
}

static void leave_out(struct probe_set *set, const struct probe *probe)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&set->linker->lock);

    g_array_append_vals(set->left_out, probe, 1);
}

/* Places a group's worth, and moves `next` past them. Probes on one instruction stay together. */
static int place_some(struct probe_set *set, struct probe **next, const struct probe *end)
{
    g_autoptr(GPtrArray) entries = g_ptr_array_new();
    g_autoptr(GPtrArray) returns = g_ptr_array_new();
    struct probe *probe = *next;

    for (; probe < end && (entries->len < GROUP_PROBES || probe->offset == probe[-1].offset);
         probe++)
        if (linker_wants(set->linker, probe))
            g_ptr_array_add(probe->on_return ? returns : entries, probe);
        else
            leave_out(set, probe);
    *next = probe;
    if (!entries->len && !returns->len)
        return 0;
    int group = take_group(set);
    int result = MIN(group, 0);

    if (!result && returns->len)
        result = link_range(set, (uint16_t)group, (struct probe **)returns->pdata, returns->len);
    if (!result && entries->len)
        result = link_range(set, (uint16_t)group, (struct probe **)entries->pdata, entries->len);
    return result;
}

int set_place(struct probe_set *set, struct probe *probes, size_t count, bool in_waves)
{
    const struct link_control *control = &set->linker->control;
    uint64_t start_ns = monotonic_ns();
    int result = 0;

    for (struct probe *next = probes; next < probes + count && !result;) {
        if (next > probes && in_waves && control->pace)
            control->pace(control->self);
        linker_show_progress(set->linker, "attaching probes", start_ns,
                             (double)(next - probes) / (double)count);
        result = place_some(set, &next, probes + count);
    }
    return result;
}

static bool explain(int code, GError **error)
{
    const char *advice = "`kprof-bpf doctor` tells more";

    if (code == EXFULL)
        return fail(error,
                    "more than %d groups of probes are placed at once; trace fewer processes "
                    "or functions",
                    KP_MAX_LINK_GROUPS);
    if (code == EMFILE)
        advice = "raise the limit on open files, or trace fewer functions";
    if (code == EPERM || code == EACCES)
        advice = has_capability(CAP_SYS_ADMIN)
                     ? confinement_advice()
                     : "probes that are perf events need CAP_SYS_ADMIN; run it with sudo, or as "
                       "the service kprof-bpf-admin";
    return fail(error, "%s; %s", g_strerror(code), advice);
}

static struct probe_set *new_set(struct linker *linker, struct probed_file *file,
                                 struct probe_owner owner)
{
    struct probe_set *set = g_new(struct probe_set, 1);
    /* uprobe_multi finds a process's memory through its main thread. */
    bool is_multi = tracer_uses_uprobe_multi(linker->tracer) && owner.anchor == owner.pid;

    *set = (struct probe_set){
        .linker = linker,
        .file = file,
        .owner = owner,
        .uses_uprobe_multi = is_multi,
        .programs = {tracer_probe_program(linker->tracer, false, is_multi),
                     tracer_probe_program(linker->tracer, true, is_multi)},
        .groups = g_array_new(FALSE, FALSE, sizeof(uint16_t)),
        .links = g_ptr_array_new(),
        .left_out = g_array_new(FALSE, FALSE, sizeof(struct probe)),
    };
    probed_file_add_set(file);
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&linker->lock);
    g_ptr_array_add(linker->placed, set);
    return set;
}

struct probe_set *probe_set_attach(struct linker *linker, struct probed_file *file,
                                   struct probe *probes, size_t count, struct probe_owner owner,
                                   GError **error)
{
    struct probe_set *set = new_set(linker, file, owner);

    probe_set_guard(set, owner.is_running);
    int result = set_place(set, probes, count, owner.in_waves);

    if (!result)
        return set;
    if (result != -ESRCH && result != -ECANCELED)
        explain(-result, error);
    probe_set_free(set);
    return NULL;
}

static void set_groups(const struct probe_set *set, bool is_open)
{
    for (guint i = 0; i < set->groups->len; i++)
        tracer_tables(set->linker->tracer)
            ->enabled_groups[g_array_index(set->groups, uint16_t, i)] = is_open;
}

void probe_set_open(struct probe_set *set)
{
    const struct closings *closings = &set->file->closings;

    set_groups(set, true);
    if (set->opened_ns)
        return;
    set->opened_ns = monotonic_ns();
    /* Closing a link takes its breakpoints out of every process that has no link for them yet. */
    set->was_in_time = set->owner.copied_ns && !closings->under_way &&
                       closings->last_end_ns < set->owner.copied_ns &&
                       tracer_finds_untrapped(set->linker->tracer, set->owner.pid);
}

uint64_t probe_set_opened_ns(const struct probe_set *set)
{
    return set->opened_ns;
}

bool probe_set_was_in_time(const struct probe_set *set)
{
    return set->was_in_time;
}

void probe_set_log(struct probe_set *set, const char *path, bool replaces_another)
{
    unsigned probes = 0;

    if (!log_is_on())
        return;
    g_mutex_lock(&set->linker->lock);
    unsigned links = set->links->len;
    unsigned left_out = set->left_out->len;

    for (guint i = 0; i < links; i++)
        probes += ((const struct link *)set->links->pdata[i])->probes->len;
    g_mutex_unlock(&set->linker->lock);
    log_debug(LOG_PROBES, "pid %d: %s %u probes on %s, with %u %s links; %u left out as dropped",
              set->owner.pid, replaces_another ? "renewed" : "placed", probes, path, links,
              set->uses_uprobe_multi ? "uprobe_multi" : "perf event", left_out);
}

void probe_set_note_fork(struct probe_set *set)
{
    for (guint i = 0; i < set->groups->len; i++)
        tracer_tables(set->linker->tracer)->groups_hit[g_array_index(set->groups, uint16_t, i)] =
            true;
}

bool probe_set_guard(struct probe_set *set, bool is_guarded)
{
    if (is_guarded && !set->is_guarded)
        probed_file_add_guard(set->file);
    else if (!is_guarded && set->is_guarded)
        probed_file_remove_guard(set->file);
    set->is_guarded = is_guarded;
    return set->file->has_lease;
}

void probe_set_free(struct probe_set *set)
{
    if (set)
        set_groups(set, false);
    probe_set_retire(set);
}

void probe_set_retire(struct probe_set *set)
{
    if (!set)
        return;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&set->linker->lock);

    set->is_leaving = true;
    set_close_links(set);
    g_ptr_array_remove_fast(set->linker->placed, set);
    g_ptr_array_add(set->linker->leaving, set);
}
