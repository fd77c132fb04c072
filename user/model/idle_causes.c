#include "model/idle_causes.h"

#include "model/call_log.h"
#include "model/stack_places.h"

#include <string.h>

#define IDLE_CAUSES_MAX 16384U
/* A group of samples is shown by the innermost frame that this many of them have. */
#define NEARLY_ALL 0.9

static const struct limit causes_limit = {"idle-causes", IDLE_CAUSES_MAX,
                                          "distinct causes of a device's idle time",
                                          "later ones have no stack"};
static const struct limit calls_limit = {"idle-calls", LOGGED_CALLS_MAX,
                                         "calls of a thread came before an idle gap was explained",
                                         "some of the device's idle time has no cause"};

struct idle_tally {
    struct key key;
    struct idle_place place;
    uint32_t number;  /* 1 + its index */
    uint32_t running; /* for samples, the number of the tally whose time they divide */
    uint32_t in_gap;  /* 1 + its index among the parts of the gap that is being charged, or 0 */
    uint64_t ns[PART_COUNT];
    uint64_t sampled_ns[PART_COUNT];
};

struct idle_causes idle_causes_new(const struct catalog *catalog)
{
    return (struct idle_causes){
        catalog, .tallies = keyed_table_new(sizeof(struct idle_tally), IDLE_CAUSES_MAX, g_free)};
}

static struct idle_tally *tally_at(const struct keyed_table *tallies, guint index)
{
    return tallies->entries->pdata[index];
}

struct idle_causes idle_causes_copy(const struct idle_causes *causes)
{
    struct idle_causes copy = idle_causes_new(causes->catalog);

    for (guint i = 0; i < causes->tallies.entries->len; i++) {
        const struct idle_tally *tally = tally_at(&causes->tallies, i);

        *(struct idle_tally *)keyed_table_get_always(&copy.tallies, &tally->key) = *tally;
    }
    copy.tallies.refusals = causes->tallies.refusals;
    copy.forgotten = causes->forgotten;
    return copy;
}

void idle_causes_clear(struct idle_causes *causes)
{
    keyed_table_clear(&causes->tallies);
    g_clear_pointer(&causes->gap_parts, g_array_unref);
}

static struct key key_of(const struct idle_place *place, uint32_t running)
{
    return (struct key){{place->kind, place->operation, place->stack,
                         place->stack ? 0 : place->parent, place->reason, running}};
}

static struct idle_tally *tally_always(struct keyed_table *tallies, const struct idle_place *place,
                                       uint32_t running)
{
    struct key key = key_of(place, running);
    struct idle_tally *tally = keyed_table_get_always(tallies, &key);

    if (!tally->number)
        *tally = (struct idle_tally){key, *place, tallies->entries->len, .running = running};
    return tally;
}

/* NULL past the limit, which spares those with no stack. */
static struct idle_tally *tally_of(struct keyed_table *tallies, const struct idle_place *place,
                                   uint32_t running)
{
    struct key key = key_of(place, running);

    if ((place->operation || place->stack || running) && !keyed_table_get(tallies, &key))
        return NULL;
    return tally_always(tallies, place, running);
}

static void add_doubts(struct idle_place *sum, const struct idle_place *place)
{
    sum->is_estimate |= place->is_estimate;
    sum->may_hold_waits |= place->may_hold_waits;
}

static void add_to_parts(const struct idle_causes *causes, uint64_t *sums, uint64_t ns)
{
    sums[PART_WHOLE] += ns;
    sums[PART_IN_USE] += causes->last_part >= PART_IN_USE ? ns : 0;
    sums[PART_LATEST] += causes->last_part >= PART_LATEST ? ns : 0;
}

