/*
 * Stacks merged by name into the tree that a flame graph draws. Every box carries a few weights
 * side by side, in columns: time, calls and bytes, say, or an old run and a new one.
 */
#pragma once

#include "output/format.h"

#define FLAME_COLUMNS 6

/* Decides a box's colour. A name seen as several kinds is of the last of them in this list. */
enum flame_kind {
    FLAME_PLAIN, /* the root, processes and notes */
    FLAME_NATIVE,
    FLAME_LINUX,
    FLAME_PYTHON,
    FLAME_MARKER,
    FLAME_FUNCTION,
    FLAME_API,
    FLAME_PROBE_COST,
    FLAME_TRANSFER,
    FLAME_KERNEL,
    FLAME_RUNNABLE,
    FLAME_BLOCKED,
    FLAME_PLUMBING, /* stays apart from the same name of another kind */
    FLAME_KIND_COUNT,
};

struct flame_label {
    const char *name;
    enum flame_kind kind;
    uint32_t index; /* counts up from 0 */
};

struct flame_box {
    const struct flame_label *label;
    struct flame_box *parent;
    struct flame_box *first_child;
    struct flame_box *next_sibling;
    uint32_t depth;
    uint32_t index;              /* in depth-first order, once the tree is sorted */
    double total[FLAME_COLUMNS]; /* its own weight and that of all it calls */
    double idle;                 /* the part of all those that threads without work spent */
};

struct flame_tree;

struct flame_tree *flame_tree_new(void);
/* For the page, which can hide it: the runtimes' plumbing gets boxes of FLAME_PLUMBING. */
struct flame_tree *flame_tree_new_with_plumbing(void);
bool flame_tree_has_plumbing(const struct flame_tree *tree);
void flame_tree_free(struct flame_tree *tree);
typedef struct flame_tree FlameTree;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FlameTree, flame_tree_free)

struct flame_box *flame_tree_root(struct flame_tree *tree);

/* Finds or makes the box. The name is copied, and must be printable (see text_printable). */
struct flame_box *flame_tree_child(struct flame_tree *tree, struct flame_box *parent,
                                   const char *name, enum flame_kind kind);

/* Adds to the box and to all its callers. */
void flame_box_add(struct flame_box *box, int column, double weight);

/* Puts every box's children in order of name, which keeps pictures of two runs comparable. */
void flame_tree_sort(struct flame_tree *tree);

/* The next box in depth-first order, or NULL; `enter` false skips the children. */
const struct flame_box *flame_box_next(const struct flame_box *box, bool enter);

/* Of struct flame_label, by index. */
const GPtrArray *flame_tree_labels(const struct flame_tree *tree);

/*
 * Two for each of a report's stacks: the boxes in which its host or blocked time ends, and its
 * device or runnable time. NULL, or past the end, where there is none.
 */
GPtrArray *flame_tree_ends(struct flame_tree *tree);

/* Adds the report's stacks to one column. */
void flame_tree_add_report(struct flame_tree *tree, const struct report *report, enum weight weight,
                           int column);
/*
 * The same for a comparison, with each weight multiplied by `scale`. It makes no box [idle]: a wait
 * that is idle in only one of the runs would pass for gone and new.
 */
void flame_tree_add_side(struct flame_tree *tree, const struct report *report, enum weight weight,
                         int column, double scale);

struct flame_unit {
    const char *meaning; /* what a box's width stands for */
    char *(*describe)(double weight);
};

/* Not for WEIGHT_DEFAULT. */
const struct flame_unit *flame_unit(enum weight weight);

/* What a legend calls the kind; NULL for one that needs no entry. */
const char *flame_kind_title(enum flame_kind kind);
/* Colours are 0xRRGGBB, and all are light enough for dark text. */
uint32_t flame_kind_color(enum flame_kind kind);

/* The kind's colour, varied by name so that neighbours can be told apart. */
uint32_t flame_label_color(const struct flame_label *label);

/* Red for growth and blue for shrinkage, the deeper the larger. */
uint32_t flame_change_color(double before, double after);

/* The columns of a differential graph. */
enum {
    FLAME_BEFORE,
    FLAME_AFTER,
};

struct flame_style {
    const char *title;
    const char *subtitle;             /* say here what the weights are */
    const char *const *notes;         /* warnings and losses; ends with NULL, or is NULL */
    char *(*describe)(double weight); /* such as text_duration */
    /*
     * If so, a box is as wide as FLAME_BEFORE and FLAME_AFTER together, so that code that has gone
     * still shows, and its colour tells the change. If not, the first column is drawn.
     */
    bool is_differential;
    double traced_ns; /* tells whether anything but idle waits is worth room */
};

/* Sorts the tree, and writes an SVG file that zooms and searches when a browser opens it. */
void flame_svg_write(FILE *out, struct flame_tree *tree, const struct flame_style *style);
