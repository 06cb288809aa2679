/* Winograd F(4x4, 3x3): 36 multiplications give 16 outputs, in place of 144.
 *
 * A task takes a run of tiles, in reading order across the batch, through three steps in the
 * thread's own scratch memory:
 *   1. transform each 6x6 patch                   -> inputs[point][tile][in channel]
 *   2. one matrix product per point               -> products[point][tile][WINOGRAD_BLOCK]
 *   3. transform back, finish and pool            -> the output image
 * Steps 2 and 3 repeat for each block of output channels. Patches that cross an edge are first
 * copied, with zeros, into a strip; so is the stem's output. Channel tails are masked. */
#include "runtime/kernels/simd/methods.h"
#include "runtime/kernels/simd/tile.h"

#include <string.h>

struct tile_position {
    size_t item;
    int row, column; /* in tiles */
};

static struct tile_position locate(const struct conv_plan *plan, size_t tile) {
    size_t row = tile / plan->winograd.tiles_across;
    return (struct tile_position){.item = row / plan->winograd.tiles_down,
                                  .row = (int)(row % plan->winograd.tiles_down),
                                  .column = (int)(tile % plan->winograd.tiles_across)};
}

static void advance(const struct conv_plan *plan, struct tile_position *at, int tiles) {
    at->column += tiles;
    if (at->column < plan->winograd.tiles_across) return;
    at->column = 0;
    if (++at->row < plan->winograd.tiles_down) return;
    at->row = 0;
    at->item++;
}

/* B' d, in place. */
INLINE void transform_in(vec d[WINOGRAD_IN]) {
    vec even1 = d[4] - 4.0F * d[2];
    vec odd1 = d[3] - 4.0F * d[1];
    vec even2 = d[4] - d[2];
    vec odd2 = d[3] - d[1];
    d[0] = 4.0F * (d[0] - d[2]) + even2;
    d[5] = (d[5] - d[3]) - 4.0F * odd2;
    d[1] = even1 + odd1;
    d[2] = even1 - odd1;
    d[3] = even2 + 2.0F * odd2;
    d[4] = even2 - 2.0F * odd2;
}

/* A' m, into the first four. */
INLINE void transform_out(vec m[WINOGRAD_IN]) {
    vec sum1 = m[1] + m[2];
    vec difference1 = m[1] - m[2];
    vec sum2 = m[3] + m[4];
    vec difference2 = m[3] - m[4];
    m[0] = m[0] + sum1 + sum2;
    m[1] = difference1 + 2.0F * difference2;
    m[2] = sum1 + 4.0F * sum2;
    m[3] = difference1 + 8.0F * difference2 + m[5];
}

INLINE void transform_patch_lanes(const float *patch, size_t row_stride, size_t channels, int lanes,
                                  float *points, size_t point_stride) {
    vec half[WINOGRAD_IN][WINOGRAD_IN];
    for (int y = 0; y < WINOGRAD_IN; y++, patch += row_stride) {
        vec line[WINOGRAD_IN];
        UNROLL
        for (int x = 0; x < WINOGRAD_IN; x++) line[x] = vec_load_upto(patch + x * channels, lanes);
        transform_in(line);
        UNROLL
        for (int x = 0; x < WINOGRAD_IN; x++) half[x][y] = line[x];
    }
    for (int x = 0; x < WINOGRAD_IN; x++, points += point_stride) {
        vec line[WINOGRAD_IN];
        UNROLL
        for (int y = 0; y < WINOGRAD_IN; y++) line[y] = half[x][y];
        transform_in(line);
        UNROLL
        for (int y = 0; y < WINOGRAD_IN; y++)
            vec_store(points + y * point_stride * WINOGRAD_IN, line[y]);
    }
}

/* Transforms `tiles` patches that lie side by side. */
static void transform_patches(const struct conv_plan *plan, const float *patch, size_t row_stride,
                              int tiles, float *points) {
    int channels = plan->call.filter->shape.in_channels;
    size_t stride = plan->winograd.input_stride;
    for (int tile = 0; tile < tiles; tile++) {
        int c = 0;
        for (; c + LANES <= channels; c += LANES)
            transform_patch_lanes(patch + c, row_stride, channels, LANES, points + c, stride);
        if (c < channels)
            transform_patch_lanes(patch + c, row_stride, channels, channels - c, points + c,
                                  stride);
        patch += (size_t)channels * WINOGRAD_OUT;
        points += plan->winograd.padded_in;
    }
}

