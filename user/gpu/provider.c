#include "gpu/provider.h"

#include "gpu/calls.h"
#include "gpu/shapes.h"
#include "gpu/shim_records.h"

#include <string.h>

struct gpu {
    struct gpu_session session;
    struct provider_host host;
    GPtrArray *backends;
    GPtrArray *hooks;
    bool needs_arguments;
    bool has_losses; /* since the last tick */
};

static void process_free(gpointer data)
{
    struct gpu_process *process = data;

    tracker_free(process->tracker);
    g_hash_table_unref(process->kernels);
    g_hash_table_unref(process->queues);
    g_hash_table_unref(process->blocks);
    g_free(process);
}

static struct gpu_process *process_of(struct gpu_backend *backend, const struct target *target)
{
    struct gpu_process *process = g_hash_table_lookup(backend->processes, target);

    if (process)
        return process;
    process = g_new0(struct gpu_process, 1);
    process->backend = backend;
    process->target = target;
    process->tracker = tracker_new(gpu_sink(process), &backend->session->held_commands);
    process->kernels = handle_table_new();
    process->queues = handle_table_new();
    process->blocks = handle_table_new();
    g_hash_table_insert(backend->processes, (gpointer)target, process);
    return process;
}

static void backend_free(gpointer data)
{
    struct gpu_backend *backend = data;

    g_hash_table_unref(backend->processes);
    g_hash_table_unref(backend->kernel_kinds);
    g_hash_table_unref(backend->warnings);
    if (backend->api->close)
        backend->api->close(backend->self);
    g_free(backend);
}

static struct gpu_backend *backend_new(struct gpu *gpu, const struct gpu_api *api,
                                       const struct trace_request *request)
{
    struct gpu_backend *backend = g_new0(struct gpu_backend, 1);

    backend->session = &gpu->session;
    backend->api = api;
    backend->self = api->open ? api->open(request, &gpu->host) : NULL;
    backend->processes = g_hash_table_new_full(NULL, NULL, NULL, process_free);
    backend->kernel_kinds = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    backend->warnings = handle_table_new();
    return backend;
}

static void *gpu_open(const struct trace_request *request, const struct provider_host *host,
                      GError **error)
{
    GPtrArray *rules = request->no_gpu ? NULL : work_rules_parse(request, error);

    if (!rules)
        return NULL;
    struct gpu *gpu = g_new0(struct gpu, 1);
    gpu->host = *host;
    gpu->session = (struct gpu_session){.host = &gpu->host, .rules = rules, .shapes = shapes_new()};
    gpu->hooks = g_ptr_array_new_with_free_func(g_free);
    gpu->backends = g_ptr_array_new_with_free_func(backend_free);
    for (const struct gpu_api *const *api = gpu_apis; *api; api++)
        g_ptr_array_add(gpu->backends, backend_new(gpu, *api, request));
    for (guint i = 0; i < rules->len; i++)
        if (formula_needs(((const struct work_rule *)rules->pdata[i])->formula) & ARGUMENT_BITS)
            gpu->needs_arguments = true;
    return gpu;
}

static void gpu_close(void *self)
{
    struct gpu *gpu = self;

    g_ptr_array_unref(gpu->backends);
    g_ptr_array_unref(gpu->hooks);
    g_hash_table_unref(gpu->session.shapes);
    g_ptr_array_unref(gpu->session.rules);
    g_free(gpu);
}

static void add_hook(struct gpu *gpu, struct hook *hook, const struct gpu_hook *detail)
{
    struct gpu_hook *kept = g_memdup2(detail, sizeof(*detail));

    hook->detail = kept;
    if (gpu->host.add_hook(gpu->host.session, hook))
        g_ptr_array_add(gpu->hooks, kept);
    else
        g_free(kept);
}

static void hook_function(struct gpu *gpu, struct gpu_backend *backend,
                          const struct gpu_function *function, const struct symbol *symbol)
{
    struct gpu_hook detail = {.backend = backend, .function = function};
    bool is_quiet = function->meaning >= GPU_FIRST_QUIET;
    bool is_inner =
        function->meaning >= GPU_RUNTIME_QUEUED && function->meaning <= GPU_RUNTIME_ENDED;
    struct hook hook = {
        .name = function->symbol,
        .function = symbol,
        .kind = function->flags & GPU_ENTRY_ONLY ? KP_HOOK_INSTANT : KP_HOOK_CALL,
        /* A loader calls on into a runtime that may export the same functions. */
        .flags = (is_quiet ? KP_HOOK_QUIET : KP_HOOK_STACK) | (is_inner ? 0 : KP_HOOK_OUTERMOST),
        .family = is_inner ? FAMILY_NONE : backend->api->family,
        .return_probe_is_safe = true,
    };

    if (function->meaning == GPU_SET_ARGUMENT && !gpu->needs_arguments)
        return;
    gpu_reading_plan(function, &detail.reading);
    hook.recipe = detail.reading.recipe;
    add_hook(gpu, &hook, &detail);
}

