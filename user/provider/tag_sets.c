#include "provider/tag_sets.h"

#include "base/clock.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#define MAX_TAG_SETS 20000
#define MAX_TAG_BYTES (16U << 20)
#define ENTRY_OVERHEAD 96

/* Each operation has so many, whatever the others have used. */
#define OWN_SETS 100
/* No fewer than a report lists. */
#define SLOWEST_KEPT 10
/* A replay may select a part of the run, whose slowest calls are not the run's. */
#define STRETCH_NS (10 * NS_PER_S)

#define PAST_THE_LIMIT                                                                             \
    "later ones show as tags=[other]; the slowest calls keep theirs, but the rows of those may "   \
    "lack earlier calls"

static const struct limit sets_limit = {"tag-sets", MAX_TAG_SETS, "different sets of tags",
                                        PAST_THE_LIMIT};
static const struct limit bytes_limit = {"tag-bytes", MAX_TAG_BYTES, "bytes of different tags",
                                         PAST_THE_LIMIT};

/* The reasons for which a set gets a label. Each may use MAX_TAG_BYTES. */
enum claim {
    CLAIM_EARLY,
    CLAIM_OWN,
    CLAIM_RECORDED,
    CLAIM_SLOW_IN_STRETCH,
    CLAIM_SLOW_IN_RUN,
    CLAIM_NONE,
};

/* The longest first. */
struct slowest {
    uint64_t ns[SLOWEST_KEPT];
};

struct tagged_operation {
    unsigned sets;
    uint64_t stretch;
    struct slowest in_stretch;
    struct slowest in_run;
};

struct tag_sets {
    struct catalog *catalog;
    struct sink next;
    GHashTable *labels;     /* by the hash of their text */
    GHashTable *operations; /* struct tagged_operation, by id */
    size_t bytes[CLAIM_NONE];
    uint32_t other;
    uint64_t reset_ns;
    uint64_t kept_above_ns;
};

struct tag_sets *tag_sets_new(struct catalog *catalog, uint64_t kept_above_ns, struct sink next)
{
    struct tag_sets sets = {catalog, next, g_hash_table_new(NULL, NULL),
                            .operations = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                            .kept_above_ns = kept_above_ns};

    return g_memdup2(&sets, sizeof(sets));
}

void tag_sets_free(struct tag_sets *sets)
{
    g_hash_table_unref(sets->labels);
    g_hash_table_unref(sets->operations);
    g_free(sets);
}

static void forget_slowest(G_GNUC_UNUSED void *id, void *value, G_GNUC_UNUSED void *nothing)
{
    struct tagged_operation *operation = value;

    operation->in_run = operation->in_stretch = (struct slowest){0};
}

static void accept_event(void *self, const struct event *event)
{
    struct tag_sets *sets = self;

    if (event->type == EVENT_RESET) {
        sets->reset_ns = event->time_ns;
        g_hash_table_foreach(sets->operations, forget_slowest, NULL);
    }
    sink_send(&sets->next, event);
}

struct sink tag_sets_sink(struct tag_sets *sets)
{
    return (struct sink){accept_event, sets};
}

/* It gets in if it is longer than the last by more than `margin`, a share of that. */
static bool enters(struct slowest *slowest, uint64_t ns, double margin)
{
    unsigned at = SLOWEST_KEPT - 1;

    if ((double)ns <= (double)slowest->ns[at] * (1 + margin))
        return false;
    for (; at && slowest->ns[at - 1] < ns; at--)
        slowest->ns[at] = slowest->ns[at - 1];
    slowest->ns[at] = ns;
    return true;
}

static bool has_room(const struct tag_sets *sets, enum claim claim)
{
    return sets->bytes[claim] < MAX_TAG_BYTES;
}

static enum claim claim_of(const struct tag_sets *sets, struct tagged_operation *operation,
                           const struct event *call)
{
    uint64_t ns = call->time_ns < sets->reset_ns ? 0 : call->call.duration_ns;
    uint64_t stretch = (call->time_ns + ns) / STRETCH_NS;

    if (g_hash_table_size(sets->labels) < MAX_TAG_SETS && has_room(sets, CLAIM_EARLY))
        return CLAIM_EARLY;
    if (operation->sets < OWN_SETS && has_room(sets, CLAIM_OWN))
        return CLAIM_OWN;
    if (sets->kept_above_ns && ns > sets->kept_above_ns && has_room(sets, CLAIM_RECORDED))
        return CLAIM_RECORDED;
    if (stretch > operation->stretch) {
        operation->stretch = stretch;
        operation->in_stretch = (struct slowest){0};
    }
    bool is_slow_in_stretch = enters(&operation->in_stretch, ns, 0);

    /* Only calls that grow ever slower use this claim up. With a margin, few more can follow. */
    if (enters(&operation->in_run, ns, has_room(sets, CLAIM_SLOW_IN_RUN) ? 0 : 0.01))
        return CLAIM_SLOW_IN_RUN;
    return is_slow_in_stretch && has_room(sets, CLAIM_SLOW_IN_STRETCH) ? CLAIM_SLOW_IN_STRETCH
                                                                       : CLAIM_NONE;
}

static struct tagged_operation *operation_of(struct tag_sets *sets, uint32_t id)
{
    struct tagged_operation *operation =
        g_hash_table_lookup(sets->operations, GUINT_TO_POINTER(id));

    if (!operation)
        g_hash_table_insert(sets->operations, GUINT_TO_POINTER(id),
                            operation = g_new0(struct tagged_operation, 1));
    return operation;
}

uint32_t tag_sets_label(struct tag_sets *sets, const char *text, const struct event *call)
{
    size_t length = strlen(text);
    void *hash = GSIZE_TO_POINTER(XXH3_64bits(text, length));
    uint32_t label = GPOINTER_TO_UINT(g_hash_table_lookup(sets->labels, hash));

    if (label)
        return label;
    struct tagged_operation *operation = operation_of(sets, call->operation);
    enum claim claim = claim_of(sets, operation, call);

    if (claim == CLAIM_NONE) {
        limit_passed(sets->catalog, has_room(sets, CLAIM_EARLY) ? &sets_limit : &bytes_limit, 1);
        sets->other = sets->other ?: catalog_keep_label(sets->catalog, "tags=[other]");
        return sets->other;
    }
    operation->sets++;
    sets->bytes[claim] += length + ENTRY_OVERHEAD;
    label = catalog_keep_label(sets->catalog, text);
    g_hash_table_insert(sets->labels, hash, GUINT_TO_POINTER(label));
    return label;
}
