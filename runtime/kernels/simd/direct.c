/* Convolutions that are plain matrix products: 1x1, and 3x3 over very few channels. In
 * channels-last order each row of a patch is contiguous, so a pixel is `size` runs of
 * size * in_channels floats. Tails of output channels are masked. */
#include "runtime/kernels/simd/methods.h"
#include "runtime/kernels/simd/tile.h"

#include <string.h>

enum { SPAN_PIXELS = 8 * TILE_ROWS, SPAN_FLOATS = (SPAN_PIXELS + 2) * DIRECT_MAX_CHANNELS };

/* The runs of one patch lie SPAN_FLOATS apart. */
INLINE void convolve_panel(int vectors, const struct conv_filter *filter, int channel,
                           const float *input, int pixels, float *output) {
    int size = filter->shape.size;
    size_t inputs = filter->shape.in_channels;
    int outputs = filter->shape.out_channels;
    size_t run = size * inputs;
    const float *panel = filter_panels(filter) + channel * run * size;
    for (int pixel = 0; pixel < pixels; pixel += TILE_ROWS) {
        int rows = min_int(TILE_ROWS, pixels - pixel);
        struct tile tile;
        tile_clear(&tile, vectors);
        for (size_t y = 0; y < (size_t)size; y++)
            tile_multiply(&tile, vectors, input + y * SPAN_FLOATS + pixel * inputs, inputs, rows,
                          panel + y * run * vectors * LANES, (int)run, NULL);
        UNROLL
        for (int v = 0; v < vectors; v++) {
            int first = channel + v * LANES;
            struct epilogue epilogue = epilogue_at(filter, first);
            UNROLL
            for (int r = 0; r < TILE_ROWS; r++)
                if (r < rows)
                    vec_store_upto(output + (size_t)(pixel + r) * outputs + first,
                                   epilogue_apply(&epilogue, tile.sum[r][v]), outputs - first);
        }
    }
}

static void convolve_pixels(const struct conv_filter *filter, const float *input, int pixels,
                            float *output) {
    for (int channel = 0; channel < filter->padded_out; channel += PANEL_WIDTH) {
        int vectors = min_int(PANEL_WIDTH, filter->padded_out - channel) / LANES;
        WITH_CONSTANT_VECTORS(vectors, convolve_panel, filter, channel, input, pixels, output);
    }
}

void TIERED(pointwise_task)(const struct conv_plan *plan, size_t task, float *scratch) {
    (void)scratch;
    const struct conv_filter *filter = plan->call.filter;
    size_t first = task * plan->units_per_task;
    convolve_pixels(filter, plan->call.input + first * filter->shape.in_channels,
                    plan_units_from(plan, first),
                    plan->call.output + first * filter->shape.out_channels);
}

/* Copies pixels x to x + count of row y, with zeros where they lie outside the image. */
static void copy_padded(float *to, const float *image, int height, int width, size_t channels,
                        int y, int x, int count) {
    int begin = x < 0 ? 0 : x;
    int end = y < 0 || y >= height ? begin : min_int(x + count, width);
    if (end - begin < count) memset(to, 0, count * channels * sizeof *to);
    if (end > begin)
        memcpy(to + (begin - x) * channels, image + ((size_t)y * width + begin) * channels,
               (end - begin) * channels * sizeof *to);
}

void TIERED(direct_span)(const struct conv_filter *filter, const float *image, int height,
                         int width, int y, int x, int count, float *output) {
    const struct conv_shape *shape = &filter->shape;
    float patches[3 * SPAN_FLOATS];
    for (int done = 0; done < count; done += SPAN_PIXELS) {
        int pixels = min_int(SPAN_PIXELS, count - done);
        for (int row = 0; row < 3; row++)
            copy_padded(patches + (size_t)row * SPAN_FLOATS, image, height, width,
                        shape->in_channels, y + row - shape->padding, x + done - shape->padding,
                        pixels + 2);
        convolve_pixels(filter, patches, pixels, output + (size_t)done * shape->out_channels);
    }
}

void TIERED(direct_task)(const struct conv_plan *plan, size_t task, float *scratch) {
    (void)scratch;
    const struct conv_call *call = &plan->call;
    size_t image_floats = (size_t)call->height * call->width * call->filter->shape.in_channels;
    size_t row_floats = (size_t)plan->out_width * call->filter->shape.out_channels;
    size_t first = task * plan->units_per_task;
    size_t end = first + plan_units_from(plan, first);
    for (size_t row = first; row < end; row++) TIERED(direct_span)
    (call->filter, call->input + row / plan->out_height * image_floats, call->height, call->width,
     (int)(row % plan->out_height), 0, plan->out_width, call->output + row * row_floats);
}
