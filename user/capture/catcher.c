#include "capture/catcher.h"

#include "capture/closer.h"
#include "capture/features.h"
#include "capture/links.h"
#include "kprof/records.h"
#include "process/process.h"

#include <catcher.skel.h>
#include <errno.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

struct catcher {
    struct catcher_bpf *bpf;
    struct ring_buffer *ring;
    GArray *links; /* int */
    pid_t pid;
    bool uses_uprobe_multi;
    struct kp_catch last;
};

static int take_catch(void *self, void *record, G_GNUC_UNUSED size_t size)
{
    ((struct catcher *)self)->last = *(const struct kp_catch *)record;
    return 0;
}

static bool load(struct catcher *catcher)
{
    struct catcher_bpf *bpf = catcher->bpf = catcher_bpf__open();
    struct stat pids;

    if (!bpf || stat("/proc/self/ns/pid", &pids) != 0)
        return false;
    bpf->rodata->own_pid_namespace = (uint32_t)pids.st_ino;
    bpf->rodata->target_pid = (uint32_t)catcher->pid;
    bpf_map__set_max_entries(bpf->maps.ring, (uint32_t)getpagesize());
    bpf_map__set_max_entries(bpf->maps.processes, 1);
    if (catcher->uses_uprobe_multi)
        bpf_program__set_expected_attach_type(bpf->progs.on_call, ATTACH_UPROBE_MULTI);
    if (catcher_bpf__load(bpf) != 0)
        return false;
    catcher->ring = ring_buffer__new(bpf_map__fd(bpf->maps.ring), take_catch, catcher, NULL);
    return catcher->ring != NULL;
}

struct catcher *catcher_new(pid_t pid, GError **error)
{
    struct catcher *catcher = g_new0(struct catcher, 1);

    catcher->pid = pid;
    catcher->links = g_array_new(FALSE, FALSE, sizeof(int));
    catcher->uses_uprobe_multi = process_live_thread(pid) == pid && has_uprobe_multi();
    if (load(catcher))
        return catcher;
    fail(error,
         "the kernel refused the BPF program that catches a thread (%s); --verbose shows why",
         g_strerror(errno));
    catcher_free(catcher);
    return NULL;
}

void catcher_free(struct catcher *catcher)
{
    if (!catcher)
        return;
    struct closer *closer = closer_new();

    for (guint i = 0; i < catcher->links->len; i++)
        closer_add(closer, g_array_index(catcher->links, int, i), 1, NULL, NULL);
    closer_free(closer);
    g_array_unref(catcher->links);
    ring_buffer__free(catcher->ring);
    catcher_bpf__destroy(catcher->bpf);
    g_free(catcher);
}

static bool keep_link(struct catcher *catcher, int link, GError **error)
{
    if (link < 0)
        return fail(error, "its GPU calls cannot be probed: %s", g_strerror(-link));
    g_array_append_val(catcher->links, link);
    return true;
}

bool catcher_watch(struct catcher *catcher, int file, const GArray *offsets, GError **error)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file);
    g_autofree struct link_site *sites = g_new0(struct link_site, offsets->len);
    int program = bpf_program__fd(catcher->bpf->progs.on_call);
    /* Never 0, which would mean every process. */
    pid_t anchor = process_live_thread(catcher->pid) ?: catcher->pid;

    for (guint i = 0; i < offsets->len; i++)
        sites[i].offset = g_array_index(offsets, uint64_t, i);
    if (catcher->uses_uprobe_multi && offsets->len)
        return keep_link(catcher,
                         link_many(program, path, sites, offsets->len, false, catcher->pid), error);
    for (guint i = 0; i < offsets->len; i++)
        if (!keep_link(catcher, link_one(program, path, &sites[i], false, anchor), error))
            return false;
    return true;
}

void catcher_arm(struct catcher *catcher)
{
    ring_buffer__consume(catcher->ring);
    __atomic_store_n(&catcher->bpf->bss->state, KP_CATCH_ARMED, __ATOMIC_SEQ_CST);
}

bool catcher_wait(struct catcher *catcher, int wake_fd, int timeout_ms, struct kp_catch *caught)
{
    struct pollfd sources[] = {{bpf_map__fd(catcher->bpf->maps.ring), POLLIN, 0},
                               {wake_fd, POLLIN, 0}};

    poll(sources, G_N_ELEMENTS(sources), timeout_ms);
    if (ring_buffer__consume(catcher->ring) <= 0)
        return false;
    *caught = catcher->last;
    return true;
}

bool catcher_claim(struct catcher *catcher, pid_t tid)
{
    return __sync_bool_compare_and_swap(&catcher->bpf->bss->state,
                                        KP_CATCH_STATE(tid, KP_CATCH_WAITING),
                                        KP_CATCH_STATE(tid, KP_CATCH_CLAIMED));
}

bool catcher_holds(const struct catcher *catcher, pid_t tid)
{
    return catcher->bpf->bss->state == KP_CATCH_STATE(tid, KP_CATCH_CLAIMED);
}

bool catcher_release(struct catcher *catcher, pid_t tid)
{
    return __atomic_exchange_n(&catcher->bpf->bss->state, KP_CATCH_IDLE, __ATOMIC_SEQ_CST) ==
           KP_CATCH_STATE(tid, KP_CATCH_CLAIMED);
}
