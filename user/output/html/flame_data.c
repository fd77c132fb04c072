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

    json_array(json, "kinds");
    for (enum flame_kind kind = 0; kind < FLAME_KIND_COUNT; kind++) {
        if (!is_present[kind] || !flame_kind_title(kind))
            continue;
        json_object(json, NULL);
        json_text(json, "title", flame_kind_title(kind));
        write_color(json, "color", flame_kind_color(kind));
        json_object_end(json);
    }
    json_array_end(json);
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
        if (root->idle > 0 && !root->first_child)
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
static void write_weight(struct json *json, const struct flame_box *root, int column)
{
    json_object(json, NULL);
    json_text(json, "name", weight_name(weights[column]));
    json_text(json, "meaning", flame_unit(weights[column])->meaning);
    json_array(json, "self");
    for (const struct flame_box *box = root; box; box = flame_box_next(box, true)) {
        double self = box->total[column];

        for (const struct flame_box *child = box->first_child; child; child = child->next_sibling)
            self -= child->total[column];
        json_count(json, NULL, (uint64_t)CLAMP(self, 0, 0x1p63));
    }
    json_array_end(json);
    json_object_end(json);
}

void flame_data_of_report(struct json *json, const char *key, const struct report *report,
                          enum weight first_shown)
{
    g_autoptr(FlameTree) tree = flame_tree_new();
    const struct flame_box *root = flame_tree_root(tree);

    for (int column = 0; column < FLAME_COLUMNS; column++)
        flame_tree_add_report(tree, report, weights[column], column);
    flame_tree_sort(tree);

    json_object(json, key);
    json_text(json, "weight", weight_name(flames_choose_weight(report, first_shown)));
    write_labels(json, flame_tree_labels(tree));
    write_boxes(json, root);
    write_ends(json, flame_tree_ends(tree));
    json_array(json, "weights");
    for (int column = 0; column < FLAME_COLUMNS; column++)
        if (root->total[column] > 0)
            write_weight(json, root, column);
    json_array_end(json);
    json_object_end(json);
}
