#include "model/samples.h"

/* Outside the budget, so that no row goes without samples. */
#define FIRST_CAPACITY 4U

void latest_calls_add(struct latest_calls *latest, const struct single_call *call, uint32_t most,
                      uint32_t *budget)
{
    if (latest->added == latest->capacity) {
        uint32_t more = MIN(MIN(latest->capacity, most - latest->capacity), *budget);

        *budget -= more;
        latest->capacity = MAX(FIRST_CAPACITY, latest->capacity + more);
        latest->calls = g_renew(struct single_call, latest->calls, latest->capacity);
    }
    latest->calls[latest->added++ % latest->capacity] = *call;
}

struct single_call *latest_calls_find(const struct latest_calls *latest, uint64_t number)
{
    if (number >= latest->added || latest->added - number > latest->capacity)
        return NULL;
    return &latest->calls[number % latest->capacity];
}

void latest_calls_copy(const struct latest_calls *latest, GArray *into)
{
    for (uint64_t at = latest->added - MIN(latest->added, latest->capacity); at < latest->added;
         at++)
        g_array_append_vals(into, latest_calls_find(latest, at), 1);
}

static uint64_t time_of(const struct single_call *call)
{
    return MAX(call->duration_ns, call->device_ns);
}

void slowest_calls_add(struct slowest_calls *slowest, const struct single_call *call)
{
    if (time_of(call) <= slowest->threshold_ns)
        return;
    slowest->count = MIN(slowest->count + 1, SLOWEST_CALLS);
    unsigned at = slowest->count - 1;
    for (; at && time_of(&slowest->calls[at - 1]) < time_of(call); at--)
        slowest->calls[at] = slowest->calls[at - 1];
    slowest->calls[at] = *call;
    if (slowest->count == SLOWEST_CALLS)
        slowest->threshold_ns = time_of(&slowest->calls[SLOWEST_CALLS - 1]);
}
