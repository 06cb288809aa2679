/* The kernel for layers that feed only one another, on either device. Its arguments are the input,
 * the last layer's residual and the first layer's gate. */
#ifndef SACCADE_RUNTIME_GRAPH_PASSES_CHAIN_H
#define SACCADE_RUNTIME_GRAPH_PASSES_CHAIN_H

#include "runtime/graph/passes/layer.h"

enum { CHAIN_INPUT, CHAIN_RESIDUAL, CHAIN_GATE, CHAIN_ARGUMENTS };

struct chain {
    struct kernel kernel;
    const struct gpu_kernels *gpu; /* NULL on the CPU */
    const struct filter *filters[CONV_MAX_CHAIN];
    int length;
    struct layer_form form; /* the last layer's, with the ranks that all of them take */
    int means_rank;         /* 2 or 4 if its second result is each channel's mean; otherwise 0 */
};

struct chain chain_of(const struct gpu_kernels *gpu, const struct filter *filter,
                      struct layer_form form);

/* NULL unless the node has this kernel. The node may be NULL. */
const struct chain *node_chain(const struct node *node);

/* And bands that suit it. */
void chain_set_team(struct conv_chain *chain, struct team team);

#endif
