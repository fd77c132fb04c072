#include "model/timeline/slices.h"

#include <string.h>

#define CAPACITY 245760U
/* A gap is known to be long only when this many later events may have come (model/devices.c). */
#define RECENT_SLICES 65536U
#define LONG_SLICES 49152U
/* On each side of a moment. */
#define SIDE_SLICES 600U
/* Lengths are counted in four steps to each power of two. */
#define STEPS 256U

#define KIND_ROOM(name, number, room, words) [name] = (room),
#define KIND_WORDS(name, number, room, words) [name] = (words),

/* How many slices lie at each distance from a stretch's moment. */
struct distances {
    uint32_t before[STEPS];
    uint32_t after[STEPS];
};

const char *notable_kind_words(enum notable_kind kind)
{
    static const char *const words[] = {NOTABLE_KINDS(KIND_WORDS)};

    return words[kind];
}

static struct whole_stretch *stretch_at(const struct slices *slices, guint index)
{
    return &g_array_index(slices->stretches, struct whole_stretch, index);
}

/* Each notable thing has two moments, and those of the lowest score make room. */
static void add_moment(struct slices *slices, enum notable_kind kind, uint64_t moment_ns,
                       uint64_t score)
{
    static const guint room[] = {NOTABLE_KINDS(KIND_ROOM)};
    struct whole_stretch added = {slices->left_until_ns, UINT64_MAX, moment_ns, kind, score};
    guint lowest = slices->stretches->len;
    guint count = 0;

    if (moment_ns < slices->left_until_ns)
        return;
    g_array_append_val(slices->stretches, added);
    for (guint i = 0; i < slices->stretches->len; i++) {
        if (stretch_at(slices, i)->kind != kind)
            continue;
        count++;
        lowest = stretch_at(slices, i)->score < stretch_at(slices, lowest)->score ? i : lowest;
    }
    if (count <= 2 * room[kind])
        return;
    slices->lowest_scores[kind] = stretch_at(slices, lowest)->score;
    g_array_remove_index_fast(slices->stretches, lowest);
}

void slices_note(struct slices *slices, enum notable_kind kind, const struct slice *slice)
{
    add_moment(slices, kind, slice->start_ns, slice->duration_ns);
    add_moment(slices, kind, slice->start_ns + slice->duration_ns, slice->duration_ns);
}

struct slices slices_new(void)
{
    /* A short run touches few of these pages. */
    return (struct slices){
        .kept = g_new(struct slice, CAPACITY),
        .stretches = g_array_new(FALSE, FALSE, sizeof(struct whole_stretch)),
        .overview = cells_new(CELLS_MAX),
        .by_stack = cells_new(CELLS_MAX),
    };
}

void slices_clear(struct slices *slices)
{
    g_free(slices->kept);
    g_array_unref(slices->stretches);
    cells_clear(&slices->overview);
    cells_clear(&slices->by_stack);
}

void slices_add_to_sums(struct slices *slices, const struct slice *slice, uint64_t count)
{
    /* A sample only divides a cause that has a slice of its own. */
    if (slice->kind == SLICE_IDLE && slice->flags)
        return;
    cells_add(&slices->overview, (struct cell_owner){slice->track, slice->kind, slice->name}, slice,
              count);
    if (slice->stack)
        cells_add(&slices->by_stack, (struct cell_owner){0, slice->kind, slice->stack}, slice,
                  count);
}

static unsigned step_of(uint64_t ns)
{
    unsigned shift = 61 - (unsigned)__builtin_clzll(ns | 4);

    return 4 * shift + (unsigned)(ns >> shift);
}

/* The lowest length of a step. */
static uint64_t step_ns(unsigned step)
{
    return step < 8 ? step : (uint64_t)(4 + step % 4) << (step / 4 - 1);
}

static uint64_t length_ns(const struct slice *slice)
{
    return MIN(slice->kind == SLICE_SAMPLE ? slice->own_ns : slice->duration_ns, INT64_MAX);
}

static int earliest_moment_first(const void *left, const void *right)
{
    return DESCENDING(((const struct whole_stretch *)right)->moment_ns,
                      ((const struct whole_stretch *)left)->moment_ns);
}

/* Neighbours meet as near to the middle as both of them reach. */
static void separate_stretches(struct slices *slices)
{
    g_array_sort(slices->stretches, earliest_moment_first);
    for (guint i = 1; i < slices->stretches->len; i++) {
        struct whole_stretch *early = stretch_at(slices, i - 1);
        struct whole_stretch *late = stretch_at(slices, i);
        uint64_t middle_ns = early->moment_ns + (late->moment_ns - early->moment_ns) / 2;

        if (early->to_ns > late->from_ns)
            early->to_ns = late->from_ns = CLAMP(middle_ns, late->from_ns, early->to_ns);
    }
}

