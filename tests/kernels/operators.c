#include "tests/kernels/operators.h"

struct shape random_lengths(void) {
    struct shape shape = {random_between(0, MAX_AXES)};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.lengths[axis] = random_between(1, 4 - axis / 2);
    for (int i = 0; i < 2 && shape.rank; i++)
        shape.lengths[random_between(0, shape.rank - 1)] = random_channels();
    if (shape.rank == 1 && random_between(0, 1)) shape.lengths[0] = random_between(4000, 20000);
    return shape;
}

size_t shape_count(const struct shape *shape) {
    size_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++) count *= shape->lengths[axis];
    return count;
}

struct layout random_layout(const struct shape *shape, bool repeats) {
    int order[MAX_AXES] = {0};
    bool shuffles = random_between(0, 1);
    for (int i = 0; i < shape->rank; i++) {
        int place = shuffles ? random_between(0, i) : i;
        order[i] = order[place];
        order[place] = i;
    }
    struct layout layout = {.span = 1};
    int64_t stride = 1;
    for (int i = shape->rank - 1; i >= 0; i--) {
        if (repeats && random_between(0, 4) == 0) continue;
        if (random_between(0, 5) == 0) stride++;
        layout.strides[order[i]] = stride;
        layout.span += (shape->lengths[order[i]] - 1) * stride;
        stride *= shape->lengths[order[i]];
    }
    return layout;
}

size_t layout_offset(const struct layout *layout, const struct shape *shape, size_t index) {
    size_t offset = 0;
    for (int axis = shape->rank - 1; axis >= 0; index /= shape->lengths[axis--])
        offset += index % shape->lengths[axis] * layout->strides[axis];
    return offset;
}

int random_gap(void) {
    return random_between(0, 1) ? 0 : random_between(1, 20);
}

struct conv_activation random_activation(void) {
    return (struct conv_activation){random_between(0, 1) * random_between(0, ACT_COUNT - 1), -0.5F,
                                    2};
}

void check_other_operators(void) {
    static void (*const checks[])(void) = {check_copy,        check_elementwise, check_pixels,
                                           check_pool,        check_upsample,    check_axis_norm,
                                           check_softmax_row, check_group_norm,  check_reduction,
                                           check_attention,   check_products,    check_resample};
    for (int i = 0; i < LENGTH(checks); i++) {
        checks[i]();
        release_blocks(0);
    }
}
