/* Turns the Python expressions in a file into nodes. They are guards, such as
 * "L['x'].size()[2] % 8 == 0", and SymPy's lengths, such as "Mul(Integer(8), Symbol('s3'))". */
#ifndef SACCADE_RUNTIME_GRAPH_EXPORT_EXPRESSION_H
#define SACCADE_RUNTIME_GRAPH_EXPORT_EXPRESSION_H

#include "runtime/graph/export/arithmetic.h"
#include "runtime/graph/export/nesting.h"

struct expression {
    struct term term;
    const char *text; /* for a message; a long one is cut */
};

/* An argument of forward that is no container. */
struct leaf {
    struct expression itself; /* with no value if it is a constant */
    int rank;
    struct expression lengths[TENSOR_MAX_RANK];
};

/* What the names in an expression stand for. */
struct names {
    struct arena *arena;
    struct block *block;
    struct nesting arguments;
    struct leaf *leaves;
    int leaf_count;
    struct expression (*symbol)(struct names *names, const char *name);
};

struct expression expression_read(struct names *names, const char *text);

#endif