/* Slices come nearly in order, so the search begins where the last one ended. */
static bool touches_stretch(const struct slices *slices, const struct slice *slice, guint *at)
{
    while (*at && stretch_at(slices, *at - 1)->to_ns >= slice->start_ns)
        --*at;
    while (*at < slices->stretches->len && stretch_at(slices, *at)->to_ns < slice->start_ns)
        ++*at;
    return *at < slices->stretches->len &&
           stretch_at(slices, *at)->from_ns <= slice->start_ns + slice->duration_ns;
}

/* The distance within which a side has no more than its share. */
static uint64_t reach_ns(const uint32_t *counts)
{
    guint sum = 0;

    for (unsigned step = 0; step < STEPS; step++)
        if ((sum += counts[step]) > SIDE_SLICES)
            return MAX(step_ns(step), 1) - 1;
    return UINT64_MAX;
}

static void raise_threshold(struct slices *slices, const uint32_t *lengths)
{
    unsigned step = STEPS;

    for (guint sum = 0; step && (sum += lengths[step - 1]) <= LONG_SLICES;)
        step--;
    slices->threshold_ns = MAX(slices->threshold_ns, step_ns(step));
}

static void tighten(struct slices *slices, guint count)
{
    g_autofree struct distances *distances = g_new0(struct distances, slices->stretches->len + 1);
    uint32_t lengths[STEPS] = {0};

    for (guint i = 0, at = 0; i < count; i++) {
        const struct slice *slice = &slices->kept[i];
        uint64_t end_ns = slice->start_ns + slice->duration_ns;

        lengths[step_of(length_ns(slice))]++;
        if (!touches_stretch(slices, slice, &at))
            continue;
        uint64_t moment_ns = stretch_at(slices, at)->moment_ns;

        if (end_ns < moment_ns)
            distances[at].before[step_of(moment_ns - end_ns)]++;
        else if (slice->start_ns > moment_ns)
            distances[at].after[step_of(slice->start_ns - moment_ns)]++;
    }
    raise_threshold(slices, lengths);
    for (guint i = 0; i < slices->stretches->len; i++) {
        struct whole_stretch *stretch = stretch_at(slices, i);
        uint64_t moment_ns = stretch->moment_ns;

        stretch->from_ns =
            moment_ns - MIN(moment_ns - stretch->from_ns, reach_ns(distances[i].before));
        stretch->to_ns = moment_ns + MIN(stretch->to_ns - moment_ns, reach_ns(distances[i].after));
    }
}

/* The latest `spared` stay as they are. */
static void thin_once(struct slices *slices, guint spared)
{
    guint count = slices->count - spared;
    guint kept = 0;

    separate_stretches(slices);
    tighten(slices, count);
    for (guint i = 0, at = 0; i < count; i++) {
        const struct slice *slice = &slices->kept[i];

        if (length_ns(slice) >= slices->threshold_ns || touches_stretch(slices, slice, &at)) {
            slices->kept[kept++] = *slice;
            continue;
        }
        slices_add_to_sums(slices, slice, slice->count);
        slices->left_until_ns =
            MAX(slices->left_until_ns, slice->start_ns + slice->duration_ns + 1);
    }
    memmove(slices->kept + kept, slices->kept + count, spared * sizeof(struct slice));
    slices->count = kept + spared;
}

static void thin(struct slices *slices, guint spared)
{
    if (!slices->thinnings++)
        add_moment(slices, NOTABLE_START, slices->kept[0].start_ns, 0);
    thin_once(slices, spared);
    /* Any number of slices may cover a moment itself. */
    if (slices->count - spared > SLICES_MAX) {
        g_array_set_size(slices->stretches, 0);
        thin_once(slices, spared);
    }
}

void slices_add(struct slices *slices, const struct slice *slice)
{
    slices->kept[slices->count++] = *slice;
    if (slices->count < CAPACITY)
        return;
    /* The scores are spread evenly, and the same in a replay. */
    add_moment(slices, NOTABLE_RANDOM, slice->start_ns, slices->thinnings * 0x9e3779b97f4a7c15U);
    thin(slices, RECENT_SLICES);
}

void slices_end(struct slices *slices, uint64_t end_ns)
{
    if (!slices->thinnings && slices->count <= SLICES_MAX) {
        g_array_set_size(slices->stretches, 0);
        return;
    }
    /* The last to come may be a wait or a gap that began long ago. */
    uint64_t latest_ns = 0;

    for (guint i = 0; i < slices->count; i++)
        latest_ns = MAX(latest_ns, slices->kept[i].start_ns);
    add_moment(slices, NOTABLE_END, MIN(latest_ns, end_ns), 0);
    thin(slices, 0);
}
