/* A 3x3 convolution of very few channels, over a block of one of Winograd's strips. It has too few
 * products to pay for finding patches, so neighbours along a row share what they read. */
#include "runtime/cpu/simd/epilogue.h"
#include "runtime/cpu/simd/lanes.h"

enum { STEP_PIXELS = 7, SPAN_PIXELS = 8 * STEP_PIXELS, SPAN_STRIDE = 80 };

/* The input with its padding, and each channel apart. */
typedef float span_rows[MAX_WINOGRAD_IN + 2][STEM_MAX_CHANNELS][SPAN_STRIDE];

static void copy_span(const struct map *input, int item, struct range rows, struct range columns,
                      span_rows span) {
    int first = max_int(columns.first, 0);
    int count = min_int(columns.end, input->width) - first;
    for (int y = rows.first; y < rows.end; y++, span++) {
        for (int c = 0; c < input->channels; c++) {
            float *to = (*span)[c];
            for (int x = 0; x < columns.end - columns.first + STEP_PIXELS; x += LANES)
                vec_store(to + x, vec_splat(0));
            if (y < 0 || y >= input->height) continue;
            to += first - columns.first;
            if (input->has_planes || input->stride == 1) {
                const float *row = input->has_planes ? map_plane_row(input, item, c, y)
                                                     : map_pixel(input, item, y, 0);
                vec_copy_run(row + first, count, to);
                continue;
            }
            const float *from = map_pixel(input, item, y, first) + c;
            for (int x = 0; x < count; x++) to[x] = from[(size_t)x * input->stride];
        }
    }
}

/* One vector of output channels. */
struct stem_lanes {
    const float *weights;
    size_t weight_stride, pixel_stride;
    vec bias;
    int channel, lanes;
    struct epilogue epilogue;
};

INLINE void convolve_step(int inputs, const struct stem_lanes *of, span_rows span, int x,
                          vec sum[]) {
    UNROLL
    for (int i = 0; i < STEP_PIXELS; i++) sum[i] = of->bias;
    UNROLL
    for (int row = 0; row < 3; row++) {
        for (int c = 0; c < inputs; c++) {
            vec weight[3];
            UNROLL
            for (int tap = 0; tap < 3; tap++)
                weight[tap] =
                    vec_load(of->weights + ((row * 3 + tap) * inputs + c) * of->weight_stride);
            UNROLL_16
            for (int i = 0; i < STEP_PIXELS + 2; i++) {
                vec value = vec_splat(span[row][c][x + i]);
                UNROLL
                for (int tap = 0; tap < 3; tap++)
                    if (i >= tap && i - tap < STEP_PIXELS)
                        sum[i - tap] = vec_fma(value, weight[tap], sum[i - tap]);
            }
        }
    }
    epilogue_activate(&of->epilogue, STEP_PIXELS, sum);
    epilogue_scale(&of->epilogue, of->channel, STEP_PIXELS, 1, sum);
}

INLINE void convolve_row(int inputs, const struct stem_lanes *of, span_rows span, int pixels,
                         float *output) {
    for (int x = 0; x < pixels; x += STEP_PIXELS) {
        vec sum[STEP_PIXELS];
        convolve_step(inputs, of, span, x, sum);
        if (of->lanes >= LANES && x + STEP_PIXELS <= pixels) {
            UNROLL_16
            for (int i = 0; i < STEP_PIXELS; i++, output += of->pixel_stride)
                vec_store(output, sum[i]);
            continue;
        }
        UNROLL_16
        for (int i = 0; i < STEP_PIXELS; i++, output += of->pixel_stride)
            if (x + i < pixels) vec_store_upto(output, sum[i], of->lanes);
    }
}

INLINE void convolve_span(int inputs, const struct conv_filter *stem, span_rows span, int rows,
                          int pixels, float *output, size_t row_stride) {
    struct stem_lanes of = {.pixel_stride = stem->shape.out_channels,
                            .epilogue = epilogue_of(stem)};
    int padded_out = stem->padded_out;
    for (int y = 0; y < rows; y++, output += row_stride) {
        for (of.channel = 0; of.channel < padded_out; of.channel += LANES) {
            int panel = of.channel / PANEL_WIDTH * PANEL_WIDTH;
            of.weights = filter_panels(stem) + (size_t)panel * 9 * inputs + (of.channel - panel);
            of.weight_stride = min_int(PANEL_WIDTH, padded_out - panel);
            of.bias = vec_load(stem->data + of.channel);
            of.lanes = (int)of.pixel_stride - of.channel;
            convolve_row(inputs, &of, span + y, pixels, output + of.channel);
        }
    }
}

void TIERED(stem_block)(const struct layer *layer, int item, struct range rows,
                        struct range columns, float *output, size_t row_stride) {
    const struct conv_filter *stem = layer->stem;
    const struct conv_shape *shape = &stem->shape;
    int top = rows.first - shape->y.padding;
    int height = rows.end - rows.first;
    span_rows span;
    for (int x = columns.first; x < columns.end; x += SPAN_PIXELS) {
        int pixels = min_int(SPAN_PIXELS, columns.end - x);
        int left = x - shape->x.padding;
        copy_span(&layer->input, item, (struct range){top, top + height + 2},
                  (struct range){left, left + pixels + 2}, span);
        if (shape->in_channels == 1)
            convolve_span(1, stem, span, height, pixels, output, row_stride);
        else
            convolve_span(shape->in_channels, stem, span, height, pixels, output, row_stride);
        output += (size_t)pixels * shape->out_channels;
    }
}
