#include "output/flame/flame.h"

#include "base/text.h"

#include <math.h>

struct filling {
    struct flame_tree *tree;
    const struct report *report;
    bool is_time;
    bool is_compared;
    int column;
    double scale;
    GString *label;
};

static enum flame_kind kind_at(const struct filling *filling, const struct flame_line *line,
                               size_t depth)
{
    static const enum flame_kind of_operation[] = {
        [KIND_FUNCTION] = FLAME_FUNCTION, [KIND_MARKER] = FLAME_MARKER,
        [KIND_KERNEL] = FLAME_KERNEL,     [KIND_TRANSFER] = FLAME_TRANSFER,
        [KIND_API] = FLAME_API,
    };
    static const enum flame_kind of_frame[] = {
        [FRAME_NATIVE] = FLAME_NATIVE, [FRAME_PYTHON] = FLAME_PYTHON, [FRAME_MARKER] = FLAME_MARKER,
        [FRAME_NOTE] = FLAME_PLAIN,    [FRAME_KERNEL] = FLAME_LINUX,
    };

    if (line->is_plumbing && line->is_plumbing[depth])
        return FLAME_PLUMBING;
    if (depth + 1 == line->depth && line->kind >= LINE_BLOCKED)
        return line->kind == LINE_BLOCKED ? FLAME_BLOCKED : FLAME_RUNNABLE;
    if (!line->source->operation || depth + 1 < line->depth)
        return of_frame[line->frames[depth].kind];
    const struct operation *operation =
        catalog_operation(filling->report->catalog, line->source->operation);

    if (filling->is_time && line->kind != LINE_DEVICE &&
        report_probe_weight(filling->report, operation))
        return FLAME_PROBE_COST;
    return of_operation[operation->kind];
}

static void note_end(const struct filling *filling, const struct flame_line *line,
                     struct flame_box *box)
{
    GPtrArray *ends = flame_tree_ends(filling->tree);
    const GArray *stacks = filling->report->stacks;
    ptrdiff_t index = line->source - (const struct weighted_stack *)stacks->data;

    g_ptr_array_set_size(ends, (gint)MAX(ends->len, 2 * stacks->len));
    ends->pdata[2 * index + (line->kind == LINE_DEVICE || line->kind == LINE_RUNNABLE)] = box;
}

static void add_line(const struct flame_line *line, void *data)
{
    struct filling *filling = data;
    struct flame_box *box = flame_tree_root(filling->tree);
    double weight = (double)line->weight * filling->scale;

    for (size_t depth = 0; depth < line->depth; depth++) {
        if (filling->is_compared && line->frames[depth].kind == FRAME_NOTE &&
            g_str_equal(line->frames[depth].name, "[idle]"))
            continue;
        frame_append_label(g_string_truncate(filling->label, 0), &line->frames[depth]);
        box = flame_tree_child(filling->tree, box, filling->label->str,
                               kind_at(filling, line, depth));
    }
    note_end(filling, line, box);
    flame_box_add(box, filling->column, weight);
    for (; box && line->source->is_idle; box = box->parent)
        box->idle += weight;
}

static void add_lines(struct filling filling, enum weight weight)
{
    g_autoptr(GString) label = filling.label = g_string_new(NULL);

    filling.is_time = flames_choose_weight(filling.report, weight) == WEIGHT_TIME;
    if (flame_tree_has_plumbing(filling.tree))
        flames_walk_with_plumbing(filling.report, weight, add_line, &filling);
    else
        flames_walk(filling.report, weight, add_line, &filling);
}

void flame_tree_add_report(struct flame_tree *tree, const struct report *report, enum weight weight,
                           int column)
{
    add_lines((struct filling){tree, report, .column = column, .scale = 1}, weight);
}

void flame_tree_add_side(struct flame_tree *tree, const struct report *report, enum weight weight,
                         int column, double scale)
{
    add_lines((struct filling){tree, report, .is_compared = true, .column = column, .scale = scale},
              weight);
}

static char *describe_calls(double calls)
{
    uint64_t whole = (uint64_t)llround(calls);
    g_autofree char *count = text_count(whole);

    return g_strconcat(count, whole == 1 ? " call" : " calls", NULL);
}

const struct flame_unit *flame_unit(enum weight weight)
{
    static const struct flame_unit units[] = {
        [WEIGHT_TIME] = {"time in traced calls; device time stands under a [device] root",
                         text_duration},
        [WEIGHT_CALLS] = {"the number of traced calls", describe_calls},
        [WEIGHT_BYTES] = {"bytes moved", text_bytes},
        [WEIGHT_CPU] = {"time on a CPU, estimated from samples", text_duration},
        [WEIGHT_WAIT] = {"time off the CPU: blocked, or waiting for one", text_duration},
        [WEIGHT_WALL] = {"time off the CPU, and time on it as estimated from samples",
                         text_duration},
    };

    return &units[weight];
}
