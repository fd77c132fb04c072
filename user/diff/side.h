/* One of the two runs that are compared: its report, and each operation's calls in order. */
#pragma once

#include "diff/series.h"
#include "model/model.h"

enum timing {
    TIMING_HOST,
    TIMING_DEVICE,
};

struct side;

/*
 * Both sides share one catalog. Operations that differ only in their object become one, since a
 * new build often has a new file name; a row's `operation_id` then finds its match.
 */
struct side *side_new(struct catalog *catalog, const struct model_options *options);
void side_free(struct side *side);
typedef struct side Side;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Side, side_free)

struct sink side_sink(struct side *side);

/* After the last event. The side owns it. */
struct report *side_report(struct side *side);
const struct series *side_series(struct side *side, uint32_t operation, enum timing timing);
