#include "provider/functions.h"

#include "provider/function_work.h"
#include "provider/heap.h"
#include "provider/wishes.h"

/* A hook's detail. */
struct function {
    char *name;
    char *object;
    bool is_timed; /* false for an allocator that only --heap asks for */
    uint32_t operation;
    struct function_work *work; /* this, `lookups` and `heap.allocator` may be NULL */
    struct lookups *lookups;
    struct heap_call heap;
};

struct functions {
    const struct provider_host *host;
    struct wishes *wishes;
    struct heap *heap; /* or NULL */
    bool found_allocator;
    GPtrArray *hooked;           /* struct function */
    GPtrArray *caches;           /* their struct lookups */
    GHashTable *blas_operations; /* a set of ids */
};

static void free_function(void *data)
{
    struct function *function = data;

    g_free(function->name);
    g_free(function->object);
    g_free(function->work);
    g_free(function->lookups);
    g_free(function);
}

static void *open_functions(const struct trace_request *request, const struct provider_host *host,
                            GError **error)
{
    struct wishes *wishes = wishes_parse(request, error);

    if (!wishes || (wishes_are_empty(wishes) && !request->heap)) {
        g_clear_pointer(&wishes, wishes_free);
        return NULL;
    }

    struct functions *functions = g_new0(struct functions, 1);
    functions->host = host;
    functions->wishes = wishes;
    functions->heap = request->heap ? heap_new(host) : NULL;
    functions->hooked = g_ptr_array_new_with_free_func(free_function);
    functions->caches = g_ptr_array_new();
    functions->blas_operations = g_hash_table_new(NULL, NULL);
    return functions;
}

static void close_functions(void *self)
{
    struct functions *functions = self;

    wishes_free(functions->wishes);
    g_clear_pointer(&functions->heap, heap_free);
    g_ptr_array_unref(functions->hooked);
    g_ptr_array_unref(functions->caches);
    g_hash_table_unref(functions->blas_operations);
    g_free(functions);
}

static struct function *new_function(const char *name, const struct object *object)
{
    struct function *function = g_new0(struct function, 1);

    function->name = g_strdup(name);
    function->object = g_strdup(object_name(object));
    return function;
}

static void add_function(struct functions *functions, struct function *function, struct hook *hook)
{
    hook->name = function->name;
    hook->detail = function;
    if (!functions->host->add_hook(functions->host->session, hook)) {
        free_function(function);
        return;
    }
    g_ptr_array_add(functions->hooked, function);
    if (function->lookups)
        g_ptr_array_add(functions->caches, function->lookups);
    functions->found_allocator |= function->heap.allocator != NULL;
}

/* Removes the allocator at an address from the list; its `allocator` is NULL if there is none. */
static struct found_allocator take_allocator(GArray *allocators, uint64_t address)
{
    for (guint index = 0; allocators && index < allocators->len; index++) {
        struct found_allocator found = g_array_index(allocators, struct found_allocator, index);

        if (found.symbol.address == address) {
            g_array_remove_index(allocators, index);
            return found;
        }
    }
    return (struct found_allocator){0};
}

static void hook_match(struct functions *functions, const struct object *object,
                       const struct match *match, GArray *allocators)
{
    const struct provider_host *host = functions->host;
    struct wanted wanted;

    wishes_grant(functions->wishes, match, &wanted);

    struct found_allocator found = take_allocator(allocators, match->symbol->address);
    struct function *function = new_function(match->name, object);
    struct hook hook = {.function = match->symbol,
                        .kind = KP_HOOK_CALL,
                        .flags = KP_HOOK_STACK,
                        .return_probe_is_safe = found.needs_return_probe,
                        .from_wildcard = !match->is_exact && !found.allocator};

    function->is_timed = true;
    function->work =
        function_work_new(function->name, match, object, &wanted.formulas, host, &hook.recipe);
    if (wanted.is_cache)
        function->lookups =
            lookups_new(function->name, wanted.result_type, host->catalog, &hook.recipe);
    if (found.allocator) {
        function->heap = heap_bind(found.allocator, &hook.recipe);
        hook.family = FAMILY_HEAP;
    }
    if (match->also_named)
        sink_warn(&host->sink, host->catalog,
                  "%s and %s are the same code in %s, so the calls of both count as %s",
                  match->symbol->name, match->also_named, function->object, function->name);
    add_function(functions, function, &hook);
}

