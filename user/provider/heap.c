/*
 * A record is sent when its call ends, but realloc gives up the old block earlier, and another
 * thread's record for the same address may overtake it. So a block remembers when it was made, and
 * a call releases only a block that is older than the call.
 */
#include "provider/heap.h"

#include "base/clock.h"
#include "provider/recipe.h"

struct block {
    uint64_t address; /* first, as the key */
    uint64_t size;
    uint64_t made_ns;
    uint32_t operation;
    uint32_t tid;
};

enum shortfall {
    SHORT_OF_RING,
    SHORT_OF_BLOCKS,
    SHORT_OF_RESULT,
};

struct heap {
    const struct provider_host *host;
    GHashTable *blocks_by_target; /* sets of struct block */
    size_t block_count;
    bool has_sent;
    uint32_t shortfalls; /* bit n: enum shortfall n has been warned of */
};

static void free_blocks(void *blocks)
{
    g_hash_table_unref(blocks);
}

struct heap *heap_new(const struct provider_host *host)
{
    struct heap *heap = g_new0(struct heap, 1);

    heap->host = host;
    heap->blocks_by_target = g_hash_table_new_full(NULL, NULL, NULL, free_blocks);
    return heap;
}

void heap_free(struct heap *heap)
{
    g_hash_table_unref(heap->blocks_by_target);
    g_free(heap);
}

static uint8_t bind_argument(struct kp_recipe *recipe, uint8_t number)
{
    return number ? (uint8_t)recipe_add(recipe, fetch_argument(number - 1U)) : 0;
}

static uint8_t bind_product(struct kp_recipe *recipe, const struct allocator *allocator)
{
    struct kp_fetch product = fetch_argument(allocator->size - 1U);

    product.flags = KP_FETCH_TIMES_PREVIOUS;
    recipe_append(recipe, fetch_argument(allocator->count - 1U));
    return (uint8_t)recipe_append(recipe, product);
}

struct heap_call heap_bind(const struct allocator *allocator, struct kp_recipe *recipe)
{
    struct heap_call call = {.allocator = allocator};

    call.released = bind_argument(recipe, allocator->released);
    call.count = bind_argument(recipe, allocator->count);
    call.size = bind_argument(recipe, allocator->size);
    if (!allocator->size)
        return call;
    if (allocator->destination) {
        struct kp_fetch stored = {.source = KP_FROM_VALUE, .hops = 1, .flags = KP_FETCH_AT_EXIT};

        stored.index = bind_argument(recipe, allocator->destination);
        call.block = (uint8_t)recipe_add(recipe, stored);
        call.status = (uint8_t)recipe_add(recipe, fetch_result(4));
    } else {
        call.block = (uint8_t)recipe_add(recipe, fetch_result(0));
    }
    recipe->amount = (allocator->count ? bind_product(recipe, allocator) : call.size) + 1;
    recipe->outcome = (allocator->destination ? call.status : call.block) + 1;
    return call;
}

static void fall_short(struct heap *heap, enum shortfall shortfall)
{
    static const char *const texts[] = {
        [SHORT_OF_RING] = "some heap calls came too fast to be followed one by one: allocations "
                          "and bytes are exact, but live and peak bytes are estimates",
        [SHORT_OF_BLOCKS] = "the heap has more than " G_STRINGIFY(
            HEAP_MAX_BLOCKS) " live blocks: allocations and bytes are exact, but live and peak "
                             "bytes leave the rest out",
        [SHORT_OF_RESULT] = "some allocations left by a jump that could not be followed, and are "
                            "missing from the heap figures",
    };

    if (!(heap->shortfalls & 1U << shortfall))
        sink_warn(&heap->host->sink, heap->host->catalog, "%s", texts[shortfall]);
    heap->shortfalls |= 1U << shortfall;
}

