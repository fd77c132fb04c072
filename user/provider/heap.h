/* --heap: follows each block from its allocation to its release. */
#pragma once

#include "provider/allocators.h"
#include "provider/provider.h"

#define HEAP_MAX_BLOCKS 1000000

/* Where one hook's records hold the arguments of its allocator. */
struct heap_call {
    const struct allocator *allocator;
    uint8_t size;
    uint8_t count;
    uint8_t released;
    uint8_t block;
    uint8_t status;
};

struct heap;

struct heap *heap_new(const struct provider_host *host);
void heap_free(struct heap *heap);

/* Takes the recipe's amount and outcome. */
struct heap_call heap_bind(const struct allocator *allocator, struct kp_recipe *recipe);

void heap_hit(struct heap *heap, const struct heap_call *call, const struct hit *hit);
void heap_total(struct heap *heap, const struct heap_call *call, const struct hit_total *total);
void heap_forget(struct heap *heap, const struct target *target);
/* Makes a run without allocations report zeros, and not that nothing was measured. */
void heap_finish(struct heap *heap);
