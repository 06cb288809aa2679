/* Resize along one axis, for the forms that PyTorch has no operator for. Any thread. */
#ifndef SACCADE_RUNTIME_GRAPH_ONNX_RESIZE_TAPS_H
#define SACCADE_RUNTIME_GRAPH_ONNX_RESIZE_TAPS_H

#include <stdbool.h>
#include <stdint.h>

/* Each is in the order of its attribute's choices in resize.c. */
enum resize_filter { FILTER_NEAREST, FILTER_LINEAR, FILTER_CUBIC };
enum resize_grid {
    GRID_HALF_PIXEL,
    GRID_PYTORCH_HALF_PIXEL,
    GRID_ALIGN_CORNERS,
    GRID_ASYMMETRIC,
    GRID_HALF_PIXEL_SYMMETRIC,
};
enum resize_rounding { ROUND_HALF_DOWN, ROUND_HALF_UP, ROUND_DOWN, ROUND_UP };

struct resize_form {
    int filter, grid, rounding;
    bool antialiases, excludes_outside;
    double cubic_a;
};

struct resize_axis {
    int64_t from, to; /* lengths, above 0 */
    double scale;     /* finite, and at least about 1 / from */
};

/* How many inputs each output is made of. */
int64_t resize_tap_count(const struct resize_form *form, const struct resize_axis *axis);

/* Both arrays have that many for each output. */
void resize_taps(const struct resize_form *form, const struct resize_axis *axis, int64_t indices[],
                 double weights[]);

#endif
