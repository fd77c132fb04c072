#include "output/html/flame_data.h"

static const enum weight weights[FLAME_COLUMNS] = {WEIGHT_TIME, WEIGHT_CALLS, WEIGHT_BYTES,
                                                   WEIGHT_CPU,  WEIGHT_WAIT,  WEIGHT_WALL};

static void write_color(struct json *json, const char *key, uint32_t color)
{
    g_autofree char *text = g_strdup_printf("#%06x", color);

    json_text(json, key, text);
}

static void write_labels(struct json *json, const GPtrArray *labels)
{
    bool is_present[FLAME_KIND_COUNT] = {0};

    json_array(json, "names");
    for (guint i = 0; i < labels->len; i++) {
        const struct flame_label *label = labels->pdata[i];

        json_text(json, NULL, label->name);
        is_present[label->kind] = true;
    }
    json_array_end(json);

    json_array(json, "colors");
    for (guint i = 0; i < labels->len; i++)
        write_color(json, NULL, flame_label_color(labels->pdata[i]));
    json_array_end(json);

    json_array(json, "plumbing_labels");
    for (guint i = 0; i < labels->len; i++)
        if (((const struct flame_label *)labels->pdata[i])->kind == FLAME_PLUMBING)
            json_count(json, NULL, i);
    json_array_end(json);

    json_array(json, "kinds");
    for (enum flame_kind kind = 0; kind < FLAME_KIND_COUNT; kind++) {
        if (!is_present[kind] || !flame_kind_title(kind))
            continue;
        json_object(json, NULL);
        json_text(json, "title", flame_kind_title(kind));
        write_color(json, "color", flame_kind_color(kind));
        json_bool(json, "is_plumbing", kind == FLAME_PLUMBING);
        json_object_end(json);
    }
    json_array_end(json);
}

/* In a comparison, a wait that is idle in only some of the runs is a change, and must stay in
 * sight. */
static bool is_all_idle(const struct flame_box *box)
{
    double total = 0;

    for (int column = 0; column < FLAME_COLUMNS; column++)
        total += box->total[column];
    return box->idle > 0 && box->idle >= total * (1 - 1e-12);
}

static void write_boxes(struct json *json, const struct flame_box *root)
{
    json_array(json, "labels");
    for (const struct flame_box *box = root; box; box = flame_box_next(box, true))
        json_count(json, NULL, box->label->index);
    json_array_end(json);

    json_array(json, "depths");
    for (const struct flame_box *box = root; box; box = flame_box_next(box, true))
        json_count(json, NULL, box->depth);
    json_array_end(json);

    json_array(json, "idle_boxes");
    for (uint64_t index = 0; root; root = flame_box_next(root, true), index++)
        if (!root->first_child && is_all_idle(root))
            json_count(json, NULL, index);
    json_array_end(json);
}

/* By these the timeline finds the boxes of what lies in a range. */
static void write_ends(struct json *json, const GPtrArray *ends)
{
    json_array(json, "stack_ends");
    for (guint i = 0; i < ends->len; i++)
        json_count(json, NULL, ends->pdata[i] ? ((struct flame_box *)ends->pdata[i])->index : 0);
    json_array_end(json);
}

/* The page gets self weights, since most are 0, which keeps the file small. */
static void write_selves(struct json *json, const char *key, const struct flame_box *root,
                         int column)
{
    json_array(json, key);
    for (const struct flame_box *box = root; box; box = flame_box_next(box, true)) {
        double self = box->total[column];

        for (const struct flame_box *child = box->first_child; child; child = child->next_sibling)
            self -= child->total[column];
        json_count(json, NULL, (uint64_t)CLAMP(self + 0.5, 0, 0x1p63));
    }
    json_array_end(json);
}

/* Leaves its object open. */
static void begin_weight(struct json *json, enum weight weight)
{
    json_object(json, NULL);
    json_text(json, "name", weight_name(weight));
    json_text(json, "meaning", flame_unit(weight)->meaning);
}

/* Leaves its object open. */
static void begin_flame(struct json *json, const char *key, struct flame_tree *tree,
                        enum weight first_shown, bool shows_plumbing)
{
    flame_tree_sort(tree);
    json_object(json, key);
    json_text(json, "weight", weight_name(first_shown));
    json_bool(json, "shows_plumbing", shows_plumbing);
    write_labels(json, flame_tree_labels(tree));
    write_boxes(json, flame_tree_root(tree));
}

void flame_data_of_report(struct json *json, const char *key, const struct report *report,
                          enum weight first_shown)
{
    g_autoptr(FlameTree) tree = flame_tree_new_with_plumbing();
    const struct flame_box *root = flame_tree_root(tree);

    for (int column = 0; column < FLAME_COLUMNS; column++)
        flame_tree_add_report(tree, report, weights[column], column);
    begin_flame(json, key, tree, flames_choose_weight(report, first_shown),
                report->options.interpreter_frames);
    write_ends(json, flame_tree_ends(tree));
    json_array(json, "weights");
    for (int column = 0; column < FLAME_COLUMNS; column++) {
        if (root->total[column] <= 0)
            continue;
        begin_weight(json, weights[column]);
        write_selves(json, "self", root, column);
        json_object_end(json);
    }
    json_array_end(json);
    json_object_end(json);
}

void flame_data_of_sides(struct json *json, const char *key, struct flame_tree *tree,
                         const enum weight *compared, int count, bool shows_plumbing)
{
    const struct flame_box *root = flame_tree_root(tree);

    begin_flame(json, key, tree, compared[0], shows_plumbing);
    json_object(json, "changes");
    write_color(json, "grew", flame_change_color(0, 1));
    write_color(json, "unchanged", flame_change_color(1, 1));
    write_color(json, "shrank", flame_change_color(1, 0));
    json_object_end(json);
    json_array(json, "weights");
    for (int i = 0; i < count; i++) {
        if (root->total[2 * i + FLAME_BEFORE] + root->total[2 * i + FLAME_AFTER] <= 0)
            continue;
        begin_weight(json, compared[i]);
        write_selves(json, "old_self", root, 2 * i + FLAME_BEFORE);
        write_selves(json, "self", root, 2 * i + FLAME_AFTER);
        json_object_end(json);
    }
    json_array_end(json);
    json_object_end(json);
}
