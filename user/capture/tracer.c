/* Loads the BPF object and gives access to its maps. */
#include "base/clock.h"
#include "base/log.h"
#include "capture/features.h"
#include "capture/handler_loader.h"
#include "capture/tracer_private.h"
#include "kprof/names.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/capability.h>
#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#define OLDEST_LINUX "6.1"
#define NO_HANDLERS ((struct handlers){-1, -1})

static int log_libbpf(enum libbpf_print_level level, const char *format, va_list args)
{
    if (level != LIBBPF_DEBUG && log_is_on())
        g_logv(LOG_LIBBPF, G_LOG_LEVEL_DEBUG, format, args);
    return 0;
}

static uint64_t inode_of(const char *path)
{
    struct stat file;

    return path && stat(path, &file) == 0 ? file.st_ino : 0;
}

static struct tracer_bpf *open_object(const struct tracer_options *options)
{
    /*
     * For a type that this kernel lacks, libbpf 1.1 searches the modules, and fails without
     * CAP_SYS_ADMIN. Naming the file spares that, but has it read twice.
     */
    LIBBPF_OPTS(bpf_object_open_opts, types,
                .btf_custom_path = has_capability(CAP_SYS_ADMIN) ? NULL : KERNEL_BTF);
    struct tracer_bpf *bpf = tracer_bpf__open_opts(&types);

    if (!bpf)
        return NULL;
    bpf->rodata->own_pid = (uint32_t)getpid();
    bpf->rodata->own_pid_namespace = (uint32_t)inode_of("/proc/self/ns/pid");
    bpf->rodata->cgroup_id = inode_of(options->cgroup);
    bpf->rodata->scope = options->scope;
    bpf->rodata->ring_bytes = options->ring_bytes;
    bpf->rodata->named_flags = options->named_flags;
    for (guint i = 0; options->comm_globs && i < options->comm_globs->len; i++)
        bpf->bss->comm_globs[bpf->rodata->comm_glob_count++] =
            g_array_index(options->comm_globs, struct kp_comm_glob, i);
    bpf_program__set_autoload(bpf->progs.on_rename, bpf->rodata->comm_glob_count != 0);
    bpf_map__set_max_entries(bpf->maps.ring, (uint32_t)options->ring_bytes);
    return bpf;
}

/* 0 for a program that every run has. */
static unsigned extra_of(const struct tracer_bpf *bpf, const struct bpf_program *program)
{
    if (program == bpf->progs.on_cpu_sample)
        return EXTRA_SAMPLES;
    return is_wall_program(program) ? EXTRA_WAITS : 0;
}

static struct bpf_program *site_program(const struct tracer_bpf *bpf)
{
    return bpf_program__autoload(bpf->progs.on_site) ? bpf->progs.on_site
                                                     : bpf->progs.on_site_unstepped;
}

static void close_handlers(struct handlers *handlers)
{
    if (handlers->on_site >= 0)
        close(handlers->on_site);
    if (handlers->on_return >= 0)
        close(handlers->on_return);
    *handlers = NO_HANDLERS;
}

/* `result` is that of the object's load. Returns it, or else the handlers'. */
static int take_handlers(const struct tracer_bpf *bpf, int result, struct handlers *handlers)
{
    *handlers = (struct handlers){handler_loader_take(site_program(bpf), result),
                                  handler_loader_take(bpf->progs.on_return, result)};
    result = MIN(MIN(handlers->on_site, handlers->on_return), 0);
    if (result != 0)
        close_handlers(handlers);
    return result;
}

/* Over the tracer's maps. */
static void load_perf_handlers(struct tracer *tracer)
{
    struct tracer_bpf *bpf = open_object(&tracer->options);
    struct bpf_program *program = NULL;
    struct bpf_map *map = NULL;

    if (!bpf)
        return;
    bpf_object__for_each_program (program, bpf->obj)
        bpf_program__set_autoload(program,
                                  program == bpf->progs.on_site || program == bpf->progs.on_return);
    const struct bpf_map *shared = NULL;
    bpf_object__for_each_map (map, bpf->obj) {
        shared = bpf_object__next_map(tracer->bpf->obj, shared);
        bpf_map__reuse_fd(map, bpf_map__fd(shared));
    }
    take_handlers(bpf, bpf_object__load(bpf->obj), &tracer->perf_handlers);
    tracer_bpf__destroy(bpf);
}