static void add_to_gap(struct idle_causes *causes, struct idle_tally *tally, uint64_t ns)
{
    causes->gap_parts = causes->gap_parts ?: g_array_new(FALSE, FALSE, sizeof(struct idle_part));
    if (!tally->in_gap) {
        struct idle_part part = {tally->number, tally->place.kind, 0};

        tally->in_gap = g_array_append_val(causes->gap_parts, part)->len;
    }
    g_array_index(causes->gap_parts, struct idle_part, tally->in_gap - 1).ns += ns;
}

void idle_causes_end_gap(struct idle_causes *causes, uint64_t from_ns, uint64_t to_ns,
                         bool is_between_commands)
{
    if (!causes->gap_parts || !causes->gap_parts->len)
        return;
    const struct idle_part *parts = (const struct idle_part *)causes->gap_parts->data;
    guint count = causes->gap_parts->len;

    causes->watch.tell(causes->watch.self,
                       &(struct charged_gap){from_ns, to_ns, is_between_commands,
                                             causes->watch.device, causes, parts, count});
    for (guint i = 0; i < count; i++)
        tally_at(&causes->tallies, parts[i].cause - 1)->in_gap = 0;
    g_array_set_size(causes->gap_parts, 0);
}

/* Causes are kept by symbols: a few thousand would not do for the samples' addresses. */
static uint32_t by_symbols(const struct idle_causes *causes, uint32_t stack)
{
    return shown_stack(causes->catalog, stack, 0);
}

struct idle_tally *idle_causes_add(struct idle_causes *causes, const struct idle_place *exact,
                                   uint64_t ns)
{
    struct idle_place shown = *exact;
    const struct idle_place *place = &shown;
    struct idle_tally *tally = causes->recent[place->kind];

    shown.stack = by_symbols(causes, exact->stack);
    if (!tally || tally->place.operation != place->operation ||
        tally->place.stack != place->stack || tally->place.parent != place->parent ||
        tally->place.reason != place->reason)
        tally = causes->recent[place->kind] =
            tally_of(&causes->tallies, place, 0)
                ?: tally_always(&causes->tallies,
                                &(struct idle_place){place->kind, .reason = place->reason}, 0);
    add_doubts(&tally->place, place);
    add_to_parts(causes, tally->ns, ns);
    if (causes->watch.tell)
        add_to_gap(causes, tally, ns);
    causes->forgotten += place->kind == IDLE_FORGOTTEN;
    return tally;
}

void idle_causes_add_sample(struct idle_causes *causes, struct idle_tally *running,
                            const struct event *sample)
{
    struct idle_place place = {IDLE_SAMPLED, .stack = by_symbols(causes, sample->stack)};
    struct idle_tally *tally =
        sample->stack ? tally_of(&causes->tallies, &place, running->number) : NULL;

    if (!tally)
        return;
    add_to_parts(causes, tally->ns, sample->sample.period_ns);
    add_to_parts(causes, running->sampled_ns, sample->sample.period_ns);
    if (causes->watch.tell)
        add_to_gap(causes, tally, sample->sample.period_ns);
}

uint64_t idle_causes_total_ns(const struct idle_causes *causes)
{
    uint64_t total_ns = 0;

    for (guint i = 0; i < causes->tallies.entries->len; i++)
        if (!tally_at(&causes->tallies, i)->running)
            total_ns += tally_at(&causes->tallies, i)->ns[PART_WHOLE];
    return total_ns;
}

void idle_causes_begin_part(struct idle_causes *causes, bool was_busiest)
{
    for (guint i = 0; i < causes->tallies.entries->len; i++) {
        struct idle_tally *tally = tally_at(&causes->tallies, i);

        if (was_busiest) {
            tally->ns[PART_BUSIEST] = tally->ns[PART_LATEST];
            tally->sampled_ns[PART_BUSIEST] = tally->sampled_ns[PART_LATEST];
        }
        tally->ns[PART_LATEST] = tally->sampled_ns[PART_LATEST] = 0;
    }
}

/*
 * One busy function has samples in many stacks, and would be ranked as many small causes. So the
 * samples are grouped by where they branch off from the stack of the call that followed.
 */
