/* Finds a convolution or a linear layer, and what a device can fuse with it of
 *
 *     [x gate] or [padding] -> product -> [scale and shift] -> [+ residual] -> [activation]
 *         -> [scale and shift] -> [+ residual] or [2x2 max-pool]
 *
 * A step is fused only if nothing else reads the value before it. A linear layer is a 1x1
 * convolution over its rows. */
#ifndef SACCADE_RUNTIME_GRAPH_PASSES_LAYER_H
#define SACCADE_RUNTIME_GRAPH_PASSES_LAYER_H

#include "runtime/graph/match.h"

/* How a layer's tensors are arranged, where that is not in its conv_shape. */
struct layer_form {
    bool is_linear;
    /* Above 1 for a transposed convolution, which is a 1x1 one whose channels hold a patch. */
    int patch[2];
    int least_rank, most_rank; /* of its input */
};

struct layer {
    struct conv_shape shape;
    struct layer_form form;
    struct conv_weights weights;           /* in the optimiser's scratch memory */
    struct value *input, *residual, *gate; /* the last two may be NULL */
    struct fusion fusion;
    /* Of one item of its input, as requests will usually have it. Rows count as height. */
    int height, width;
    bool was_run; /* by the example; otherwise that size is a guess */
};

static inline bool layer_spreads(const struct layer_form *form) {
    return form->patch[0] * form->patch[1] > 1;
}

bool match_layer(struct optimiser *optimiser, struct node *node,
                 bool (*supports)(const struct conv_shape *shape), struct layer *layer);

/* What the speed of its methods depends on, as a key for what has been timed. */
enum { LAYER_KEY_INTS = 20 };
void layer_key(const struct layer *layer, int key[LAYER_KEY_INTS]);

#endif
