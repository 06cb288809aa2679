/* Questions that passes ask of a bound and analysed graph. */
#ifndef SACCADE_RUNTIME_GRAPH_MATCH_H
#define SACCADE_RUNTIME_GRAPH_MATCH_H

#include "runtime/graph/optimiser.h"

/* Whether it calls one of those operators, in any overload but one that writes to `out`. They are
 * separated by spaces, and "aten::" is left out. The node may be NULL. */
bool node_is(const struct node *node, const char *names);

/* NULL if the operator has none of that name. */
struct value *node_argument(const struct node *node, const char *name);

static inline struct value *node_input(const struct node *node, int position) {
    return node->arguments[position].value;
}

/* The node that gives the value as its first result, if it is one of those; otherwise NULL. */
struct node *value_from(const struct value *value, const char *names);

/* The one node that reads it, if that is in the block where it is made; otherwise NULL. */
struct node *sole_user(const struct value *value);

/* Each of these takes NULL too, and is then false. */
bool is_none(const struct value *value);
bool is_false(const struct value *value);
bool is_int(const struct value *value, int64_t expected);
/* A constant float32 tensor that is never written, with at least one element. */
bool is_weight(const struct value *value);
/* A constant list of integers, of at most `most`. */
bool match_ints(const struct value *value, int64_t integers[], int most, int *count);
/* A constant list of one or two, each from 0 to 65535, as its values for y and x. */
bool match_pair(const struct value *value, int pair[2]);
bool is_pair_of(const struct value *value, int expected);

/* A constant number, or a constant tensor with one element and no axes. Otherwise NaN. */
double constant_number(struct optimiser *optimiser, const struct value *value);

/* Whether it was a float32 tensor of that rank for the example. A rank of -1 is any. */
bool was_floats(const struct value *value, int rank);

/* Of the node's first argument. */
bool match_activation(struct optimiser *optimiser, const struct node *node,
                      struct conv_activation *activation);

/* x * scale + shift, with constants for each channel. */
struct affine {
    int channels;
    int axes_after; /* that follow the channels' axis: 2 for an image, and 0 for rows */
    double *scale, *shift;
    /* What the matched steps need of x's rank, since they would broadcast otherwise. */
    int least_rank, most_rank;
};

/* It leaves x as it is, and lies in the optimiser's scratch memory. */
struct affine affine_identity(struct optimiser *optimiser, int channels, int axes_after);

/* If the node is such a step on x, as batch norm is, applies it to `affine`. */
bool match_affine(struct optimiser *optimiser, const struct node *node, const struct value *x,
                  struct affine *affine);

/* The mean over the last two axes of the node's first argument, if that has four. */
bool match_global_pool(const struct node *node, bool *keeps_axes);

#endif