static struct keyed_table group_samples(const struct keyed_table *tallies,
                                        const struct catalog *catalog)
{
    struct keyed_table groups = keyed_table_new(sizeof(struct idle_tally), G_MAXUINT, g_free);
    struct keyed_table frames = keyed_table_new(sizeof(struct idle_tally), G_MAXUINT, g_free);

    for (guint i = 0; i < tallies->entries->len; i++) {
        const struct idle_tally *sample = tally_at(tallies, i);

        if (!sample->running)
            continue;
        struct idle_place place = {
            IDLE_SAMPLED,
            .stack = stack_branch(catalog, sample->place.stack,
                                  tally_at(tallies, sample->running - 1)->place.stack)};
        struct idle_tally *group = tally_always(&groups, &place, sample->running);

        for (int part = 0; part < PART_COUNT; part++)
            group->ns[part] += sample->ns[part];
        for (struct idle_place at = sample->place; at.stack > place.stack;
             at.stack = catalog_stack(catalog, at.stack)->callers)
            tally_always(&frames, &at, group->number)->ns[PART_WHOLE] += sample->ns[PART_WHOLE];
    }
    for (guint i = 0; i < frames.entries->len; i++) {
        const struct idle_tally *frame = tally_at(&frames, i);
        struct idle_tally *group = tally_at(&groups, frame->running - 1);

        if ((double)frame->ns[PART_WHOLE] >= NEARLY_ALL * (double)group->ns[PART_WHOLE] &&
            catalog_frame(catalog, catalog_stack(catalog, frame->place.stack)->frame)->kind !=
                FRAME_KERNEL)
            group->place.stack = MAX(group->place.stack, frame->place.stack);
    }
    keyed_table_clear(&frames);
    return groups;
}

/* Time that has no samples goes to no sampled stack if it may have been a wait. */
static uint64_t share_of(const struct idle_tally *group, const struct idle_tally *running, int part)
{
    uint64_t sampled_ns = running->sampled_ns[part];

    if (!sampled_ns || (sampled_ns <= running->ns[part] &&
                        (running->place.may_hold_waits || 2 * sampled_ns < running->ns[part])))
        return group->ns[part];
    return (uint64_t)((unsigned __int128)group->ns[part] * running->ns[part] / sampled_ns);
}

static struct keyed_table divide_by_samples(const struct keyed_table *tallies,
                                            const struct catalog *catalog)
{
    struct keyed_table groups = group_samples(tallies, catalog);
    struct keyed_table divided = keyed_table_new(sizeof(struct idle_tally), G_MAXUINT, g_free);

    for (guint i = 0; i < tallies->entries->len; i++)
        if (!tally_at(tallies, i)->running)
            memcpy(tally_always(&divided, &tally_at(tallies, i)->place, 0)->ns,
                   tally_at(tallies, i)->ns, sizeof(tally_at(tallies, i)->ns));
    for (guint i = 0; i < groups.entries->len; i++) {
        const struct idle_tally *group = tally_at(&groups, i);
        const struct idle_tally *running = tally_at(tallies, group->running - 1);
        uint32_t inside = running->place.kind == IDLE_TRACED_CALL ? running->place.operation : 0;
        struct idle_tally *from = tally_always(&divided, &running->place, 0);
        struct idle_tally *to = tally_always(
            &divided,
            &(struct idle_place){IDLE_SAMPLED, inside, group->place.stack, .is_estimate = true}, 0);

        for (int part = 0; part < PART_COUNT; part++) {
            uint64_t ns = share_of(group, running, part);

            from->ns[part] -= ns;
            to->ns[part] += ns;
        }
    }
    keyed_table_clear(&groups);
    return divided;
}

