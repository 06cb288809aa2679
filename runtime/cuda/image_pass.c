#include "runtime/cuda/image_pass.h"

#include "runtime/cpu/resample.h"
#include "runtime/cuda/launch.h"

_Static_assert(offsetof(struct footprint, count) == sizeof(int) &&
                   offsetof(struct footprint, weights) == 2 * sizeof(int) &&
                   sizeof(union resample_weight) == sizeof(int),
               "the kernel reads a footprint as ints");

enum status image_pass_launch(void *stream, const struct gpu_image_pass *pass,
                              struct error *error) {
    size_t pixels = (size_t)pass->width * pass->height;
    if (pixels > LAUNCH_MAX_INDEX) return FAIL_TOO_LARGE(error);
    struct image_arguments arguments = {.source = pass->source,
                                        .step_x = pass->step_x,
                                        .step_y = pass->step_y,
                                        .source_channels = pass->source_channels,
                                        .footprints = pass->footprints,
                                        .footprint_ints = pass->footprint_bytes / (int)sizeof(int),
                                        .fraction_bits = RESAMPLE_FRACTION_BITS,
                                        .is_vertical = pass->is_vertical,
                                        .target = pass->target,
                                        .width = pass->width,
                                        .height = pass->height,
                                        .channels = pass->channels,
                                        .left = pass->left,
                                        .top = pass->top,
                                        .window_width = pass->window_width,
                                        .window_height = pass->window_height,
                                        .fill = pass->fill};
    return launch(stream, KERNEL_image_pass, launch_grid(pixels, 1), &arguments, error);
}
