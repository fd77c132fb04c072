#include "gpu/shim_records.h"

#include "gpu/kernels.h"
#include "gpu/queues.h"
#include "gpu/shapes.h"
#include "kprof/shim.h"

#include <string.h>

/* The values of a record. `submit` reads only those before VALUE_KIND. */
enum value {
    VALUE_POINTER,
    VALUE_ID,
    VALUE_BYTES,
    VALUE_NAME,
    VALUE_DEVICE,
    VALUE_KERNEL,
    VALUE_KIND,
    VALUE_QUEUE,
    VALUE_QUEUED,
    VALUE_START,
    VALUE_END,
    VALUE_HOST_OFFSET,
    VALUE_COUNT,
};

static void plan_command(struct kp_recipe *recipe, uint8_t count)
{
    static const int32_t offsets[VALUE_COUNT] = {
        [VALUE_ID] = offsetof(struct kp_shim_command, id),
        [VALUE_BYTES] = offsetof(struct kp_shim_command, bytes),
        [VALUE_NAME] = offsetof(struct kp_shim_command, name),
        [VALUE_DEVICE] = offsetof(struct kp_shim_command, device),
        [VALUE_KERNEL] = offsetof(struct kp_shim_command, kernel),
        [VALUE_KIND] = offsetof(struct kp_shim_command, kind),
        [VALUE_QUEUE] = offsetof(struct kp_shim_command, queue),
        [VALUE_QUEUED] = offsetof(struct kp_shim_command, queued_ns),
        [VALUE_START] = offsetof(struct kp_shim_command, start_ns),
        [VALUE_END] = offsetof(struct kp_shim_command, end_ns),
        [VALUE_HOST_OFFSET] = offsetof(struct kp_shim_command, host_offset_ns),
    };

    recipe->count = count;
    for (int value = VALUE_ID; value < count; value++)
        recipe->fetches[value] = (struct kp_fetch){
            .source = KP_FROM_VALUE,
            .index = VALUE_POINTER,
            .hops = 1,
            .flags = value == VALUE_NAME || value == VALUE_DEVICE ? KP_FETCH_TEXT : 0,
            .offsets = {offsets[value]},
        };
}

enum shim_probe shim_plan_hook(const struct gpu_api *api, const struct usdt *usdt,
                               struct hook *hook)
{
    static const char *const names[] = {
        [SHIM_SUBMIT] = "submit",           [SHIM_COMPLETE] = "complete",
        [SHIM_RANGE_BEGIN] = "range_begin", [SHIM_RANGE_END] = "range_end",
        [SHIM_NOTICE] = "notice",
    };
    enum shim_probe probe = SHIM_NOTICE;

    while (probe != SHIM_NONE && strcmp(usdt->name, names[probe]) != 0)
        probe--;
    if (probe == SHIM_NONE || (probe != SHIM_RANGE_END && usdt->argument_count < 1))
        return SHIM_NONE;
    *hook = (struct hook){
        .name = usdt->name,
        .usdt = usdt,
        .kind = KP_HOOK_INSTANT,
        .flags = KP_HOOK_QUIET,
        .recipe = {.count = 1, .fetches = {usdt->arguments[0]}},
    };
    if (probe == SHIM_SUBMIT || probe == SHIM_COMPLETE)
        plan_command(&hook->recipe, probe == SHIM_SUBMIT ? VALUE_KIND : VALUE_COUNT);
    else
        hook->recipe.fetches[0].flags |= KP_FETCH_TEXT;
    if (probe == SHIM_RANGE_BEGIN || probe == SHIM_RANGE_END) {
        bool begins = probe == SHIM_RANGE_BEGIN;

        hook->kind = begins ? KP_HOOK_SCOPE_BEGIN : KP_HOOK_SCOPE_END;
        hook->flags = begins ? KP_HOOK_STACK : 0;
        hook->family = api->range_family;
        hook->recipe.count = hook->recipe.key = begins;
    }
    return probe;
}

uint32_t shim_range_operation(struct gpu_process *process, uint64_t key)
{
    const char *name = gpu_text(process, key);

    return catalog_add_operation(
        gpu_catalog(process),
        &(struct operation){.name = name && *name ? name : "[unnamed]", .kind = KIND_MARKER});
}

