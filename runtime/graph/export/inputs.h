/* What a program takes from a request, and the rules that the sizes must keep. */
#ifndef SACCADE_RUNTIME_GRAPH_EXPORT_INPUTS_H
#define SACCADE_RUNTIME_GRAPH_EXPORT_INPUTS_H

#include "runtime/graph/export/tree.h"
#include "runtime/graph/program.h"

/* Gives the program its inputs and their checks. `specs` are the file's user and constant inputs.
 * Each one's value goes into `values`, or NULL for a constant. */
void inputs_read(struct program *program, const struct tree *root, const struct tree *const specs[],
                 int count, struct value *values[]);

#endif
