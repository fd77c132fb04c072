/* One stack on its way from the items that BPF sent to an entry in the catalog. */
#pragma once

#include "stack/recent.h"
#include "stack/space.h"

struct walk;

struct walk *walk_new(void);
void walk_free(void *walk);

/* False if the piece does not continue the list, because one before it was lost. */
bool walk_add(struct walk *walk, const struct kp_stack_piece *piece, size_t item_count);

bool has_frame_outside(const struct kp_stack_piece *piece, size_t item_count,
                       const struct space *space);

struct rule_sink {
    void (*learn)(void *self, uint64_t pc, union kp_rule rule);
    void *self;
};

/* Goes on from where BPF had no rule, if it came to that, and reports each rule that it uses. */
void walk_finish(struct walk *walk, const struct space *space, const struct rule_sink *sink);

bool walk_is_cut(const struct walk *walk);

/* Names the frames. `codes` holds struct python_code. 0 if the catalog is full. */
uint32_t walk_to_stack(const struct walk *walk, struct space *space, struct recent *codes,
                       struct catalog *catalog);
