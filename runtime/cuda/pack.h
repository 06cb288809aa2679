/* Which layers each method takes, and their weights in the order that its kernel reads them. */
#ifndef SACCADE_RUNTIME_CUDA_PACK_H
#define SACCADE_RUNTIME_CUDA_PACK_H

#include "runtime/device/kernels.h"

/* Where a packed filter's parts start, in bytes. The bias comes first. */
struct pack_layout {
    size_t scale, shift;
    size_t stem; /* if the layer may be one, whatever its method */
    size_t weights, end;
};

struct pack_layout pack_layout_of(const struct gpu_filter *filter);

/* As in struct gpu_kernels. */
bool pack_method_suits(const struct conv_shape *shape, enum gpu_method method);
bool pack_may_be_stem(const struct conv_shape *shape);
size_t pack_bytes(const struct gpu_filter *filter);
void pack_filter(const struct gpu_filter *filter, const struct conv_weights *weights, void *packed);

/* The steps in one output's sum, for the two methods on tensor cores. */
size_t pack_steps(const struct gpu_filter *filter);

#endif
