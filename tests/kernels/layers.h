/* Seeded layers, for the checks of the CPU's kernels and the GPU's. */
#ifndef SACCADE_TESTS_KERNELS_LAYERS_H
#define SACCADE_TESTS_KERNELS_LAYERS_H

#include "runtime/cpu/conv.h"

/* One that both devices take. Only a chain's last layer may add a residual. */
struct conv_shape random_shape(int in_channels, bool is_last);
/* Sometimes adds what only the CPU's kernels have. Only a chain's first layer may be gated. */
struct conv_shape random_cpu_shape(int in_channels, bool is_first, bool is_last);

/* Scaled so that values stay near one from layer to layer. */
struct conv_weights random_weights(const struct conv_shape *shape);

const char *conv_method_name(enum conv_method method);
void print_layer(const char *method, const struct conv_shape *shape);

#endif
