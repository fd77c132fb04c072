/* Collects what BPF has gathered: the ring, and the calls that never ended. */
#include "capture/tracer_private.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <unistd.h>

#define ITERATOR_BYTES (32U << 10)

bool tracer_drain(struct tracer *tracer, record_handler *handle, void *self)
{
    tracer->bpf->bss->reader_sleeps = false;
    bool was_flooded = ring_drain(tracer->ring, handle, self);

    tracer->bpf->bss->reader_sleeps = true;
    return was_flooded;
}

void tracer_spill(struct tracer *tracer)
{
    ring_spill(tracer->ring);
    ring_spill(tracer->name_ring);
}

static GArray *keys_of(int map, guint size, guint max_entries)
{
    GArray *keys = g_array_new(FALSE, FALSE, size);
    g_autofree void *key = g_malloc(size);

    /* The walk starts over when its key is deleted under it, so it needs a bound. */
    for (const void *after = NULL;
         keys->len < 2 * max_entries && bpf_map_get_next_key(map, after, key) == 0; after = key)
        g_array_append_vals(keys, key, 1);
    return keys;
}

GArray *map_keys(const struct bpf_map *map)
{
    return keys_of(bpf_map__fd(map), bpf_map__key_size(map), bpf_map__max_entries(map));
}

/* Takes the entries of process `pid`, or with 0 all, out of a map of kp_spill_key. */
static void sweep(int map, pid_t pid, record_handler *handle, void *self)
{
    struct bpf_map_info info = {0};

    if (map < 0 || bpf_obj_get_info_by_fd(map, &info, &(uint32_t){sizeof(info)}) != 0)
        return;
    g_autoptr(GArray) keys = keys_of(map, info.key_size, info.max_entries);
    g_autofree struct kp_call *call = g_malloc0(MAX(info.value_size, sizeof(*call)));

    for (guint i = 0; i < keys->len; i++) {
        const struct kp_spill_key *key = &g_array_index(keys, struct kp_spill_key, i);

        if ((pid && key->pid != (uint32_t)pid) ||
            bpf_map_lookup_and_delete_elem(map, key, call) != 0 || !handle)
            continue;
        call->header.flags = KP_CALL_UNFINISHED;
        handle(self, &call->header, sizeof(*call));
    }
}

void tracer_flush_goroutines(struct tracer *tracer, pid_t pid, record_handler *handle, void *self)
{
    sweep(bpf_map__fd(tracer->bpf->maps.spilled), pid, handle, self);
    sweep(late_maps_goroutines(tracer->late_maps), pid, NULL, NULL);
}

void run_iterator(struct bpf_link *link, GByteArray *output)
{
    int tasks = bpf_iter_create(bpf_link__fd(link));
    uint8_t bytes[ITERATOR_BYTES];

    for (ssize_t size; (size = read(tasks, bytes, sizeof(bytes)));) {
        if (size > 0)
            g_byte_array_append(output, bytes, (guint)size);
        else if (errno != EAGAIN)
            break;
    }
    close(tasks);
}

bool tracer_finds_untrapped(struct tracer *tracer, pid_t pid)
{
    union bpf_iter_link_info threads = {.task.pid = (uint32_t)pid};
    LIBBPF_OPTS(bpf_iter_attach_opts, options, .link_info = &threads,
                .link_info_len = sizeof(threads));
    struct bpf_link *link =
        bpf_program__attach_iter(tracer->bpf->progs.find_trapped_threads, &options);
    g_autoptr(GByteArray) answers = g_byte_array_new();

    if (link)
        run_iterator(link, answers);
    bpf_link__destroy(link);
    return answers->len && !memchr(answers->data, true, answers->len);
}

void tracer_flush(struct tracer *tracer, record_handler *handle, void *self)
{
    tracer_drain(tracer, handle, self);
    run_iterator(tracer->bpf->links.flush_open_calls, NULL);
    tracer_drain(tracer, handle, self);
    tracer_flush_goroutines(tracer, 0, handle, self);
}

uint64_t tracer_take_watch_cost_ns(struct tracer *tracer)
{
    return (uint64_t)((double)take_sum(&tracer->bpf->bss->watched_system_calls) *
                      tracer->system_call_cost_ns);
}

struct kp_sampling_costs tracer_take_sampling_costs(struct tracer *tracer)
{
    struct kp_sampling_costs *costs = &tracer->bpf->bss->sampling_costs;

    return (struct kp_sampling_costs){take_sum(&costs->handler_ns), take_sum(&costs->sampled_ns),
                                      take_sum(&costs->brief_runs_ns)};
}

GArray *tracer_process_ids(struct tracer *tracer)
{
    return map_keys(tracer->bpf->maps.processes);
}
