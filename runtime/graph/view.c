#include "runtime/graph/view.h"

static const int to_channels_last[] = {0, 2, 3, 1}, to_channels_first[] = {0, 3, 1, 2};

size_t scalar_bytes(enum scalar_type type) {
    switch (type) {
    case SCALAR_UINT8:
    case SCALAR_INT8:
    case SCALAR_BOOL: return 1;
    case SCALAR_INT16:
    case SCALAR_UINT16:
    case SCALAR_FLOAT16:
    case SCALAR_BFLOAT16: return 2;
    case SCALAR_INT32:
    case SCALAR_UINT32:
    case SCALAR_FLOAT32: return 4;
    case SCALAR_INT64:
    case SCALAR_UINT64:
    case SCALAR_FLOAT64:
    case SCALAR_COMPLEX64: return 8;
    case SCALAR_COMPLEX128: return 16;
    }
    return 0;
}

int64_t view_count(const struct view *view) {
    int64_t count = 1;
    for (int axis = 0; axis < view->rank; axis++) count *= view->shape[axis];
    return count;
}

int64_t view_length(const struct view *view, int axis) {
    if (axis < 0) axis += view->rank;
    return axis >= 0 && axis < view->rank ? view->shape[axis] : 1;
}

bool view_same_shape(const struct view *a, const struct view *b) {
    bool same = a->rank == b->rank;
    for (int axis = 0; same && axis < a->rank; axis++) same = a->shape[axis] == b->shape[axis];
    return same;
}

void view_set_dense(struct view *view) {
    int64_t stride = 1;
    for (int axis = view->rank - 1; axis >= 0; axis--) {
        view->strides[axis] = stride;
        if (view->shape[axis] > 1) stride *= view->shape[axis];
    }
}

bool view_is_dense(const struct view *view) {
    return view->rank == 0 || view_row_stride(view) == view_length(view, -1);
}

void view_set_channels_last(struct view *view) {
    struct view pixels = view_permute(view, to_channels_last);
    view_set_dense(&pixels);
    *view = view_permute(&pixels, to_channels_first);
}

int64_t view_pixel_stride(const struct view *view) {
    if (view->rank != 4) return 0;
    struct view pixels = view_permute(view, to_channels_last);
    return view_row_stride(&pixels);
}

int64_t view_row_stride(const struct view *view) {
    int last = view->rank - 1;
    if (last < 0 || (view->shape[last] != 1 && view->strides[last] != 1)) return 0;
    int64_t row_stride = view->shape[last], rows = 1;
    for (int axis = last - 1; axis >= 0; axis--) {
        if (view->shape[axis] == 1) continue;
        if (rows == 1) row_stride = view->strides[axis];
        if (view->strides[axis] != rows * row_stride) return 0;
        rows *= view->shape[axis];
    }
    return row_stride >= view->shape[last] ? row_stride : 0;
}

bool view_broadcast(struct view *view, const struct view *other) {
    struct view wide = *view;
    wide.rank = other->rank;
    for (int axis = 0, own = view->rank - other->rank; axis < other->rank; axis++, own++) {
        int64_t length = own < 0 ? 1 : view->shape[own];
        if (length != 1 && length != other->shape[axis]) return false;
        wide.shape[axis] = other->shape[axis];
        wide.strides[axis] = length == 1 ? 0 : view->strides[own];
    }
    if (view->rank > other->rank) return false;
    *view = wide;
    return true;
}

struct view view_permute(const struct view *view, const int order[]) {
    struct view permuted = *view;
    for (int axis = 0; axis < view->rank; axis++) {
        permuted.shape[axis] = view->shape[order[axis]];
        permuted.strides[axis] = view->strides[order[axis]];
    }
    return permuted;
}
