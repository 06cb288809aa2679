/* The convolution of runtime/kernels/conv.h by its definition, in double precision. */
#ifndef SACCADE_TESTS_KERNELS_REFERENCE_H
#define SACCADE_TESTS_KERNELS_REFERENCE_H

#include "runtime/kernels/conv.h"

/* One channels-last image. */
void reference_conv(const struct conv_shape *shape, const struct conv_weights *weights,
                    const float *input, int height, int width, float *output);

/* Worked out apart from conv_output_side, which it checks. */
int reference_side(const struct conv_shape *shape, int side);

#endif
