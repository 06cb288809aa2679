/* What the CPU's kernels for operators other than layers share, with their passes. */
#ifndef SACCADE_RUNTIME_GRAPH_PASSES_KERNELS_H
#define SACCADE_RUNTIME_GRAPH_PASSES_KERNELS_H

#include "runtime/cpu/maps.h"
#include "runtime/graph/passes/passes.h"

/* Puts the node in, unless it is there already, and gives it back. It may be NULL. */
struct node *fusion_add(struct fusion *fusion, struct node *node);

/* These take in the steps that alone read the result of the node that was added last. */
void absorb_affine(struct optimiser *optimiser, struct fusion *fusion, struct affine *affine);
struct conv_activation absorb_activation(struct optimiser *optimiser, struct fusion *fusion);

/* Reads a norm's weight or bias, if it has one, and then sets is_given. False unless it is None,
 * NULL or a constant with that many values. */
bool read_channels(struct optimiser *optimiser, const struct value *value, int count,
                   double values[], bool *is_given);

/* As float32, in the graph's arena. */
const float *keep_floats(struct optimiser *optimiser, const double values[], int count);

/* Whether it is an add or a sub whose alpha is 1, a mul, or a div that does not round. */
bool is_plain_arithmetic(struct optimiser *optimiser, const struct node *node);

/* A kernel's input that is a number or has one element. Otherwise NaN. */
double input_number(const struct view *input);

/* Counted from the first, or -1 if the view lacks it. One below 0 is counted from the end. */
int axis_in(const struct view *view, int64_t axis);

/* The longer than 1 along which its floats are nearest, though not the same; -1 if there is none.
 */
int innermost_axis(const struct view *view);

/* Gives the view strides that leave no gaps, in the order that those of the model have. */
void view_set_order(struct view *view, const struct view *model);

/* `length` places of an axis, from `first` on. */
struct view view_narrowed(struct view view, int axis, int64_t first, int64_t length);

/* From one map to another, with scratch memory. Both have a view_pixel_stride. */
struct map_call map_call_between(struct kernel_call *call, enum tier tier, const struct view *input,
                                 const struct view *output);

#endif
