/* Any convolution, as a matrix product. In channels-last order each row of a pixel's patch is
 * contiguous, so patches are read where they lie. Those that cross an edge, or have gaps along x,
 * are first gathered into scratch memory. */
#include "runtime/cpu/simd/tile.h"

#include <string.h>

struct patch {
    const float *first;
    size_t row_stride;
};

/* Past the last, a tile's worth repeat it. */
struct patches {
    int count;
    struct patch list[MAX_TASK_UNITS + TILE_ROWS];
};

INLINE void multiply_tile(int rows, int vectors, const struct conv_filter *filter, int channel,
                          const struct patches *patches, const struct targets *targets, int pixel,
                          const float *upcoming) {
    const struct conv_shape *shape = &filter->shape;
    const struct patch *patch = patches->list + pixel;
    size_t run = (size_t)shape->x.size * shape->in_channels;
    const float *panel = filter_panels(filter) + channel * run * shape->y.size;
    struct tile tile;
    tile_start(&tile, rows, vectors, filter->data + channel);
    for (size_t y = 0; y < (size_t)shape->y.size; y++) {
        const float *left[TILE_ROWS];
        UNROLL
        for (int r = 0; r < rows; r++) left[r] = patch[r].first + y * patch[r].row_stride;
        tile_multiply(&tile, rows, vectors, left, panel + y * run * vectors * LANES, run, true,
                      upcoming + y * run * CACHE_LINE_FLOATS);
    }
    tile_store(&tile, rows, vectors, filter, channel, targets, pixel);
}

/* The first passes over a panel fetch the next. */
INLINE void multiply_panel(int vectors, const struct conv_filter *filter, int channel,
                           const struct patches *patches, const struct targets *targets) {
    size_t depth = shape_depth(&filter->shape);
    const float *upcoming = filter_panels(filter) + (channel + vectors * LANES) * depth;
    int pixel = 0;
    for (int pass = 1; pixel + SHORT_TILE_ROWS < patches->count; pixel += TILE_ROWS, pass++) {
        multiply_tile(TILE_ROWS, vectors, filter, channel, patches, targets, pixel, upcoming);
        if (pass * CACHE_LINE_FLOATS < PANEL_WIDTH) upcoming += depth * CACHE_LINE_FLOATS;
    }
    if (pixel < patches->count)
        multiply_tile(SHORT_TILE_ROWS, vectors, filter, channel, patches, targets, pixel, upcoming);
}

static void gather(const struct layer *layer, int item, int top, int left, float *to) {
    const struct conv_shape *shape = &layer->filter->shape;
    const struct map *input = &layer->input;
    size_t channels = input->channels;
    for (int y = top; y < top + axis_reach(&shape->y); y += shape->y.dilation) {
        for (int x = left; x < left + axis_reach(&shape->x); x += shape->x.dilation) {
            bool inside = y >= 0 && y < input->height && x >= 0 && x < input->width;
            const float *from = inside ? map_pixel(input, item, y, x) : NULL;
            for (size_t c = 0; c < channels; c += LANES) {
                int lanes = (int)(channels - c);
                vec_store_upto(to + c, from ? vec_load_upto(from + c, lanes) : vec_splat(0), lanes);
            }
            to += channels;
        }
    }
}

/* With a pool, each unit has a square of four. */
INLINE void find_patches(int side, const struct layer *layer, const struct layer_task *task,
                         float *spare, struct patches *patches) {
    const struct conv_shape shape = layer->filter->shape;
    const struct map input = layer->input;
    int last_top = input.height - axis_reach(&shape.y);
    int last_left = shape.x.dilation == 1 ? input.width - shape.x.size : -1;
    size_t row_stride = (size_t)shape.y.dilation * input.width * input.channels;
    struct patch *patch = patches->list;
    for (const struct place *at = task->places; at < task->places + task->count; at++) {
        for (int i = 0; i < side * side; i++) {
            int top = (at->y * side + i / side) * shape.y.stride - shape.y.padding;
            int left = (at->x * side + i % side) * shape.x.stride - shape.x.padding;
            if (top >= 0 && top <= last_top && left >= 0 && left <= last_left) {
                *patch++ = (struct patch){map_pixel(&input, at->item, top, left), row_stride};
                continue;
            }
            gather(layer, at->item, top, left, spare);
            *patch++ = (struct patch){spare, (size_t)shape.x.size * input.channels};
            spare += shape_depth(&shape);
        }
    }
    patches->count = task->count * side * side;
    for (int r = 0; r < TILE_ROWS; r++) patch[r] = patch[-1];
}

static void multiply(const struct conv_filter *filter, struct range channels,
                     const struct patches *patches, const struct targets *targets) {
    for (int channel = channels.first; channel < channels.end; channel += PANEL_WIDTH) {
        int vectors = min_int(PANEL_WIDTH, channels.end - channel) / LANES;
        WITH_CONSTANT_VECTORS(vectors, multiply_panel, filter, channel, patches, targets);
    }
}

static void convolve_and_pool(const struct layer *layer, const struct layer_task *task,
                              float *scratch) {
    size_t channels = layer->output.channels;
    struct patches patches;
    struct targets targets;
    find_patches(2, layer, task, scratch + MAX_TASK_UNITS * channels, &patches);
    targets.output = scratch;
    targets.residual = NULL;
    targets.epilogue = epilogue_of(layer->filter);
    for (int i = 0; i < patches.count + TILE_ROWS; i++)
        targets.offsets[i] = min_int(i, patches.count - 1) * channels;
    multiply(layer->filter, task->channels, &patches, &targets);
    for (const struct place *at = task->places; at < task->places + task->count; at++) {
        float *output = map_pixel(&layer->output, at->item, at->y, at->x);
        for (int c = task->channels.first; c < task->channels.end; c += LANES) {
            int lanes = (int)channels - c;
            vec best = vec_load_upto(scratch + c, lanes);
            for (size_t i = 1; i < 4; i++)
                best = vec_max(best, vec_load_upto(scratch + i * channels + c, lanes));
            vec_store_upto(output + c, best, lanes);
        }
        scratch += 4 * channels;
    }
}

void TIERED(direct_task)(const void *plan, size_t number, float *scratch) {
    const struct layer *layer = &((const struct layer_plan *)plan)->layer;
    struct layer_task task;
    layer_find_task(plan, number, &task);
    if (layer->filter->shape.pool) {
        convolve_and_pool(layer, &task, scratch);
        return;
    }
    struct patches patches;
    struct targets targets;
    find_patches(1, layer, &task, scratch, &patches);
    aim_at_output(layer, &task, &targets);
    multiply(layer->filter, task.channels, &patches, &targets);
    activation_targets(&layer->filter->shape, &task, &targets);
}