/* Fills six rows of `width` pixels with what the filter sees from (top, left) on. */
static void fill_strip(const struct conv_plan *plan, const float *image, int top, int left,
                       int width, float *strip) {
    const struct conv_call *call = &plan->call;
    size_t channels = call->filter->shape.in_channels;
    int begin = left < 0 ? 0 : left;
    int count = min_int(left + width, plan->in_width) - begin;
    for (int y = top; y < top + WINOGRAD_IN; y++, strip += width * channels) {
        bool inside = y >= 0 && y < plan->in_height;
        if (!inside || count < width) memset(strip, 0, width * channels * sizeof *strip);
        if (!inside) continue;
        float *to = strip + (begin - left) * channels;
        if (call->stem)
            TIERED(direct_span)(call->stem, image, call->height, call->width, y, begin, count, to);
        else
            memcpy(to, image + ((size_t)y * call->width + begin) * channels,
                   count * channels * sizeof *to);
    }
}

static void transform_inputs(const struct conv_plan *plan, struct tile_position at, int tiles,
                             float *inputs, float *strip) {
    const struct conv_call *call = &plan->call;
    const struct conv_shape *shape = &call->filter->shape;
    size_t channels = shape->in_channels;
    size_t image_floats = (size_t)call->height * call->width *
                          (call->stem ? call->stem->shape.in_channels : shape->in_channels);
    while (tiles > 0) {
        const float *image = call->input + at.item * image_floats;
        int top = at.row * WINOGRAD_OUT - shape->padding;
        int left = at.column * WINOGRAD_OUT - shape->padding;
        int run = 1;
        if (!call->stem && top >= 0 && left >= 0 && top + WINOGRAD_IN <= call->height &&
            left + WINOGRAD_IN <= call->width) {
            transform_patches(plan, image + ((size_t)top * call->width + left) * channels,
                              call->width * channels, run, inputs);
        } else {
            if (call->stem)
                run = min_int(STEM_TILES, min_int(tiles, plan->winograd.tiles_across - at.column));
            int width = run * WINOGRAD_OUT + 2;
            fill_strip(plan, image, top, left, width, strip);
            transform_patches(plan, strip, width * channels, run, inputs);
        }
        inputs += (size_t)run * plan->winograd.padded_in;
        tiles -= run;
        advance(plan, &at, run);
    }
}

/* The weights are too large for L2, so each pass over a panel fetches part of what follows it. */
INLINE void multiply_panel(int vectors, const float *inputs, size_t input_stride, int tiles,
                           const float *panel, size_t depth, float *products) {
    const float *upcoming = panel + depth * vectors * LANES;
    for (int first = 0; first < tiles; first += TILE_ROWS) {
        struct tile tile;
        tile_clear(&tile, vectors);
        tile_multiply(&tile, vectors, inputs + first * input_stride, input_stride,
                      min_int(TILE_ROWS, tiles - first), panel, (int)depth, upcoming);
        upcoming += depth * CACHE_LINE_FLOATS;
        UNROLL
        for (size_t r = 0; r < TILE_ROWS; r++) {
            UNROLL
            for (size_t v = 0; v < (size_t)vectors; v++)
                vec_store(products + (first + r) * WINOGRAD_BLOCK + v * LANES, tile.sum[r][v]);
        }
    }
}

static void multiply_block(const struct conv_plan *plan, int block_first, int block_width,
                           const float *inputs, int tiles, float *products) {
    size_t depth = plan->call.filter->shape.in_channels;
    const float *panel = filter_panels(plan->call.filter) + block_first * depth * WINOGRAD_POINTS;
    for (int point = 0; point < WINOGRAD_POINTS; point++) {
        for (int channel = 0; channel < block_width; channel += PANEL_WIDTH) {
            int vectors = min_int(PANEL_WIDTH, block_width - channel) / LANES;
            WITH_CONSTANT_VECTORS(vectors, multiply_panel, inputs, plan->winograd.padded_in, tiles,
                                  panel, depth, products + channel);
            panel += depth * vectors * LANES;
        }
        inputs += plan->winograd.input_stride;
        products += plan->winograd.product_stride;
    }
}

