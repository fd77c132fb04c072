/*
 * Keeps a bounded number of slices. A short run keeps all. A long one keeps those above a length
 * that rises as needed, and all in the stretches around its notable moments. The others go into
 * sums by interval, so each slice is in exactly one of the two.
 */
#pragma once

#include "model/timeline/cells.h"

/* A page has no more. */
#define SLICES_MAX 131072U
#define CELLS_MAX 49152U

/* X(name, number, how many are kept, in words) */
#define NOTABLE_KINDS(X)                                                                           \
    X(NOTABLE_START, 0, 1, "the start")                                                            \
    X(NOTABLE_END, 1, 1, "the end")                                                                \
    X(NOTABLE_SLOWEST, 2, 10, "one of the slowest calls")                                          \
    X(NOTABLE_UNUSUAL, 3, 6, "an unusually slow call")                                             \
    X(NOTABLE_GAP, 4, 8, "a long idle gap")                                                        \
    X(NOTABLE_RANDOM, 5, 6, "a moment picked at random")
enum notable_kind {
    NOTABLE_KINDS(ENUM_VALUE)
};
#define NOTABLE_KIND_COUNT ENUM_END(NOTABLE_KINDS)

/* No slice that touches it was left out. It only ever shrinks, towards its moment. */
struct whole_stretch {
    uint64_t from_ns;
    uint64_t to_ns;
    uint64_t moment_ns;
    enum notable_kind kind;
    uint64_t score;
};

struct slices {
    struct slice *kept; /* in the order in which they came */
    guint count;
    uint64_t threshold_ns;  /* all of this length are kept */
    GArray *stretches;      /* struct whole_stretch; in order and apart after slices_end */
    struct cells overview;  /* what was left out, by track, kind and name */
    struct cells by_stack;  /* the same by kind and stack */
    uint64_t left_until_ns; /* nothing that reaches this time was left out */
    uint64_t thinnings;
    uint64_t lowest_scores[NOTABLE_KIND_COUNT]; /* only a higher one is notable */
};

struct slices slices_new(void);
void slices_clear(struct slices *slices);

void slices_add(struct slices *slices, const struct slice *slice);
/* Puts it in the sums at once, even if it lies in a stretch. */
void slices_add_to_sums(struct slices *slices, const struct slice *slice, uint64_t count);

/* Asks for stretches around both of its ends. Its length is its score. */
void slices_note(struct slices *slices, enum notable_kind kind, const struct slice *slice);

/* Thins them down to what a page takes. */
void slices_end(struct slices *slices, uint64_t end_ns);

const char *notable_kind_words(enum notable_kind kind);
