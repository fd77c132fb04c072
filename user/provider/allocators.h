/* The malloc family: where a file defines its members, and what their arguments mean. */
#pragma once

#include "sym/object.h"

/* An argument's number plus one, so that 0 means that the function has no such argument. */
struct allocator {
    const char *name;
    uint8_t size;
    uint8_t count;       /* of elements of that size */
    uint8_t released;    /* the block that it frees or moves */
    uint8_t destination; /* where it stores the block, if it returns a status instead */
};

struct found_allocator {
    struct symbol symbol;
    const struct allocator *allocator;
    bool needs_return_probe;
};

/* struct found_allocator, one for each address. */
GArray *allocators_find(struct object *object);