int tracer_probe_program(struct tracer *tracer, bool on_return, bool for_uprobe_multi)
{
    const struct handlers *handlers = &tracer->handlers;

    /* A program is loaded for one kind of link, so the other kind needs a copy. */
    if (for_uprobe_multi != tracer->uses_uprobe_multi) {
        if (tracer->perf_handlers.on_site < 0)
            load_perf_handlers(tracer);
        handlers = &tracer->perf_handlers;
    }
    return on_return ? handlers->on_return : handlers->on_site;
}

int tracer_sampling_program(const struct tracer *tracer)
{
    return tracer->extras & EXTRA_SAMPLES ? bpf_program__fd(tracer->bpf->progs.on_cpu_sample) : -1;
}

static const struct bpf_map *map_named(void *self, const char *name)
{
    const struct tracer *tracer = self;
    const struct bpf_map *map = bpf_object__find_map_by_name(tracer->bpf->obj, name);

    g_assert(map);
    return map;
}

static bool map_lookup(void *self, const char *map, const void *key, void *value)
{
    return bpf_map_lookup_elem(bpf_map__fd(map_named(self, map)), key, value) == 0;
}

static bool map_update(void *self, const char *map, const void *key, const void *value)
{
    return bpf_map_update_elem(bpf_map__fd(map_named(self, map)), key, value, BPF_ANY) == 0;
}

static bool map_remove(void *self, const char *map, const void *key)
{
    return bpf_map_delete_elem(bpf_map__fd(map_named(self, map)), key) == 0;
}

static size_t array_bytes(const struct bpf_map *map)
{
    return (size_t)bpf_map__max_entries(map) * ((bpf_map__value_size(map) + 7) / 8 * 8);
}

static void *map_memory(void *self, const char *name)
{
    struct tracer *tracer = self;
    const struct bpf_map *map = map_named(self, name);
    void *memory = g_hash_table_lookup(tracer->memories, map);

    if (memory)
        return memory;
    memory = mmap(NULL, array_bytes(map), PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);
    if (memory == MAP_FAILED)
        g_error("cannot map the BPF array %s: %s", name, g_strerror(errno));
    g_hash_table_insert(tracer->memories, (gpointer)map, memory);
    return memory;
}

struct map_access tracer_maps(struct tracer *tracer)
{
    return (struct map_access){tracer, map_lookup, map_update, map_remove, map_memory};
}

static bool explain_load_failure(int code, GError **error)
{
    struct utsname system = {0};

    uname(&system);
    if (code == EPERM)
        return fail(error, "the kernel does not let us load BPF programs; %s",
                    confinement_advice());
    if (code == EMFILE)
        return fail(error, "too few file descriptors to load the BPF programs; raise `ulimit -n`");
    if (code == ENOMEM)
        return fail(error, "too little memory for the BPF programs and their maps; raise the "
                           "limit on it, or give a smaller --buffer");
    return fail(error, "Linux %s refused the BPF programs (%s); %s", system.release,
                g_strerror(code),
                strverscmp(system.release, OLDEST_LINUX) < 0
                    ? OLDEST_LINUX " or later is needed"
                    : "it is recent enough, so please report the kernel's words, which "
                      "--verbose=libbpf shows");
}

static bool is_fexit(const struct bpf_program *program)
{
    return bpf_program__expected_attach_type(program) == BPF_TRACE_FEXIT;
}

/* The best of some rounds. */
static double system_call_ns(void)
{
    const int calls = 32;
    uint64_t best_ns = UINT64_MAX;

    for (int round = 0; round < 8; round++) {
        uint64_t start_ns = monotonic_ns();

        for (int call = 0; call < calls; call++)
            getppid();
        uint64_t spent_ns = monotonic_ns() - start_ns;
        best_ns = MIN(best_ns, spent_ns);
    }
    return (double)best_ns / calls;
}

