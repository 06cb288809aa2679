/* The layers of runtime/cpu/conv.h by their definitions, in double precision. */
#ifndef SACCADE_TESTS_KERNELS_REFERENCE_H
#define SACCADE_TESTS_KERNELS_REFERENCE_H

#include "runtime/cpu/conv.h"

/* One channels-last image. Any gate has been applied to it. The residual is read only if the shape
 * adds one. */
void reference_conv(const struct conv_shape *shape, const struct conv_weights *weights,
                    const float *input, int height, int width, const float *residual,
                    float *output);

double reference_activation(struct conv_activation activation, double x);

/* Worked out apart from conv_output_height, which it checks. */
int reference_side(const struct conv_axis *axis, bool pool, int side);

#endif