static uint32_t device_label(struct gpu_process *process, uint64_t key)
{
    const char *device = gpu_text(process, key);

    return device && *device ? catalog_add_label(gpu_catalog(process), device) : 0;
}

static void submit(struct gpu_process *process, const struct hit *hit)
{
    const __u64 *values = hit->call->values;

    tracker_tie(process->tracker, TIE_SHIM, values[VALUE_ID], hit->event.tid, hit->event.time_ns);
    process->submitted.tid = hit->event.tid;
    process->submitted.time_ns = hit->event.time_ns;
    process->submitted.bytes = values[VALUE_BYTES];
    process->submitted.device = device_label(process, values[VALUE_DEVICE]);
    const char *name = gpu_text(process, values[VALUE_NAME]);
    process->submitted.operation = 0;
    if (name && *name && values[VALUE_KERNEL])
        kernels_set_name(process, values[VALUE_KERNEL], name);
    else if (name && *name)
        process->submitted.operation = kernels_operation_named(process, name);
}

/* A command that is known only from the shim's own description. */
static void complete_part(struct gpu_process *process, const __u64 *values,
                          const struct shim_times *times)
{
    static const enum direction directions[] = {
        [KP_SHIM_TO_DEVICE] = DIRECTION_H2D,
        [KP_SHIM_FROM_DEVICE] = DIRECTION_D2H,
        [KP_SHIM_ON_DEVICE] = DIRECTION_D2D,
    };
    uint64_t kind = values[VALUE_KIND];
    struct event event = {.process = process->target->process, .device = {0}};

    if (kind == KP_SHIM_OTHER || kind >= G_N_ELEMENTS(directions))
        return;
    const char *name = gpu_text(process, values[VALUE_NAME]);
    if (name && *name && kind == KP_SHIM_KERNEL)
        event.operation = kernels_operation_named(process, name);
    else if (name && *name)
        event.operation = catalog_add_operation(
            gpu_catalog(process), &(struct operation){.name = name,
                                                      .kind = KIND_TRANSFER,
                                                      .backend = process->backend->api->backend,
                                                      .direction = directions[kind]});
    if (kind != KP_SHIM_KERNEL) {
        event.device.work.bytes = values[VALUE_BYTES];
        event.device.flags = CALL_HAS_BYTES;
        event.device.shape = shape_of_transfer(process->backend->session, values[VALUE_BYTES]);
    }
    uint32_t device = device_label(process, values[VALUE_DEVICE]);
    tracker_shim_saw_part(process->tracker, values[VALUE_ID], times,
                          queues_get(process, values[VALUE_QUEUE], device), &event);
}

static void complete(struct gpu_process *process, const struct hit *hit)
{
    const __u64 *values = hit->call->values;
    struct shim_times times = {
        .moments = {values[VALUE_QUEUED], values[VALUE_START], values[VALUE_END]},
        .host_offset_ns = values[VALUE_HOST_OFFSET],
        .now_ns = hit->event.time_ns,
        .bytes = values[VALUE_BYTES],
    };

    if (values[VALUE_QUEUE]) {
        uint32_t device = device_label(process, values[VALUE_DEVICE]);

        times.queue = queues_get(process, values[VALUE_QUEUE], device)->id;
    }
    if (!tracker_shim_saw(process->tracker, values[VALUE_ID], &times))
        complete_part(process, values, &times);
}

void shim_hit(struct gpu_process *process, enum shim_probe probe, const struct hit *hit)
{
    const char *notice = probe == SHIM_NOTICE ? gpu_text(process, hit->call->values[0]) : NULL;

    if (probe == SHIM_SUBMIT)
        submit(process, hit);
    else if (probe == SHIM_COMPLETE)
        complete(process, hit);
    else if (probe == SHIM_RANGE_BEGIN)
        sink_send(gpu_sink(process), &hit->event);
    else if (notice && gpu_first_warning(process->backend, 0, (int32_t)g_str_hash(notice)))
        sink_warn(gpu_sink(process), gpu_catalog(process), "%s", notice);
}
