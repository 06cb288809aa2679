/* Plans when each value's memory is given back, and which work need not be done at every run. */
#ifndef SACCADE_RUNTIME_GRAPH_PLAN_H
#define SACCADE_RUNTIME_GRAPH_PLAN_H

#include "runtime/graph/graph.h"

/* Sets each node's `dead` and `follows_sizes`. The graph has been analysed. */
void graph_plan_memory(struct graph *graph);

/* Whether it gives only a tensor's lengths, rank or count. */
bool node_reads_sizes(const struct node *node);

#endif
