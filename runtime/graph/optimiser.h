/* Rewrites a bound graph into one that gives the same answers sooner, as a list of passes.
 *
 * Values carry the shapes that they had when the example ran. A pass may use those to judge what is
 * worth doing, but what it makes must be right for any input. */
#ifndef SACCADE_RUNTIME_GRAPH_OPTIMISER_H
#define SACCADE_RUNTIME_GRAPH_OPTIMISER_H

#include "runtime/engine.h"
#include "runtime/graph/graph.h"
#include "runtime/graph/kernel.h"

struct layer;
struct optimiser;

/* What passes ask of libtorch. */
struct graph_engine {
    void (*bind)(struct node *node);
    /* Computes a node whose arguments are constants, and gives each result a constant as its
     * replacement. It does nothing if the operator fails. */
    void (*evaluate)(struct node *node);
    /* A constant tensor's values, dense and in the host's memory, until that arena is freed. */
    const float *(*floats)(const struct value *tensor, struct arena *arena);
};

/* A layer's weights, as a device has packed them. */
struct filter {
    struct conv_shape shape;
    const struct conv_filter *on_cpu;
    struct gpu_filter on_gpu;
};

/* What a device can do with convolutions and linear layers. */
struct layer_device {
    /* Which shapes it computes, and so how many steps a layer takes in. */
    bool (*supports)(const struct conv_shape *shape);
    /* Chooses a method, and packs the weights into memory that lasts as long as the graph. False
     * leaves the layer to libtorch. `before` is NULL, or the filter that it will follow in a chain.
     */
    bool (*pack)(struct optimiser *optimiser, const struct layer *layer,
                 const struct filter *before, struct filter *filter);
    void *context;
};

struct optimiser {
    struct graph *graph;
    const struct graph_engine *engine;
    const struct engine_tuning *tuning;
    const struct gpu_kernels *gpu;     /* NULL on the CPU */
    const struct layer_device *layers; /* NULL for no kernels at all */
    double zoom;          /* how much longer requests' sides usually are than the example's */
    struct arena scratch; /* freed after each visit */
    int swapped;          /* convolutions and linear layers that have been given to kernels */
    int kernels;          /* nodes of any kind that have */
};

/* A pass visits each node in order, but not those that it has put into a kernel's block. What
 * graph_analyse found is as of the pass's start. */
typedef void pass_fn(struct optimiser *optimiser, struct node *node);

void optimiser_run(struct optimiser *optimiser);
void optimiser_run_pass(struct optimiser *optimiser, pass_fn *pass);

/* Only what a graph from a reader needs to run well anywhere. It needs no example. */
void optimiser_prepare(struct optimiser *optimiser);

/* Adds a bound node before another, and gives its one result. */
struct value *insert_call(struct optimiser *optimiser, struct node *before, const char *name,
                          struct value *const arguments[], int count);

/* A value from insert_call takes over a node's first result, with its uses and its shape. */
void take_result(struct node *node, struct value *value);

/* Nodes that a kernel may stand for, in any order. */
struct fusion {
    struct node *nodes[KERNEL_MAX_INPUTS];
    int count;
    struct value *also_gives; /* NULL, or a second result that is read only after the last node */
};

/* Whether one node, where the last is, can replace them and give the last one's first result: they
 * share a block, nothing else reads what the others give, and what they read does not change. */
bool can_fuse(const struct fusion *fusion);

/* Does so. The kernel lasts as long as the graph. also_gives comes first among the results. */
struct node *fuse(struct optimiser *optimiser, const struct fusion *fusion,
                  const struct kernel *kernel, struct value *const arguments[], int count);

/* A copy in the graph's arena, for a kernel's own struct. */
#define KEEP(optimiser, object) arena_copy(&(optimiser)->graph->arena, &(object), 1, sizeof(object))

#endif
