/* The slowest calls, each with what its thread did during it, and what a typical call does. */
#pragma once

#include "model/activity.h"
#include "model/report.h"

#define SLOWEST_CALLS 10U

/* All zeros is empty. */
struct slowest_calls {
    struct single_call calls[SLOWEST_CALLS];
    unsigned count;
    uint64_t threshold_ns; /* only a longer call gets in */
};

void slowest_calls_clear(struct slowest_calls *slowest);

/* Returns its place, or NULL if it is too quick. */
struct single_call *slowest_calls_add(struct slowest_calls *slowest,
                                      const struct single_call *call);

struct explanation *explain_call(const struct catalog *catalog, const struct activity *activity,
                                 const struct event *call);

/* The same from a recording that holds it: adds an EVENT_EXPLANATION to one that may be NULL. */
void explanation_add(struct explanation **explanation, const struct event *event);
struct explanation *explanation_new(void);

/* One operation's splits, by the power of two of the calls' lengths. */
struct split_bands {
    struct {
        uint64_t count;
        struct time_split split;
    } bands[65];
};

static inline void split_bands_add(struct split_bands *bands, const struct time_split *split,
                                   uint64_t count)
{
    guint band = g_bit_storage(count > 1 ? split_total_ns(split) / count : split_total_ns(split));

    bands->bands[band].count += count;
    split_add(&bands->bands[band].split, split);
}

/* After rows_report. Sets the call's `typical`. */
void find_typical_call(const struct split_bands *bands, const struct report *report,
                       struct single_call *call);

/* How it differs from that, in words; NULL if that is not known. */
char *call_difference(const struct single_call *call);

/* Orders struct sampled_stack. */
int most_sampled_first(const void *left, const void *right);
