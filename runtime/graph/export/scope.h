/* The named values of one of a file's graphs, and the arguments that refer to them. */
#ifndef SACCADE_RUNTIME_GRAPH_EXPORT_SCOPE_H
#define SACCADE_RUNTIME_GRAPH_EXPORT_SCOPE_H

#include "runtime/graph/export/arithmetic.h"
#include "runtime/graph/export/tree.h"

enum { TERM_TYPES = TERM_OTHER + 1 };

struct scope {
    struct block *block; /* where its nodes go */
    int64_t *steps;      /* taken by all of the file's scopes, some of which are read many times */
    const struct tree *declared[TERM_TYPES];
    struct value **values[TERM_TYPES]; /* by position in `declared` */
};

struct scope scope_open(const struct tree *graph, struct block *block, int64_t *steps);

/* Each `argument` is one of the schema's unions, such as {"as_tensor": {"name": "x"}}. */
struct term scope_read(const struct scope *scope, const struct tree *argument);
/* A list of tensors is unpacked. An argument that names nothing is passed over. */
void scope_define(struct scope *scope, const struct tree *argument, struct value *value);
/* For the outputs of a node that gives a list's items one by one. */
void scope_define_all(struct scope *scope, const struct tree *arguments, struct values values);

/* What the file says of a tensor or a symbolic number. NULL for any other argument. */
const struct tree *scope_declaration(const struct scope *scope, const struct tree *argument);

#endif
