/* What the checks of operators other than convolution share. */
#ifndef SACCADE_TESTS_KERNELS_OPERATORS_H
#define SACCADE_TESTS_KERNELS_OPERATORS_H

#include "tests/kernels/harness.h"

enum { MAX_AXES = 5 };

struct shape {
    int rank;
    int64_t lengths[MAX_AXES];
};

/* Where a tensor's elements lie in a block of `span` floats. */
struct layout {
    int64_t strides[MAX_AXES];
    size_t span;
};

struct shape random_lengths(void);
size_t shape_count(const struct shape *shape);
/* With its axes often out of order and apart. With `repeats`, some strides may be 0. */
struct layout random_layout(const struct shape *shape, bool repeats);
/* Of the element with that index in C order. */
size_t layout_offset(const struct layout *layout, const struct shape *shape, size_t index);

/* Floats between one pixel or row and the next; usually none. */
int random_gap(void);
struct conv_activation random_activation(void);

/* Each makes up one case, and tries it on every tier that this processor has. */
void check_copy(void);
void check_elementwise(void);
void check_pixels(void);
void check_pool(void);
void check_upsample(void);
void check_axis_norm(void);
void check_softmax_row(void);
void check_group_norm(void);
void check_reduction(void);
void check_attention(void);
void check_products(void);
void check_resample(void);

#endif