static char *words_of(const struct idle_place *place, const struct catalog *catalog)
{
#define KIND_WORDS(name, word, bound, words, link) [name] = {words, link},
    static const char *const texts[][2] = {IDLE_KINDS(KIND_WORDS)};
    GString *words = g_string_new(texts[place->kind][0]);

    if (place->kind == IDLE_WAIT)
        g_string_append_printf(words, " %s", wait_reason_words(place->reason));
    if (place->operation && texts[place->kind][1])
        g_string_append_printf(words, " %s %s", texts[place->kind][1],
                               catalog_operation(catalog, place->operation)->name);
    return g_string_free(words, FALSE);
}

static int largest_cause_first(const void *left, const void *right)
{
    return DESCENDING(((const struct idle_cause *)left)->total_ns,
                      ((const struct idle_cause *)right)->total_ns);
}

/* Joins the tallies that a reader could not tell apart. */
static struct keyed_table join_places(const struct keyed_table *tallies,
                                      const struct catalog *catalog)
{
    struct keyed_table joined = keyed_table_new(sizeof(struct idle_tally), G_MAXUINT, g_free);

    for (guint i = 0; i < tallies->entries->len; i++) {
        const struct idle_tally *tally = tally_at(tallies, i);
        uint64_t place = stack_place(catalog, tally->place.stack);
        struct idle_place alike = tally->place;

        alike.stack = (uint32_t)place;
        struct key key = key_of(&alike, (uint32_t)(place >> 32));
        struct idle_tally *sum = keyed_table_get_always(&joined, &key);

        if (!sum->ns[PART_WHOLE])
            sum->place = tally->place;
        sum->place.stack = stack_of_place(catalog, sum->place.stack, tally->place.stack);
        add_doubts(&sum->place, &tally->place);
        for (int part = 0; part < PART_COUNT; part++)
            sum->ns[part] += tally->ns[part];
    }
    return joined;
}

GArray *idle_causes_list(const struct idle_causes *causes, enum run_part steady,
                         const struct report *report)
{
    struct keyed_table divided = divide_by_samples(&causes->tallies, report->catalog);
    struct keyed_table joined = join_places(&divided, report->catalog);
    GArray *list = idle_cause_array_new();

    for (guint i = 0; i < joined.entries->len; i++) {
        const struct idle_tally *tally = tally_at(&joined, i);
        const struct idle_place *place = &tally->place;

        if (tally->ns[PART_WHOLE])
            g_array_append_vals(
                list,
                &(struct idle_cause){
                    place->kind, words_of(place, report->catalog), place->stack, place->parent,
                    place->reason, place->is_estimate, place->may_hold_waits, tally->ns[PART_WHOLE],
                    MIN(tally->ns[steady], tally->ns[PART_WHOLE]), place->operation, NULL},
                1);
    }
    g_array_sort(list, largest_cause_first);
    keyed_table_clear(&divided);
    keyed_table_clear(&joined);
    return list;
}

GArray *idle_causes_of_gap(const struct idle_causes *all, const struct idle_part *parts,
                           guint count, const struct report *report)
{
    struct idle_causes own = idle_causes_new(all->catalog);

    for (guint i = 0; i < count; i++) {
        const struct idle_tally *tally = tally_at(&all->tallies, parts[i].cause - 1);
        uint32_t divided = 0;

        if (tally->running) {
            struct idle_tally *running =
                tally_always(&own.tallies, &tally_at(&all->tallies, tally->running - 1)->place, 0);

            running->sampled_ns[PART_WHOLE] += parts[i].ns;
            divided = running->number;
        }
        tally_always(&own.tallies, &tally->place, divided)->ns[PART_WHOLE] += parts[i].ns;
    }
    GArray *list = idle_causes_list(&own, PART_WHOLE, report);

    idle_causes_clear(&own);
    return list;
}

void idle_causes_report_limits(const struct idle_causes *causes, struct report *report)
{
    report_limit(report, &causes_limit, causes->tallies.refusals);
    report_limit(report, &calls_limit, causes->forgotten);
}
