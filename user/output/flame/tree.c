#include "output/flame/flame.h"

#include "base/each.h"

#include <string.h>

struct flame_tree {
    struct flame_box root;
    GHashTable *boxes;
    GHashTable *labels_by_name;
    GHashTable *plumbing_by_name; /* or NULL */
    GPtrArray *labels;
    GStringChunk *names;
    GPtrArray *ends;
};

static guint hash_box(gconstpointer key)
{
    const struct flame_box *box = key;

    return g_direct_hash(box->parent) * 31 + box->label->index;
}

static gboolean boxes_equal(gconstpointer left, gconstpointer right)
{
    const struct flame_box *a = left;
    const struct flame_box *b = right;

    return a->parent == b->parent && a->label == b->label;
}

static const struct flame_label *find_label(struct flame_tree *tree, const char *name,
                                            enum flame_kind kind)
{
    GHashTable *by_name = kind == FLAME_PLUMBING ? tree->plumbing_by_name : tree->labels_by_name;
    struct flame_label *label = g_hash_table_lookup(by_name, name);

    if (!label) {
        char *copy = g_string_chunk_insert(tree->names, name);

        label = g_new(struct flame_label, 1);
        *label = (struct flame_label){copy, kind, tree->labels->len};
        g_ptr_array_add(tree->labels, label);
        g_hash_table_insert(by_name, copy, label);
    }
    label->kind = MAX(label->kind, kind);
    return label;
}

struct flame_tree *flame_tree_new(void)
{
    struct flame_tree *tree = g_new0(struct flame_tree, 1);

    tree->boxes = g_hash_table_new_full(hash_box, boxes_equal, g_free, NULL);
    tree->labels_by_name = g_hash_table_new(g_str_hash, g_str_equal);
    tree->labels = g_ptr_array_new_with_free_func(g_free);
    tree->names = g_string_chunk_new(4096);
    tree->ends = g_ptr_array_new();
    tree->root.label = find_label(tree, "[all]", FLAME_PLAIN);
    return tree;
}

struct flame_tree *flame_tree_new_with_plumbing(void)
{
    struct flame_tree *tree = flame_tree_new();

    tree->plumbing_by_name = g_hash_table_new(g_str_hash, g_str_equal);
    return tree;
}

bool flame_tree_has_plumbing(const struct flame_tree *tree)
{
    return tree->plumbing_by_name;
}

void flame_tree_free(struct flame_tree *tree)
{
    g_clear_pointer(&tree->plumbing_by_name, g_hash_table_destroy);
    g_hash_table_destroy(tree->boxes);
    g_hash_table_destroy(tree->labels_by_name);
    g_ptr_array_unref(tree->labels);
    g_string_chunk_free(tree->names);
    g_ptr_array_unref(tree->ends);
    g_free(tree);
}

struct flame_box *flame_tree_root(struct flame_tree *tree)
{
    return &tree->root;
}

const GPtrArray *flame_tree_labels(const struct flame_tree *tree)
{
    return tree->labels;
}

GPtrArray *flame_tree_ends(struct flame_tree *tree)
{
    return tree->ends;
}

struct flame_box *flame_tree_child(struct flame_tree *tree, struct flame_box *parent,
                                   const char *name, enum flame_kind kind)
{
    struct flame_box wanted = {
        .label = find_label(tree, name, kind),
        .parent = parent,
        .next_sibling = parent->first_child,
        .depth = parent->depth + 1,
    };
    struct flame_box *box = g_hash_table_lookup(tree->boxes, &wanted);

    if (box)
        return box;
    parent->first_child = g_memdup2(&wanted, sizeof(wanted));
    g_hash_table_add(tree->boxes, parent->first_child);
    return parent->first_child;
}

void flame_box_add(struct flame_box *box, int column, double weight)
{
    for (; box; box = box->parent)
        box->total[column] += weight;
}

const struct flame_box *flame_box_next(const struct flame_box *box, bool enter)
{
    if (enter && box->first_child)
        return box->first_child;
    while (box && !box->next_sibling)
        box = box->parent;
    return box ? box->next_sibling : NULL;
}

static int compare_boxes(gconstpointer left, gconstpointer right)
{
    const struct flame_label *a = (*(struct flame_box *const *)left)->label;
    const struct flame_label *b = (*(struct flame_box *const *)right)->label;

    return strcmp(a->name, b->name);
}

static void sort_children(struct flame_box *box, GPtrArray *scratch)
{
    g_ptr_array_set_size(scratch, 0);
    for (struct flame_box *child = box->first_child; child; child = child->next_sibling)
        g_ptr_array_add(scratch, child);
    g_ptr_array_sort(scratch, compare_boxes);

    box->first_child = NULL;
    for (guint i = scratch->len; i-- > 0;) {
        struct flame_box *child = scratch->pdata[i];

        child->next_sibling = box->first_child;
        box->first_child = child;
    }
}

void flame_tree_sort(struct flame_tree *tree)
{
    g_autoptr(GPtrArray) scratch = g_ptr_array_new();

    sort_children(&tree->root, scratch);
    EACH_ENTRY (tree->boxes, box, value)
        sort_children(box, scratch);
    uint32_t index = 0;

    for (const struct flame_box *box = &tree->root; box; box = flame_box_next(box, true))
        ((struct flame_box *)box)->index = index++;
}