static guint hash_address(const void *key)
{
    /* The upper half of a Fibonacci product: addresses differ in their middle bits. */
    return (guint)(*(const uint64_t *)key * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

static GHashTable *blocks_of(struct heap *heap, const struct target *target)
{
    GHashTable *blocks = g_hash_table_lookup(heap->blocks_by_target, target);

    if (!blocks) {
        blocks = g_hash_table_new_full(hash_address, g_int64_equal, g_free, NULL);
        g_hash_table_insert(heap->blocks_by_target, (void *)target, blocks);
    }
    return blocks;
}

static uint32_t enclosing_operation(const struct heap *heap, const struct event *call)
{
    return call->parent ? catalog_path(heap->host->catalog, call->parent)->operation : 0;
}

static void send_change(struct heap *heap, const struct event *call, uint32_t operation,
                        struct memory_event change)
{
    struct event event = *call;

    event.type = EVENT_MEMORY;
    event.operation = operation;
    event.memory = change;
    event.memory.space = MEMORY_HEAP;
    sink_send(&heap->host->sink, &event);
    heap->has_sent = true;
}

static void release(struct heap *heap, GHashTable *blocks, struct block *block,
                    const struct event *call)
{
    struct event owner = *call;

    /* Under --by thread, it must leave the row that it entered. */
    owner.tid = block->tid;
    send_change(heap, &owner, block->operation, (struct memory_event){.freed_bytes = block->size});
    g_hash_table_remove(blocks, block);
    heap->block_count--;
}

static void allocate(struct heap *heap, GHashTable *blocks, const struct hit *hit, uint64_t address,
                     uint64_t size)
{
    const struct event *call = &hit->event;
    struct block *earlier = g_hash_table_lookup(blocks, &address);

    /* An allocator that is timed too reports from inside another, which then adds nothing. */
    if (earlier && earlier->tid == call->tid && earlier->made_ns > call->time_ns)
        return;
    if (earlier)
        release(heap, blocks, earlier, call);

    struct memory_event change = {.allocations = 1, .allocated_bytes = size};
    struct block block = {address, size, call->time_ns + hit->call->duration_ns,
                          enclosing_operation(heap, call), call->tid};
    if (heap->block_count < HEAP_MAX_BLOCKS) {
        g_hash_table_add(blocks, g_memdup2(&block, sizeof(block)));
        heap->block_count++;
    } else {
        change.freed_bytes = size;
        fall_short(heap, SHORT_OF_BLOCKS);
    }
    send_change(heap, call, block.operation, change);
}

void heap_hit(struct heap *heap, const struct heap_call *call, const struct hit *hit)
{
    const struct allocator *allocator = call->allocator;
    const __u64 *values = hit->call->values;
    GHashTable *blocks = blocks_of(heap, hit->target);
    uint64_t address = 0;
    uint64_t size = 0;

    if (allocator->size) {
        if (hit->call->header.flags & KP_CALL_UNTIMED)
            fall_short(heap, SHORT_OF_RESULT);
        if (hit->call->header.flags & (KP_CALL_UNTIMED | KP_CALL_UNFINISHED) ||
            !g_uint64_checked_mul(&size, values[call->size],
                                  allocator->count ? values[call->count] : 1))
            return;
        address = allocator->destination && values[call->status] ? 0 : values[call->block];
    }
    /* A realloc that fails keeps the old block; one to no size frees it and may return NULL. */
    if (allocator->released && (address || !size)) {
        struct block *block = g_hash_table_lookup(blocks, &values[call->released]);

        if (block && block->made_ns <= hit->event.time_ns)
            release(heap, blocks, block, &hit->event);
    }
    if (address)
        allocate(heap, blocks, hit, address, size);
}

void heap_total(struct heap *heap, const struct heap_call *call, const struct hit_total *total)
{
    const struct allocator *allocator = call->allocator;
    bool succeeded = allocator->destination ? !total->outcome : total->outcome;

    fall_short(heap, SHORT_OF_RING);
    if (!allocator->size || !succeeded ||
        total->event.total.flags & (CALL_UNFINISHED | CALL_UNTIMED))
        return;
    /* Their addresses are lost, so their release would never be seen. */
    send_change(heap, &total->event, enclosing_operation(heap, &total->event),
                (struct memory_event){.allocations = total->event.total.count,
                                      .allocated_bytes = total->amount,
                                      .freed_bytes = total->amount});
}

void heap_forget(struct heap *heap, const struct target *target)
{
    heap->block_count -= g_hash_table_size(blocks_of(heap, target));
    g_hash_table_remove(heap->blocks_by_target, target);
}

void heap_finish(struct heap *heap)
{
    if (!heap->has_sent)
        send_change(heap, &(struct event){.time_ns = monotonic_ns()}, 0, (struct memory_event){0});
}