static void hook_shim(struct gpu *gpu, struct gpu_backend *backend, struct object *object)
{
    size_t count = 0;
    const struct usdt *usdts = object_usdts(object, &count);

    for (size_t i = 0; i < count; i++) {
        struct gpu_hook detail = {.backend = backend};
        struct hook hook;

        if (g_strcmp0(usdts[i].provider, backend->api->shim) == 0)
            detail.probe = shim_plan_hook(backend->api, &usdts[i], &hook);
        if (detail.probe)
            add_hook(gpu, &hook, &detail);
    }
}

static void gpu_select(void *self, struct object *object)
{
    struct gpu *gpu = self;

    for (guint which = 0; which < gpu->backends->len; which++) {
        struct gpu_backend *backend = gpu->backends->pdata[which];
        const struct gpu_api *api = backend->api;
        size_t count = api->is_in(object) ? api->function_count : 0;
        const struct gpu_function *hidden = NULL;
        struct symbol symbol;

        for (size_t i = 0; i < count; i++)
            if (object_find_export(object, api->functions[i].symbol, &symbol))
                hook_function(gpu, backend, &api->functions[i], &symbol);
        for (size_t i = 0;
             api->find_hidden && (hidden = api->find_hidden(backend->self, object, i, &symbol));
             i++)
            hook_function(gpu, backend, hidden, &symbol);
        hook_shim(gpu, backend, object);
    }
}

static void gpu_mapped(void *self, const struct target *target, struct object *object,
                       bool was_running)
{
    struct gpu *gpu = self;

    for (guint which = 0; which < gpu->backends->len; which++) {
        struct gpu_backend *backend = gpu->backends->pdata[which];

        if (backend->api->mapped)
            backend->api->mapped(backend->self, target, object, was_running);
    }
}

static uint32_t gpu_operation(void *self G_GNUC_UNUSED, const struct target *target,
                              const void *detail, uint64_t key)
{
    struct gpu_hook *hook = (struct gpu_hook *)detail;
    struct gpu_process *process = process_of(hook->backend, target);

    return hook->probe ? shim_range_operation(process, key) : calls_operation(process, hook, key);
}

static void gpu_hit(void *self G_GNUC_UNUSED, struct hit *hit)
{
    struct gpu_hook *hook = (struct gpu_hook *)hit->detail;
    struct gpu_process *process = process_of(hook->backend, hit->target);

    if (hook->probe)
        shim_hit(process, hook->probe, hit);
    else
        calls_hit(process, hook, hit);
}

static void gpu_total(void *self, struct hit_total *total)
{
    struct gpu *gpu = self;
    struct gpu_hook *hook = (struct gpu_hook *)total->detail;
    struct gpu_process *process = process_of(hook->backend, total->target);

    gpu->has_losses = true;
    if (hook->probe == SHIM_RANGE_BEGIN)
        sink_send(gpu_sink(process), &total->event);
    else if (!hook->probe)
        calls_total(process, hook, total);
}

static void gpu_tick(void *self, uint64_t now_ns)
{
    struct gpu *gpu = self;

    for (guint which = 0; which < gpu->backends->len; which++) {
        struct gpu_backend *backend = gpu->backends->pdata[which];
        GHashTableIter iterator;
        struct gpu_process *process;

        g_hash_table_iter_init(&iterator, backend->processes);
        while (g_hash_table_iter_next(&iterator, NULL, (gpointer *)&process)) {
            if (gpu->has_losses)
                tracker_distrust(process->tracker);
            tracker_tick(process->tracker, now_ns);
        }
    }
    gpu->has_losses = false;
}

static void gpu_forget(void *self, const struct target *target)
{
    struct gpu *gpu = self;

    for (guint which = 0; which < gpu->backends->len; which++) {
        struct gpu_backend *backend = gpu->backends->pdata[which];

        g_hash_table_remove(backend->processes, target);
        if (backend->api->forget)
            backend->api->forget(backend->self, target);
    }
}

const struct provider gpu_provider = {
    .open = gpu_open,
    .close = gpu_close,
    .select = gpu_select,
    .mapped = gpu_mapped,
    .operation = gpu_operation,
    .hit = gpu_hit,
    .total = gpu_total,
    .tick = gpu_tick,
    .forget = gpu_forget,
};
