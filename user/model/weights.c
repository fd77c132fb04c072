#include "model/weights.h"

#include "model/report.h"

#define STACKS_MAX 131072U
#define EXACT_STACKS_MAX 65536U

static const struct limit stacks_limit = {"stacks", STACKS_MAX, "distinct stacks",
                                          "later ones have no callers"};

static const struct limit exact_limit = {
    "exact-stacks", EXACT_STACKS_MAX, "stacks that differ in their addresses",
    "later ones have no lines or inlined functions, except in a report from a recording"};

enum {
    KEY_BY_PROCESS = 1,
    KEY_WITHOUT_DETAIL = 2,
    KEY_SUMMED = 4,
};

struct weight_entry {
    struct key key;
    uint32_t number; /* see weights_take_latest */
    struct stack_weight weights;
};

struct weights weights_new(const struct catalog *catalog, enum stack_style style)
{
    return (struct weights){
        .catalog = catalog,
        .style = style,
        .stacks = keyed_table_new(sizeof(struct weight_entry), STACKS_MAX, g_free),
        .first_by_name = g_hash_table_new(NULL, NULL),
    };
}

void weights_clear(struct weights *weights)
{
    keyed_table_clear(&weights->stacks);
    g_hash_table_unref(weights->first_by_name);
}

uint32_t weights_first_of_name(struct weights *weights, uint32_t process)
{
    if (!process)
        return 0;
    if (process != weights->last_process) {
        const char *name = catalog_process(weights->catalog, process)->name;

        if (!g_hash_table_contains(weights->first_by_name, name))
            g_hash_table_insert(weights->first_by_name, (void *)name, GUINT_TO_POINTER(process));
        weights->last_process = process;
        weights->last_first_of_name =
            GPOINTER_TO_UINT(g_hash_table_lookup(weights->first_by_name, name));
    }
    return weights->last_first_of_name;
}

/* Stacks with addresses have room of their own. Past it, those that look alike share an entry. */
static struct weight_entry *exact_entry(struct weights *weights, struct key *key)
{
    struct keyed_table *table = &weights->stacks;
    guint count = table->entries->len;

    if (table->limit < STACKS_MAX + EXACT_STACKS_MAX) {
        struct weight_entry *entry = keyed_table_get(table, key);

        table->limit += table->entries->len - count;
        return entry;
    }
    if (!keyed_table_find(table, key)) {
        weights->shown_too_early += !catalog_size(weights->catalog, TABLE_SOURCES);
        key->parts[2] =
            shown_callers(weights->catalog, key->parts[2], key->parts[0], weights->style);
    }
    return keyed_table_get(table, key);
}

struct stack_weight *weights_of(struct weights *weights, const struct event *event,
                                const struct stack_owner *owner)
{
    uint32_t operation = event->type == EVENT_SAMPLE ? 0 : event->operation;
    bool is_total = event->type == EVENT_TOTAL || event->type == EVENT_DEVICE_TOTAL;
    bool is_summed = event->type == EVENT_SUMS && !event->stack;
    struct key key = {{operation, owner->process, event->stack, event->stack ? 0 : event->parent,
                       (owner->is_by_process ? KEY_BY_PROCESS : 0) |
                           (is_total ? KEY_WITHOUT_DETAIL : 0) | (is_summed ? KEY_SUMMED : 0),
                       owner->tid}};
    struct weight_entry *entry = event->stack && catalog_size(weights->catalog, TABLE_BINARIES)
                                     ? exact_entry(weights, &key)
                                     : keyed_table_get(&weights->stacks, &key);

    if (!entry) {
        entry = keyed_table_get_always(&weights->stacks, &(struct key){{operation}});
        weights->lost += event->stack != 0;
    }
    weights->latest = entry;
    return &entry->weights;
}

uint32_t weights_take_latest(struct weights *weights)
{
    struct weight_entry *entry = g_steal_pointer(&weights->latest);

    return entry ? entry->number = entry->number ?: weights->stacks.entries->len : 0;
}

void weights_report(const struct weights *weights, struct report *report)
{
    for (guint i = 0; i < weights->stacks.entries->len; i++) {
        const struct weight_entry *entry = weights->stacks.entries->pdata[i];
        struct weighted_stack stack = {
            .calls = entry->weights.calls,
            .self_ns = entry->weights.self_ns,
            .device_ns = entry->weights.device_ns,
            .bytes = entry->weights.bytes,
            .samples = entry->weights.samples,
            .cpu_ns = entry->weights.cpu_ns,
        };

        stack.operation = entry->key.parts[0];
        stack.process = entry->key.parts[1];
        stack.stack = entry->key.parts[2];
        stack.parent = entry->key.parts[3];
        stack.is_by_process = entry->key.parts[4] & KEY_BY_PROCESS;
        stack.is_without_detail = entry->key.parts[4] & KEY_WITHOUT_DETAIL;
        stack.is_summed = entry->key.parts[4] & KEY_SUMMED;
        stack.tid = entry->key.parts[5];
        g_array_append_val(report->stacks, stack);
        report->cpu_samples += stack.samples;
        report->sampled_ns += stack.cpu_ns;
    }
    report_limit(report, &stacks_limit, weights->stacks.refusals);
    if (catalog_size(weights->catalog, TABLE_SOURCES))
        report_limit(report, &exact_limit, weights->shown_too_early);
}
