/*
 * A function's end can be seen in its callers as well. There a probe can slide to an emulated
 * instruction, which a return instruction never is.
 */
#pragma once

#include "sym/placement.h"

struct after_call {
    uint64_t address;
    uint8_t distance; /* these two as in struct kp_site */
    int8_t stack_words;
    bool is_emulated;
};

/* Appends a site (struct after_call) for each call. False unless every call is known and has one.
 */
bool callers_find_sites(struct object *object, const struct symbol *function,
                        const struct placement_request *request, GArray *sites);
