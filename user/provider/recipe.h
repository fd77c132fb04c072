/* Builds up one recipe from the needs of several readers. */
#pragma once

#include "kprof/probes.h"

#include <glib.h>
#include <string.h>

/* The index of the value that the fetch fills. */
static inline unsigned recipe_append(struct kp_recipe *recipe, struct kp_fetch fetch)
{
    g_assert(recipe->count < KP_MAX_VALUES);
    recipe->fetches[recipe->count] = fetch;
    return recipe->count++;
}

/* The same, but equal fetches share one value. */
static inline unsigned recipe_add(struct kp_recipe *recipe, struct kp_fetch fetch)
{
    for (unsigned index = 0; index < recipe->count; index++)
        if (memcmp(&recipe->fetches[index], &fetch, sizeof(fetch)) == 0)
            return index;
    return recipe_append(recipe, fetch);
}

static inline struct kp_fetch fetch_argument(unsigned index)
{
    return (struct kp_fetch){.source = KP_FROM_ARGUMENT, .index = (__u8)index};
}

/* `size` as in kp_fetch. */
static inline struct kp_fetch fetch_result(unsigned size)
{
    return (struct kp_fetch){
        .source = KP_FROM_RETURN, .size = (__u8)size, .flags = KP_FETCH_AT_EXIT};
}
