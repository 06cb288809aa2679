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
/* transformer.c */
pass_fn spell_out_transformer;
/* permutes.c */
pass_fn sink_permute;
/* attention.c */
pass_fn fuse_attention, fuse_products;
/* norms.c */
pass_fn fuse_norm;
/* group_norm.c */
pass_fn fuse_group_norm;
/* elementwise.c */
pass_fn fuse_elementwise;
/* reductions.c */
pass_fn fuse_reduction;
/* padding.c */
pass_fn fuse_pad;
/* copies.c */
pass_fn fuse_copy;
/* kernels.c */
pass_fn find_size_work;
/* pools.c */
pass_fn fuse_pooling;
/* grid_sample.c */
pass_fn fuse_grid_sample;
/* upsampling.c */
pass_fn fuse_upsampling;

#endif
