#include "runtime/cuda/layer.h"

#include "runtime/cpu/counting.h"
#include "runtime/cpu/shape.h"
#include "runtime/cuda/launch.h"
#include "runtime/cuda/pack.h"

#include <math.h>

#define VARIANT(file, name, ...) {KERNEL_##name, __VA_ARGS__},

static const struct gather_variant {
    enum kernel kernel;
    int parts, tiles, warps, split;
} gather_variants[] = {GATHER_KERNELS(VARIANT)};

static const struct tiled_variant {
    enum kernel kernel;
    int parts, rows;
    bool has_stem;
} tiled_variants[] = {TILED_KERNELS(VARIANT)};

static const void *part_of(const struct gpu_filter *filter, size_t offset) {
    return (const char *)filter->packed + offset;
}

static const void *weights_of(const struct gpu_filter *filter) {
    return part_of(filter, pack_layout_of(filter).weights);
}

static struct conv_activation activation_of(const struct conv_shape *shape) {
    if (shape->activation.kind != ACT_NONE) return shape->activation;
    return (struct conv_activation){ACT_CLAMP, -INFINITY, INFINITY};
}

static struct epilogue epilogue_of(const struct gpu_layer *layer) {
    const struct gpu_filter *filter = layer->filter;
    const struct conv_shape *shape = &filter->shape;
    struct pack_layout layout = pack_layout_of(filter);
    bool has_whole_quads = layer->writes_blocks || shape->out_channels % QUAD == 0;
    return (struct epilogue){.bias = filter->packed,
                             .scale = shape->scales ? part_of(filter, layout.scale) : NULL,
                             .shift = shape->scales ? part_of(filter, layout.shift) : NULL,
                             .residual = layer->residual,
                             .output = layer->writes_blocks ? NULL : layer->output,
                             .channels = shape->out_channels,
                             .activation = activation_of(shape),
                             .pool = shape->pool,
                             .is_plain = shape->activation.kind <= ACT_CLAMP && !shape->scales &&
                                         has_whole_quads};
}

static struct window_axis window_of(const struct conv_axis *axis, bool pool, int length) {
    return (struct window_axis){axis->size,    axis->stride, axis->dilation,
                                axis->padding, length,       output_side(axis, pool, length)};
}

static struct window_axis window_y(const struct gpu_layer *layer) {
    return window_of(&layer->filter->shape.y, layer->filter->shape.pool, layer->height);
}

static struct window_axis window_x(const struct gpu_layer *layer) {
    return window_of(&layer->filter->shape.x, layer->filter->shape.pool, layer->width);
}

static int computed_pixels(const struct gpu_layer *layer) {
    return layer->items * window_y(layer).out_length * window_x(layer).out_length *
           (layer->filter->shape.pool ? 4 : 1);
}

/* A multiprocessor holds 12 warps of this kernel. Dividing the sum costs a pass through shared
 * memory, so it is for work that would leave many of them empty, and has steps to share out. */
static int choose_split(size_t whole_warps, size_t steps, size_t multiprocessors) {
    if (whole_warps >= 8 * multiprocessors || steps < 8) return 1;
    return 2 * whole_warps >= 3 * multiprocessors || steps < 16 ? 4 : 8;
}

static enum status launch_gather(void *stream, const struct gpu_layer *layer, int multiprocessors,
                                 struct error *error) {
    const struct gpu_filter *filter = layer->filter;
    struct gather_arguments arguments = {.input = layer->input,
                                         .weights = weights_of(filter),
                                         .quads = (int)divide_up(filter->shape.in_channels, QUAD),
                                         .pixels = computed_pixels(layer),
                                         .y = window_y(layer),
                                         .x = window_x(layer),
                                         .epilogue = epilogue_of(layer)};
    size_t panels = divide_up(filter->shape.out_channels, PANEL);
    size_t tiles = divide_up(arguments.pixels, GATHER_PIXELS);
    int split = choose_split(divide_up(tiles, 2) * panels, pack_steps(filter), multiprocessors);
    const struct gather_variant *variant = gather_variants;
    while (variant->parts != (int)filter->factors || variant->split != split) variant++;
    size_t blocks = divide_up(tiles, variant->tiles * variant->warps / split) * panels;
    return launch(stream, variant->kernel, (struct grid){blocks, 1, 1, variant->warps * WARP},
                  &arguments, error);
}

