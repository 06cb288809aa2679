/* A program's hash. It is of the file and not of our graph, so that it outlasts changes to the
 * reader. Users store it within the digest: what is hashed, and in which order, must never change.
 */
#ifndef SACCADE_RUNTIME_GRAPH_EXPORT_HASH_H
#define SACCADE_RUNTIME_GRAPH_EXPORT_HASH_H

#include "runtime/graph/export/archive.h"

void hash_weight(uint64_t *hash, const struct weight *weight);

/* Its operators, their arguments, and how it is called. Source lines, devices, the example and the
 * ranges of sizes do not affect answers. */
void hash_module(uint64_t *hash, const struct tree *module);

#endif
