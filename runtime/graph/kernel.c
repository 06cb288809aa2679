#include "runtime/graph/kernel.h"

struct view call_rearrange(struct kernel_call *call, const struct view *view,
                           void (*arrange)(struct view *view)) {
    struct view copy = *view;
    arrange(&copy);
    copy.data = call->scratch(call, view_count(view) * sizeof(float));
    call->copy(call, view, &copy);
    return copy;
}

struct view call_pixels(struct kernel_call *call, const struct view *view) {
    return view_pixel_stride(view) ? *view : call_rearrange(call, view, view_set_channels_last);
}

struct view call_rows(struct kernel_call *call, const struct view *view) {
    return view_row_stride(view) ? *view : call_rearrange(call, view, view_set_dense);
}
