/* The call tree of traced operations. */
#pragma once

#include "model/report.h"
#include "model/table.h"

struct keyed_table tree_new(void);

/* The node of the event's operation under its parent; NULL if the tree is full. */
struct tree_node *tree_node_of(struct keyed_table *tree, const struct event *event);

void tree_report(const struct keyed_table *tree, struct report *report);