static void hook_allocator(struct functions *functions, const struct object *object,
                           const struct found_allocator *found)
{
    struct function *function = new_function(found->allocator->name, object);
    struct hook hook = {.function = &found->symbol,
                        .kind = found->allocator->size ? KP_HOOK_CALL : KP_HOOK_INSTANT,
                        .flags = KP_HOOK_QUIET | KP_HOOK_OUTERMOST,
                        .family = FAMILY_HEAP,
                        .return_probe_is_safe = found->needs_return_probe};

    function->heap = heap_bind(found->allocator, &hook.recipe);
    add_function(functions, function, &hook);
}

static void select_functions(void *self, struct object *object)
{
    struct functions *functions = self;
    g_autoptr(GArray) allocators = functions->heap ? allocators_find(object) : NULL;
    g_autoptr(GArray) matches = wishes_match(functions->wishes, object);

    for (guint index = 0; index < matches->len; index++)
        hook_match(functions, object, &g_array_index(matches, struct match, index), allocators);
    for (guint index = 0; allocators && index < allocators->len; index++)
        hook_allocator(functions, object,
                       &g_array_index(allocators, struct found_allocator, index));
}

static uint32_t operation_of(void *self, G_GNUC_UNUSED const struct target *target,
                             const void *detail, G_GNUC_UNUSED uint64_t key)
{
    struct functions *functions = self;
    struct function *function = (struct function *)detail;

    if (function->operation || !function->is_timed)
        return function->operation;
    function->operation = catalog_add_operation(
        functions->host->catalog,
        &(struct operation){function->name, function->object, .kind = KIND_FUNCTION});
    if (function->work && function->work->is_blas)
        g_hash_table_add(functions->blas_operations, GUINT_TO_POINTER(function->operation));
    return function->operation;
}

static bool is_inside_blas(const struct functions *functions, uint32_t path)
{
    while (path) {
        const struct path *level = catalog_path(functions->host->catalog, path);

        if (g_hash_table_contains(functions->blas_operations, GUINT_TO_POINTER(level->operation)))
            return true;
        path = level->parent;
    }
    return false;
}

static void on_hit(void *self, struct hit *hit)
{
    struct functions *functions = self;
    const struct provider_host *host = functions->host;
    const struct function *function = hit->detail;

    if (function->work)
        function_work_hit(function->work, host, hit,
                          function->work->is_blas && is_inside_blas(functions, hit->event.parent));
    if (function->is_timed)
        sink_send(&host->sink, &hit->event);
    if (function->lookups && !(hit->event.call.flags & (CALL_UNFINISHED | CALL_UNTIMED)))
        lookups_hit(function->lookups, host, hit);
    if (function->heap.allocator)
        heap_hit(functions->heap, &function->heap, hit);
}

static void on_total(void *self, struct hit_total *total)
{
    struct functions *functions = self;
    const struct provider_host *host = functions->host;
    const struct function *function = total->detail;

    if (function->work)
        function_work_total(function->work, host, total);
    if (function->is_timed)
        sink_send(&host->sink, &total->event);
    if (function->lookups && !(total->event.total.flags & (CALL_UNFINISHED | CALL_UNTIMED)))
        lookups_total(function->lookups, host, total);
    if (function->heap.allocator)
        heap_total(functions->heap, &function->heap, total);
}

static void forget_target(void *self, const struct target *target)
{
    struct functions *functions = self;

    for (guint index = 0; index < functions->caches->len; index++)
        lookups_settle(functions->caches->pdata[index], functions->host);
    if (functions->heap)
        heap_forget(functions->heap, target);
}

static void review_request(void *self, bool is_final)
{
    struct functions *functions = self;
    const struct provider_host *host = functions->host;

    wishes_review(functions->wishes, host, is_final);
    if (!is_final || !functions->heap)
        return;
    if (functions->found_allocator)
        heap_finish(functions->heap);
    else
        sink_warn(&host->sink, host->catalog,
                  "--heap found no malloc to trace: the target has an allocator of its own, or is "
                  "linked statically and stripped");
}

const struct provider functions_provider = {
    .open = open_functions,
    .close = close_functions,
    .select = select_functions,
    .operation = operation_of,
    .hit = on_hit,
    .total = on_total,
    .forget = forget_target,
    .review = review_request,
};
