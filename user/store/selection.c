#include "store/selection.h"

#include <fnmatch.h>
#include <string.h>

/* What matches, by catalog id, so that no glob is tried for each event. */
struct selection {
    bool *operations;
    /* Paths that end in a selected function. A GPU gemm's time is that of all that it queued. */
    bool *functions;
    bool *labels;
    bool *stacks; /* whether any frame matches */
    bool *processes;
};

static bool matches(char *const *globs, const char *text)
{
    if (!globs || !*globs)
        return true;
    for (; *globs; globs++)
        if (strcmp(*globs, text) == 0 || fnmatch(*globs, text, 0) == 0)
            return true;
    return false;
}

/* As with -f, a C++ name needs no parameter list. */
static bool name_matches(char *const *globs, const char *name)
{
    if (matches(globs, name))
        return true;
    for (const char *open = strchr(name, '('); open; open = strchr(open + 1, '(')) {
        g_autofree char *bare = g_strndup(name, open - name);

        if (*bare && matches(globs, bare))
            return true;
    }
    return false;
}

static bool *matches_new(const struct catalog *catalog, enum catalog_table table, bool for_none)
{
    bool *matched = g_new0(bool, catalog_size(catalog, table) + 1);

    matched[0] = for_none;
    return matched;
}

static void match_names(struct selection *selection, const struct catalog *catalog,
                        char *const *names)
{
    bool takes_all = !names || !*names;
    g_autofree bool *frames = matches_new(catalog, TABLE_FRAMES, takes_all);

    selection->operations = matches_new(catalog, TABLE_OPERATIONS, takes_all);
    selection->functions = matches_new(catalog, TABLE_PATHS, false);
    selection->labels = matches_new(catalog, TABLE_LABELS, takes_all);
    selection->stacks = matches_new(catalog, TABLE_STACKS, takes_all);
    for (uint32_t id = 1; id <= catalog_size(catalog, TABLE_OPERATIONS); id++)
        selection->operations[id] = name_matches(names, catalog_operation(catalog, id)->name);
    for (uint32_t id = 1; id <= catalog_size(catalog, TABLE_PATHS); id++) {
        uint32_t operation = catalog_path(catalog, id)->operation;

        selection->functions[id] = selection->operations[operation] &&
                                   catalog_operation(catalog, operation)->kind == KIND_FUNCTION;
    }
    for (uint32_t id = 1; id <= catalog_size(catalog, TABLE_LABELS); id++)
        selection->labels[id] = matches(names, catalog_label(catalog, id));
    for (uint32_t id = 1; id <= catalog_size(catalog, TABLE_FRAMES); id++)
        frames[id] = name_matches(names, catalog_frame(catalog, id)->name);
    for (uint32_t id = 1; id <= catalog_size(catalog, TABLE_SOURCES); id++) {
        const struct source *source = catalog_source(catalog, id);

        frames[source->frame] |= name_matches(names, source->name);
    }
    for (uint32_t id = 1; id <= catalog_size(catalog, TABLE_STACKS); id++) {
        const struct stack *stack = catalog_stack(catalog, id);

        selection->stacks[id] = frames[stack->frame] || selection->stacks[stack->callers];
    }
}

struct selection *selection_new(const struct catalog *catalog, char *const *names,
                                char *const *processes, char *const *hosts)
{
    struct selection *selection = g_new0(struct selection, 1);

    match_names(selection, catalog, names);
    selection->processes = matches_new(catalog, TABLE_PROCESSES, true);
    for (uint32_t id = 1; id <= catalog_size(catalog, TABLE_PROCESSES); id++) {
        const struct process *process = catalog_process(catalog, id);
        g_autofree char *pid = g_strdup_printf("%u", process->pid);

        selection->processes[id] = matches(hosts, process->host) &&
                                   (matches(processes, process->name) || matches(processes, pid));
    }
    return selection;
}

void selection_free(struct selection *selection)
{
    if (!selection)
        return;
    g_free(selection->operations);
    g_free(selection->functions);
    g_free(selection->labels);
    g_free(selection->stacks);
    g_free(selection->processes);
    g_free(selection);
}

static bool is_queued(const struct event *event)
{
    if (event->type == EVENT_CALL)
        return event->call.command;
    if (event->type == EVENT_TOTAL)
        return event->total.queue;
    if (event->type == EVENT_SUMS)
        return event->sums.total.queue || event->sums.source;
    return event->type == EVENT_DEVICE || event->type == EVENT_DEVICE_TOTAL;
}

bool selection_passes(const struct selection *selection, const struct event *event)
{
    if (!selection->processes[event->process])
        return false;
    /* A thread's split, and a call's explanation, are true only with all of its periods. */
    if (event->type == EVENT_PERIOD)
        return true;
    if (event_has_trait(event, TRAIT_NEEDS_OPERATION | TRAIT_BY_OPERATION))
        return selection->operations[event->operation] ||
               (selection->functions[event->parent] && is_queued(event));
    if (event_has_trait(event, TRAIT_BY_STACK))
        return selection->stacks[event->stack];
    return !event_has_trait(event, TRAIT_BY_LABEL) || selection->labels[event->label];
}
