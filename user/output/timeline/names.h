/* The names, texts and stacks that slices refer to. The page gets only those that are used. */
#pragma once

#include "model/timeline/timeline.h"
#include "output/flame/flame.h"

struct timeline_names {
    const struct timeline *timeline;
    const struct report *report;
    uint32_t *shown_indexes;
    struct keyed_table operations;
    struct keyed_table labels;
    struct keyed_table causes;
    size_t label_bytes;
    struct flame_tree *frames;
    GPtrArray *stacks; /* the box of `frames` for each of the report's stacks, or NULL */
};

struct timeline_names timeline_names_new(const struct timeline *timeline,
                                         const struct report *report);
void timeline_names_clear(struct timeline_names *names);

/* Each returns the number by which the page knows it, and 0 for none. */
uint32_t timeline_operation(struct timeline_names *names, uint32_t operation);
uint32_t timeline_cause(struct timeline_names *names, const struct idle_cause *cause);
/* Past a limit on their bytes, labels become 1, a text that says so. */
uint32_t timeline_label(struct timeline_names *names, uint32_t label);
/* Of a slice's stack: 1 + the index of the report's. Only `with_frames` lets the page list it. */
uint32_t timeline_stack(struct timeline_names *names, uint32_t stack, bool with_frames);

void timeline_names_json(struct json *json, struct timeline_names *names);
