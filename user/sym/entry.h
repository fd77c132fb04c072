/* Where a call of a function begins. */
#pragma once

#include "sym/arch.h"
#include "sym/placement.h"

/* Appends the addresses (uint64_t) that calls arrive at: one, or several for an IFUNC. */
bool entry_implementations(struct object *object, const struct symbol *function, GArray *addresses,
                           GError **error);

/* The cheapest instruction that every call passes with its stack and arguments still in place. */
bool entry_choose(struct object *object, uint64_t start, const struct placement_request *request,
                  struct instruction *entry, GError **error);