/* The part of the output image that one tile covers, for one vector of channels. */
struct window {
    float *corner;
    size_t row_stride, pixel_stride;
    int rows, columns, lanes;
};

INLINE void window_store(const struct window *window, int y, int x, vec value) {
    if (y < window->rows && x < window->columns)
        vec_store_upto(window->corner + y * window->row_stride + x * window->pixel_stride, value,
                       window->lanes);
}

INLINE void finish_tile(const float *products, size_t point_stride, const struct epilogue *epilogue,
                        bool pool, const struct window *window) {
    vec half[WINOGRAD_OUT][WINOGRAD_IN];
    UNROLL
    for (int x = 0; x < WINOGRAD_IN; x++, products += point_stride) {
        vec line[WINOGRAD_IN];
        UNROLL
        for (int y = 0; y < WINOGRAD_IN; y++)
            line[y] = vec_load(products + y * point_stride * WINOGRAD_IN);
        transform_out(line);
        UNROLL
        for (int y = 0; y < WINOGRAD_OUT; y++) half[y][x] = line[y];
    }
    UNROLL
    for (int y = 0; y < WINOGRAD_OUT; y++) {
        transform_out(half[y]);
        UNROLL
        for (int x = 0; x < WINOGRAD_OUT; x++) {
            /* Before the pool, because a negative scale turns the maximum into the minimum. */
            half[y][x] = epilogue_apply(epilogue, half[y][x]);
            if (!pool)
                window_store(window, y, x, half[y][x]);
            else if (y % 2 && x % 2)
                window_store(window, y / 2, x / 2,
                             vec_max(vec_max(half[y - 1][x - 1], half[y - 1][x]),
                                     vec_max(half[y][x - 1], half[y][x])));
        }
    }
}

INLINE void finish_block(bool pool, const struct conv_plan *plan, int block_first, int block_width,
                         struct tile_position at, int tiles, const float *products) {
    const struct conv_filter *filter = plan->call.filter;
    int side = pool ? WINOGRAD_OUT / 2 : WINOGRAD_OUT;
    struct window window = {.pixel_stride = filter->shape.out_channels};
    window.row_stride = plan->out_width * window.pixel_stride;
    for (int tile = 0; tile < tiles; tile++, products += WINOGRAD_BLOCK) {
        int top = at.row * side;
        int left = at.column * side;
        window.rows = plan->out_height - top;
        window.columns = plan->out_width - left;
        window.corner = plan->call.output + (at.item * plan->out_height + top) * window.row_stride +
                        left * window.pixel_stride + block_first;
        for (int c = 0; c < block_width; c += LANES, window.corner += LANES) {
            struct epilogue epilogue = epilogue_at(filter, block_first + c);
            window.lanes = filter->shape.out_channels - (block_first + c);
            finish_tile(products + c, plan->winograd.product_stride, &epilogue, pool, &window);
        }
        advance(plan, &at, 1);
    }
}

void TIERED(winograd_task)(const struct conv_plan *plan, size_t task, float *scratch) {
    const struct conv_filter *filter = plan->call.filter;
    float *inputs = scratch;
    float *products = inputs + WINOGRAD_POINTS * plan->winograd.input_stride;
    float *strip = products + WINOGRAD_POINTS * plan->winograd.product_stride;
    int parts = plan->winograd.channel_parts;
    size_t first_tile = task / parts * plan->units_per_task;
    int tiles = plan_units_from(plan, first_tile);
    struct tile_position at = locate(plan, first_tile);

    transform_inputs(plan, at, tiles, inputs, strip);
    for (int first = (int)(task % parts) * WINOGRAD_BLOCK; first < filter->padded_out;
         first += parts * WINOGRAD_BLOCK) {
        int width = min_int(WINOGRAD_BLOCK, filter->padded_out - first);
        multiply_block(plan, first, width, inputs, tiles, products);
        if (filter->shape.pool)
            finish_block(true, plan, first, width, at, tiles, products);
        else
            finish_block(false, plan, first, width, at, tiles, products);
    }
}
