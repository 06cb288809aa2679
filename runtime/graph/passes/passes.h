/* Every pass. optimiser.c gives their order. */
#ifndef SACCADE_RUNTIME_GRAPH_PASSES_PASSES_H
#define SACCADE_RUNTIME_GRAPH_PASSES_PASSES_H

#include "runtime/graph/match.h"

/* simplify.c */
pass_fn drop_identity, drop_copy, fold_constants, hoist_rank, loosen_view;
pass_fn swap_transposed_convolution;
/* mutation.c */
pass_fn remove_mutation;
/* activations.c */
pass_fn name_activation;
/* layers.c */
pass_fn fuse_layer, fuse_means, fuse_stem, fuse_chain, mark_returned;
/* fold_weights.c */
pass_fn fold_into_weights;
/* concatenation.c */
pass_fn join_split_pieces, fuse_concatenation, place_concatenation;
/* max_pool.c */
pass_fn fuse_max_pool;
/* upsampling.c */
pass_fn fuse_upsampling;

#endif