/* A kernel may load fexit programs and still lack the means to attach them. */
static int watch_mappings(struct tracer *tracer)
{
    struct tracer_bpf *bpf = tracer->bpf;
    struct bpf_link **links[] = {&bpf->links.after_mmap, &bpf->links.after_munmap,
                                 &bpf->links.after_mprotect, &bpf->links.after_mremap,
                                 &bpf->links.after_madvise};
    const struct bpf_program *programs[] = {bpf->progs.after_mmap, bpf->progs.after_munmap,
                                            bpf->progs.after_mprotect, bpf->progs.after_mremap,
                                            bpf->progs.after_madvise};
    size_t attached = 0;

    while (attached < G_N_ELEMENTS(links) && bpf_program__autoload(programs[attached]) &&
           (*links[attached] = bpf_program__attach(programs[attached])))
        attached++;
    if (attached == G_N_ELEMENTS(links))
        return 0;
    while (attached--)
        bpf_link__destroy(g_steal_pointer(links[attached]));
    double before_ns = system_call_ns();

    bpf->links.after_any_call = bpf_program__attach(bpf->progs.after_any_call);
    if (!bpf->links.after_any_call)
        return -errno;
    tracer->system_call_cost_ns = fmax(system_call_ns() - before_ns, 0);
    return 0;
}

/* Leaves the object in `tracer`, also if it fails. */
static int load_programs(struct tracer *tracer)
{
    struct tracer_bpf *bpf = tracer->bpf = open_object(&tracer->options);

    if (!bpf || !(tracer->late_maps = tracer->late_maps ?: late_maps_new(bpf)))
        return -errno;
    bool carries_out = tracer->uses_uprobe_multi && allows_register_writes();
    bpf_program__set_autoload(carries_out ? bpf->progs.on_site : bpf->progs.on_site_unstepped,
                              false);
    if (tracer->uses_uprobe_multi) {
        bpf_program__set_expected_attach_type(site_program(bpf), ATTACH_UPROBE_MULTI);
        bpf_program__set_expected_attach_type(bpf->progs.on_return, ATTACH_UPROBE_MULTI);
    }
    struct bpf_program *program = NULL;
    bool may_use_fexit = allows_fexit();
    bpf_object__for_each_program (program, bpf->obj) {
        if (extra_of(bpf, program) & ~tracer->extras)
            bpf_program__set_autoload(program, false);
        if (is_fexit(program))
            bpf_program__set_autoload(program, may_use_fexit);
        if (is_fexit(program) || program == bpf->progs.after_any_call ||
            program == bpf->progs.find_trapped_threads || extra_of(bpf, program))
            bpf_program__set_autoattach(program, false);
    }
    int result = late_maps_share(tracer->late_maps, bpf) ?: tracer_bpf__load(bpf);

    return take_handlers(bpf, result, &tracer->handlers);
}

/*
 * All in one go, since libbpf reads and searches the kernel's types anew for each object, which
 * takes longer than the extras do. It does not say which program was refused, so each subset of
 * them gets a try.
 */
static bool load(struct tracer *tracer, GError **error)
{
    int result = handler_loader_register();

    if (result != 0)
        return explain_load_failure(-result, error);
    tracer->uses_uprobe_multi = !tracer->options.avoids_uprobe_multi && has_uprobe_multi();
    tracer->extras = tracer->options.extras;
    while ((result = load_programs(tracer)) != 0 && tracer->extras) {
        tracer_bpf__destroy(tracer->bpf);
        tracer->extras = (tracer->extras - 1) & tracer->options.extras;
    }
    result = result ?: tracer_bpf__attach(tracer->bpf) ?: watch_mappings(tracer) ?: late_maps_await(tracer->late_maps);
    return result == 0 || explain_load_failure(-result, error);
}

int tracer_wakeup_fd(const struct tracer *tracer)
{
    return bpf_map__fd(tracer->bpf->maps.ring);
}

static bool open_rings(struct tracer *tracer, GError **error)
{
    tracer->ring =
        ring_new(tracer_wakeup_fd(tracer), tracer->options.ring_bytes, sizeof(struct kp_lifecycle));
    /* Many runs send no name, and need not map that ring. */
    tracer->name_ring = ring_new(bpf_map__fd(tracer->bpf->maps.name_ring), KP_NAME_RING_BYTES, 0);
    return ring_map(tracer->ring) ||
           fail(error, "cannot map the ring buffer (%s); try a smaller --buffer",
                g_strerror(errno));
}