static size_t tiles_down(size_t height, int rows) {
    return divide_up(height, (size_t)TILE_WARPS * rows);
}

/* On an H200, 2 rows were best for most layers, 4 for large batches, and 1 for a 60x80 map alone.
 * `strips` is the blocks in one row of tiles, over all items. */
static int choose_rows(const struct gpu_layer *layer, size_t height, size_t strips,
                       size_t multiprocessors) {
    bool wastes_little = 16 * tiles_down(height, 4) <= 9 * tiles_down(height, 2);
    if (tiles_down(height, 4) * strips >= 16 * multiprocessors && wastes_little) return 4;
    if (layer->stem || layer->filter->shape.pool) return 2;
    return tiles_down(height, 2) * strips >= 2 * multiprocessors ? 2 : 1;
}

static void add_stem(struct tiled_arguments *arguments, const struct gpu_filter *stem) {
    struct conv_activation clamp = activation_of(&stem->shape);
    arguments->stem = part_of(stem, pack_layout_of(stem).stem);
    arguments->stem_least = clamp.a;
    arguments->stem_most = clamp.b;
    arguments->stem_is_plain = clamp.b == INFINITY && !stem->shape.scales;
}

static enum status launch_tiled(void *stream, const struct gpu_layer *layer, int multiprocessors,
                                struct error *error) {
    const struct gpu_filter *filter = layer->filter;
    size_t height = (size_t)window_y(layer).out_length << filter->shape.pool;
    size_t width = (size_t)window_x(layer).out_length << filter->shape.pool;
    struct tiled_arguments arguments = {
        .input = layer->input,
        .weights = weights_of(filter),
        .blocked_output = layer->writes_blocks ? layer->output : NULL,
        .blocks_in = (int)divide_up(filter->shape.in_channels, DEPTH_STEP),
        .y = window_y(layer),
        .x = window_x(layer),
        .epilogue = epilogue_of(layer)};
    if (layer->stem) add_stem(&arguments, layer->stem);
    size_t strips = divide_up(width, TILE_WIDTH) * divide_up(filter->shape.out_channels, PANEL);
    int rows = choose_rows(layer, height, strips * layer->items, multiprocessors);
    const struct tiled_variant *variant = tiled_variants;
    while (variant->parts != (int)filter->factors || variant->rows != rows ||
           variant->has_stem != (layer->stem != NULL))
        variant++;
    struct grid grid = {strips, tiles_down(height, rows), layer->items, TILE_WARPS * WARP};
    return launch(stream, variant->kernel, grid, &arguments, error);
}

static enum status launch_depthwise(void *stream, const struct gpu_layer *layer,
                                    struct error *error) {
    struct depthwise_arguments arguments = {
        .input = layer->input,
        .weights = weights_of(layer->filter),
        .quads = (int)divide_up(layer->filter->shape.in_channels, QUAD),
        .pixels = computed_pixels(layer),
        .y = window_y(layer),
        .x = window_x(layer),
        .epilogue = epilogue_of(layer)};
    return launch(stream, KERNEL_depthwise,
                  launch_grid((size_t)arguments.pixels * arguments.quads, 1), &arguments, error);
}

enum status layer_launch(void *stream, const struct gpu_layer *layer, struct error *error) {
    if (layer->filter->method == GPU_DEPTHWISE) return launch_depthwise(stream, layer, error);
    int multiprocessors;
    TRY(launch_count_multiprocessors(&multiprocessors, error));
    return layer->filter->method == GPU_TILED
               ? launch_tiled(stream, layer, multiprocessors, error)
               : launch_gather(stream, layer, multiprocessors, error);
}
