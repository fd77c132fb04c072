#include "model/counters.h"

#include <string.h>

#define NAMES_MAX 64U

static const char other[] = "[other]";

static struct counter *counter_named(GArray *list, const char *name)
{
    guint at = 0;

    for (; at < list->len; at++) {
        int order = strcmp(g_array_index(list, struct counter, at).name, name);

        if (order == 0)
            return &g_array_index(list, struct counter, at);
        if (order > 0)
            break;
    }
    if (list->len >= NAMES_MAX && name != other)
        return NULL;
    g_array_insert_vals(list, at, &(struct counter){name, 0}, 1);
    return &g_array_index(list, struct counter, at);
}

void counters_add(GArray **list, const char *name, int64_t amount)
{
    if (!*list)
        *list = g_array_new(FALSE, FALSE, sizeof(struct counter));
    struct counter *counter = counter_named(*list, name);

    if (!counter)
        counter = counter_named(*list, other);
    /* Unsigned, since a target's amounts may be anything. */
    counter->amount = (int64_t)((uint64_t)counter->amount + (uint64_t)amount);
}

GArray *counters_copy(GArray *list)
{
    return list ? g_array_copy(list) : g_array_new(FALSE, FALSE, sizeof(struct counter));
}

void counters_free(GArray *list)
{
    if (list)
        g_array_unref(list);
}