static bool extend_tables(void *self, uint32_t site_count, bool has_goroutines, GError **error)
{
    int result = late_maps_extend(self, site_count, has_goroutines);

    return result == 0 ||
           fail(error, "the kernel refused a BPF map for its probes: %s", g_strerror(-result));
}

struct tracer *tracer_open(const struct tracer_options *options, GError **error)
{
    if (!check_privileges(error) || !check_btf(error) || !check_lockdown(error))
        return NULL;
    struct tracer *tracer = g_new0(struct tracer, 1);

    tracer->options = *options;
    tracer->handlers = tracer->perf_handlers = NO_HANDLERS;
    tracer->memories = g_hash_table_new(NULL, NULL);
    libbpf_set_print(log_libbpf);
    if (!load(tracer, error) || !open_rings(tracer, error)) {
        tracer_close(tracer);
        return NULL;
    }
    tracer->tables = (struct tracer_tables){
        .hooks = map_memory(tracer, "hooks"),
        .sites = late_maps_sites(tracer->late_maps),
        .fetch_lists = map_memory(tracer, "fetch_lists"),
        .handler_starts = &tracer->bpf->bss->handler_starts,
        .enabled_groups = tracer->bpf->bss->enabled_groups,
        .groups_hit = tracer->bpf->bss->groups_hit,
        .probed_files = tracer->bpf->bss->probed_files,
        .extend = extend_tables,
        .self = tracer->late_maps,
    };
    log_debug(LOG_PROBES, "kernel: links are %s; BPF %s instructions; mappings are watched by %s",
              tracer->uses_uprobe_multi ? "uprobe_multi" : "perf events",
              tracer_carries_out(tracer) ? "carries out some" : "may not carry out",
              tracer_uses_fexit(tracer) ? "fexit programs" : "a tracepoint on all system calls");
    return tracer;
}

void tracer_close(struct tracer *tracer)
{
    if (!tracer)
        return;
    ring_free(tracer->ring);
    ring_free(tracer->name_ring);
    EACH_ENTRY (tracer->memories, map, memory)
        munmap(memory, array_bytes(map));
    g_hash_table_unref(tracer->memories);
    close_handlers(&tracer->perf_handlers);
    close_handlers(&tracer->handlers);
    tracer_bpf__destroy(tracer->bpf);
    late_maps_free(tracer->late_maps);
    g_free(tracer);
}

const struct tracer_tables *tracer_tables(const struct tracer *tracer)
{
    return &tracer->tables;
}

void tracer_set_state(struct tracer *tracer, enum kp_state state)
{
    tracer->bpf->bss->tracing = state;
}

void tracer_probe_self(struct tracer *tracer, bool is_probed)
{
    tracer->bpf->bss->probes_self = is_probed;
}

bool tracer_uses_uprobe_multi(const struct tracer *tracer)
{
    return tracer->uses_uprobe_multi;
}

bool tracer_carries_out(const struct tracer *tracer)
{
    return site_program(tracer->bpf) != tracer->bpf->progs.on_site;
}

bool tracer_uses_fexit(const struct tracer *tracer)
{
    return !tracer->bpf->links.after_any_call;
}

bool tracer_add_process(struct tracer *tracer, pid_t pid, const struct kp_process *process)
{
    return map_update(tracer, "processes", &pid, process);
}

bool tracer_read_process(struct tracer *tracer, pid_t pid, struct kp_process *process)
{
    return map_lookup(tracer, "processes", &pid, process);
}

void tracer_change_process(struct tracer *tracer, pid_t pid, const struct kp_process *process)
{
    bpf_map_update_elem(bpf_map__fd(tracer->bpf->maps.processes), &pid, process, BPF_EXIST);
}

void tracer_remove_process(struct tracer *tracer, pid_t pid)
{
    map_remove(tracer, "processes", &pid);
}

void tracer_watch_code(struct tracer *tracer, pid_t pid, const struct kp_probed_code *code)
{
    if (code)
        map_update(tracer, "probed_code", &pid, code);
    else
        map_remove(tracer, "probed_code", &pid);
}
