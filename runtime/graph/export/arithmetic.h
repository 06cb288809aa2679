/* Python's arithmetic on sizes, as nodes. A file has it in three spellings: as nodes of its own, in
 * guards, and in SymPy's expressions. */
#ifndef SACCADE_RUNTIME_GRAPH_EXPORT_ARITHMETIC_H
#define SACCADE_RUNTIME_GRAPH_EXPORT_ARITHMETIC_H

#include "runtime/graph/graph.h"

/* A number's type can hold those before it. */
enum term_type { TERM_BOOL, TERM_INT, TERM_FLOAT, TERM_OTHER };

struct term {
    struct value *value;
    enum term_type type;
};

#define TERMS(...) (struct term[]){__VA_ARGS__}, LENGTH(((struct term[]){__VA_ARGS__}))

struct term int_term(struct graph *graph, int64_t integer);

/* The function is named as in Python's `operator`, `math` or `torch`, without the module, or as in
 * SymPy. It refuses one that it does not know. */
struct term compute(struct block *block, const char *function, const struct term terms[],
                    int count);

/* Adds a saccade::check_size, whose message is made from the rule, such as "x.shape[2] > 3". */
void require_size(struct block *block, struct term condition, const char *rule);

#endif
