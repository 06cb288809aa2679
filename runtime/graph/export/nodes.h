/* Turns the nodes of one of a file's graphs into ours. */
#ifndef SACCADE_RUNTIME_GRAPH_EXPORT_NODES_H
#define SACCADE_RUNTIME_GRAPH_EXPORT_NODES_H

#include "runtime/graph/export/scope.h"

/* The scope has the graph's inputs. Returns its outputs. */
struct values nodes_read(struct scope *scope, const struct tree *graph);

#endif
