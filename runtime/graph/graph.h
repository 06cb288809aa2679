/* A model as plain data, whatever file it came from. One thread at a time may change a graph, and
 * every function here fails through its arena.
 *
 * A node calls an operator of libtorch by name, such as "aten::add" with the overload "Tensor".
 * Sizes are ordinary integers, from "aten::size.int", and TorchScript's operators on numbers, such
 * as "aten::floordiv.int", work on them. These operators are the graph's own:
 *
 *   prim::If(condition)                   runs one of two blocks, and gives that block's outputs
 *   prim::Loop(most, go_on, carried...)   runs its block, (round, carried...) -> (go_on,
 * carried...), and gives what is carried at the end prim::ListUnpack(list or tuple)       gives
 * each item, and fails unless their number is right prim::ListConstruct(items...)         a new
 * list of tensors, which operators may change prim::TupleConstruct(items...)        for what a
 * model returns prim::DictConstruct(key, value, ...)  likewise; the keys are strings
 *   saccade::check_size(bool, message)    fails with ST_WRONG_SIZE unless the bool is true
 *
 * A block may read any value that was computed before its node. */
#ifndef SACCADE_RUNTIME_GRAPH_GRAPH_H
#define SACCADE_RUNTIME_GRAPH_GRAPH_H

#include "runtime/graph/arena.h"
#include "runtime/graph/view.h"

enum { GRAPH_MAX_NODES = 200000, GRAPH_MAX_DEPTH = 32 }; /* the depth is of blocks, and of lists */
#define GRAPH_MAX_BYTES ((size_t)512 << 20)              /* without its weights */

enum value_kind {
    VALUE_PARAMETER, /* of a block */
    VALUE_RESULT,    /* of a node */
    VALUE_LIST,      /* of any values; it takes its type from the operator that reads it */
    /* The rest are constants. */
    VALUE_NONE,
    VALUE_BOOL,
    VALUE_INT,
    VALUE_FLOAT,
    VALUE_STRING,
    VALUE_DEVICE, /* the one that the model runs on */
    VALUE_TENSOR,
    VALUE_OBJECT, /* anything else, which only the engine understands */
};

struct values {
    struct value **items;
    int count;
};

struct value {
    enum value_kind kind;
    int id;              /* below the graph's value_count */
    struct node *node;   /* whose result it is */
    struct block *block; /* whose parameter it is */
    int64_t integer;     /* of a bool too */
    double number;       /* of a float, and of an integer too */
    const char *text;
    struct values list;
    /* A constant tensor's. Its data is in the host's memory, need not be aligned, and is borrowed
     * until the engine has copied it. For any other value: NULL, or the tensor that it was, without
     * data, when the example ran. */
    struct view *view;
    void *handle; /* the engine's copy of a constant */

    struct value
        *replacement; /* if a pass sets it, graph_analyse gives it all of this one's uses */
    const struct placement *placement; /* see kernel.h */

    /* From graph_analyse, which counts no uses of constants. */
    int uses;
    struct node *user; /* the last; NULL if that is a block's output */
    bool is_written;   /* it may share memory with something that is changed in place */
};

/* Readers give arguments by position, and then any by name. Binding a graph names them all, puts
 * them in the operator's order and adds the defaults. A number may stand for a tensor. */
struct argument {
    const char *name; /* may be NULL */
    struct value *value;
    /* From binding: the operator may change it in place, or return or keep its memory. */
    bool is_written, is_aliased;
};

struct node {
    const char *name, *overload;
    struct argument *arguments;
    int argument_count;
    struct values results; /* as many as the operator returns; a list is one */
    struct block *blocks[2];
    struct block *block; /* that it is in */
    struct node *previous, *next;

    /* From binding. */
    void *handle;
    bool writes;     /* to an argument, in place */
    bool aliases;    /* a result may share memory with an argument */
    bool has_effect; /* such as failing or drawing random numbers, so it is never folded or dropped
                      */

    /* From graph_analyse. */
    int position;       /* in the order of node_after */
    int writers_before; /* nodes that write */

    const struct kernel *kernel; /* see kernel.h */
    struct values dead;          /* from graph_plan_memory: what nothing reads after this node */
    bool follows_sizes;          /* likewise: its results depend on nothing but tensors' sizes */
};

struct block {
    struct graph *graph;
    struct node *owner; /* NULL for the graph's body */
    int depth;
    struct values parameters, outputs;
    struct node *first, *last;
    struct node *insert_before; /* where new nodes go; NULL for the end */
};

struct graph {
    struct arena arena;
    struct block *body;
    int value_count, node_count;
};

/* It must not move afterwards. Free it with arena_free. */
void graph_init(struct graph *graph, failure_fn *fail);
/* Into a new graph. The copy shares constants, text and handles, so the original must outlive it.
 */
void graph_copy(struct graph *copy, const struct graph *graph);

struct value *graph_none(struct graph *graph);
struct value *graph_bool(struct graph *graph, bool truth);
struct value *graph_int(struct graph *graph, int64_t integer);
struct value *graph_float(struct graph *graph, double number);
struct value *graph_string(struct graph *graph, const char *text);
struct value *graph_device(struct graph *graph);
/* The caller has checked that its data holds every element. */
struct value *graph_tensor(struct graph *graph, const struct view *view);
struct value *graph_object(struct graph *graph, void *handle);
struct value *graph_list(struct graph *graph, struct value *const items[], int count);
struct value *graph_ints(struct graph *graph, const int64_t integers[], int count);

/* Gives an array of values and its length, as two arguments. */
#define VALUES(...)                                                                                \
    (struct value *[]){__VA_ARGS__},                                                               \
        (int)(sizeof((struct value *[]){__VA_ARGS__}) / sizeof(struct value *))

struct value *block_add_parameter(struct block *block);
void block_add_output(struct block *block, struct value *value);

/* The name may end in an overload, as in "aten::add.Tensor". It is copied. */
struct node *block_add_node(struct block *block, const char *name, struct value *const arguments[],
                            int argument_count, int result_count);
/* Adds a node with one result, and gives that. */
#define CALL(block, name, ...)                                                                     \
    (block_add_node(block, name, VALUES(__VA_ARGS__), 1)->results.items[0])

void node_add_argument(struct node *node, const char *name, struct value *value);
struct value *node_add_result(struct node *node);
/* At most two. */
struct block *node_add_block(struct node *node);

/* Takes it out of its block. Its own links stay, so that a walk can go on from it. */
void node_remove(struct node *node);
/* Moves a node to where that block's new nodes go. */
void block_take_node(struct block *block, struct node *node);

/* In order, with a node before those of its blocks. It passes over the blocks of kernels. */
struct node *node_after(const struct node *node);
/* NOLINTBEGIN(bugprone-macro-parentheses): it declares the node */
#define FOR_EACH_NODE(node, graph)                                                                 \
    for (struct node *node = (graph)->body->first; node; node = node_after(node))
/* NOLINTEND(bugprone-macro-parentheses) */

static inline bool value_is_constant(const struct value *value) {
    return value->kind > VALUE_LIST;
}

/* Where a parameter or a result is made; NULL for anything else. */
static inline struct block *value_block(const struct value *value) {
    return value->kind == VALUE_RESULT ? value->node->block : value->block;
}

static inline struct value *node_result(const struct node *node) {
    return node->results.items[0];
}

void values_append(struct arena *arena, struct values *values, struct value *value);

#endif
