/* Who reads and writes each value of a bound graph. */
#ifndef SACCADE_RUNTIME_GRAPH_ANALYSIS_H
#define SACCADE_RUNTIME_GRAPH_ANALYSIS_H

#include "runtime/graph/graph.h"

typedef void value_fn(struct value *value, void *context);

/* Visits the value or, for a list, each item. */
void visit_items(struct value *value, value_fn *visit, void *context);

/* Visits all that a node reads, and all that its blocks read and give. */
void visit_reads(const struct node *node, value_fn *visit, void *context);

/* Makes the replacements that passes have asked for, drops the nodes that nothing needs, and fills
 * in what graph.h says that it does. A kernel's node counts as one use of each value that it reads.
 */
void graph_analyse(struct graph *graph);

#endif
