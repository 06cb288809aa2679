/* Turns a chain into steps, each a layer or a change of layout. The maps between them take turns in
 * two halves of the scratch memory. A batch too large for the kernels' indices runs in slices. */
#include "runtime/cuda/chain.h"

#include "runtime/cpu/counting.h"
#include "runtime/cpu/shape.h"
#include "runtime/cuda/launch.h"
#include "runtime/cuda/layer.h"
#include "runtime/cuda/pack.h"

enum { MAP_ALIGNMENT = 256 };
enum { ITEM, CHANNEL, ROW, COLUMN };

/* One item's. A blocked map is for tiled layers, and any other is float32 and channels-last. */
struct map {
    int height, width, channels;
    int padded_channels;
    int blocked_parts; /* or 0 */
};

struct step {
    const struct gpu_filter *filter; /* NULL for a change of layout */
    const struct gpu_filter *stem;
    struct map input, output;
};

struct plan {
    struct step steps[2 * CONV_MAX_CHAIN];
    int length;
    int slice_items; /* 0 if even one is too large */
    size_t half_bytes[2];
};

static size_t map_pixels(const struct map *map) {
    return (size_t)map->height * map->width;
}

static size_t map_bytes(const struct map *map) {
    size_t value_bytes = map->blocked_parts ? map->blocked_parts * sizeof(uint16_t) : sizeof(float);
    return map_pixels(map) * map->padded_channels * value_bytes;
}

static struct map dense_map(int height, int width, int channels) {
    return (struct map){height, width, channels, channels, 0};
}

static struct map blocked_map(struct map map, const struct gpu_filter *filter) {
    map.padded_channels = (int)round_up(map.channels, DEPTH_STEP);
    map.blocked_parts = filter->factors;
    return map;
}

/* The dense map in the layout that the step's kernel reads. */
static struct map input_for(const struct step *step, struct map map) {
    if (step->stem) return map;
    if (step->filter->method == GPU_TILED) return blocked_map(map, step->filter);
    map.padded_channels = (int)round_up(map.channels, QUAD);
    return map;
}

static void find_dense_strides(const struct map *map, int64_t strides[4]) {
    strides[CHANNEL] = 1;
    strides[COLUMN] = map->channels;
    strides[ROW] = strides[COLUMN] * map->width;
    strides[ITEM] = strides[ROW] * map->height;
}

static bool is_readable_in_place(const struct gpu_chain *chain, const struct map *map) {
    const int64_t lengths[] = {chain->batch, map->channels, map->height, map->width};
    int64_t dense[4];
    find_dense_strides(map, dense);
    for (int axis = 0; axis < 4; axis++)
        if (lengths[axis] > 1 && chain->input_strides[axis] != dense[axis]) return false;
    return map->channels == 1 || (uintptr_t)chain->input % (QUAD * sizeof(float)) == 0;
}

static bool is_stem(const struct gpu_chain *chain, int index) {
    return index + 1 < chain->length && chain->filters[index + 1].method == GPU_TILED &&
           pack_may_be_stem(&chain->filters[index].shape);
}

static bool writes_blocks(const struct gpu_chain *chain, int index) {
    const struct gpu_filter *filter = &chain->filters[index];
    if (filter->method != GPU_TILED) return false;
    if (index + 1 == chain->length) return chain->is_timing && !filter->shape.adds;
    return filter[1].method == GPU_TILED && filter[1].factors == filter->factors &&
           !is_stem(chain, index + 1);
}

static void list_steps(const struct gpu_chain *chain, struct plan *plan) {
    struct map map = dense_map(chain->height, chain->width, chain->filters->shape.in_channels);
    bool is_strided = !is_readable_in_place(chain, &map);
    for (int i = 0; i < chain->length; i++, is_strided = false) {
        struct step step = {.stem = is_stem(chain, i) ? &chain->filters[i++] : NULL};
        step.filter = &chain->filters[i];
        step.input = map.blocked_parts ? map : input_for(&step, map);
        if (is_strided || step.input.blocked_parts != map.blocked_parts ||
            step.input.padded_channels != map.padded_channels)
            plan->steps[plan->length++] = (struct step){.input = map, .output = step.input};

        const struct conv_shape *shape = &step.filter->shape;
        map = dense_map(output_side(&shape->y, shape->pool, map.height),
                        output_side(&shape->x, shape->pool, map.width), shape->out_channels);
        if (writes_blocks(chain, i)) map = blocked_map(map, step.filter);
        step.output = map;
        plan->steps[plan->length++] = step;
    }
}

/* A pixel counts as four quads at least, which also covers the four that were pooled into it. */
static size_t items_that_fit(const struct map *map) {
    size_t quads = round_up(map->channels, DEPTH_STEP) / QUAD;
    return LAUNCH_MAX_INDEX / quads / max_size(map_pixels(map), 1);
}

static bool writes_scratch(const struct plan *plan, int index) {
    return index + 1 < plan->length || plan->steps[index].output.blocked_parts;
}

static void make_plan(const struct gpu_chain *chain, struct plan *plan) {
    plan->length = 0;
    list_steps(chain, plan);
    size_t items = min_size(chain->batch, LAUNCH_MAX_ITEMS);
    size_t item_bytes[2] = {0};
    for (int i = 0; i < plan->length; i++) {
        const struct step *step = &plan->steps[i];
        items = min_size(items, items_that_fit(&step->input));
        items = min_size(items, items_that_fit(&step->output));
        if (writes_scratch(plan, i))
            item_bytes[i % 2] = max_size(item_bytes[i % 2], map_bytes(&step->output));
    }
    plan->slice_items = (int)items;
    for (int half = 0; half < 2; half++)
        plan->half_bytes[half] = round_up(items * item_bytes[half], MAP_ALIGNMENT);
}

size_t chain_scratch_bytes(const struct gpu_chain *chain) {
    struct plan plan;
    make_plan(chain, &plan);
    return plan.half_bytes[0] + plan.half_bytes[1];
}

/* `strides` is NULL for a dense input. */
static enum status change_layout(void *stream, const struct step *step, const int64_t *strides,
                                 const struct gpu_layer *maps, struct error *error) {
    const struct map *map = &step->output;
    int64_t dense[4];
    find_dense_strides(map, dense);
    if (!strides) strides = dense;
    struct layout_arguments arguments = {.input = maps->input,
                                         .item_stride = strides[ITEM],
                                         .channel_stride = strides[CHANNEL],
                                         .row_stride = strides[ROW],
                                         .column_stride = strides[COLUMN],
                                         .items = maps->items,
                                         .channels = map->channels,
                                         .height = map->height,
                                         .width = map->width,
                                         .output = maps->output,
                                         .padded_channels = map->padded_channels};
    static const enum kernel kernels[] = {KERNEL_to_dense, [GPU_FLOAT16] = KERNEL_to_blocked_f16,
                                          [GPU_TWO_BFLOAT16] = KERNEL_to_blocked_bf16};
    size_t pixel_threads = divide_up(map->padded_channels, map->blocked_parts ? 8 : QUAD);
    return launch(stream, kernels[map->blocked_parts],
                  launch_grid(maps->items * map_pixels(map) * pixel_threads, 1), &arguments, error);
}

static enum status launch_slice(void *stream, const struct gpu_chain *chain,
                                const struct plan *plan, int first, struct error *error) {
    const void *input = chain->input + first * chain->input_strides[ITEM];
    for (int i = 0; i < plan->length; i++) {
        const struct step *step = &plan->steps[i];
        size_t skipped = first * map_pixels(&step->output) * step->output.channels;
        struct gpu_layer layer = {
            .filter = step->filter,
            .stem = step->stem,
            .items = min_int(plan->slice_items, chain->batch - first),
            .height = step->input.height,
            .width = step->input.width,
            .input = input,
            .residual = step->filter && step->filter->shape.adds ? chain->residual + skipped : NULL,
            .output = writes_scratch(plan, i) ? (char *)chain->scratch + i % 2 * plan->half_bytes[0]
                                              : (void *)(chain->output + skipped),
            .writes_blocks = step->output.blocked_parts};
        if (step->filter)
            TRY(layer_launch(stream, &layer, error));
        else if (!chain->is_timing || !step->output.blocked_parts)
            TRY(change_layout(stream, step, i ? NULL : chain->input_strides, &layer, error));
        input = layer.output;
    }
    return ST_OK;
}

enum status chain_launch(void *stream, const struct gpu_chain *chain, struct error *error) {
    struct plan plan;
    make_plan(chain, &plan);
    if (chain->batch && !plan.slice_items) return FAIL_TOO_LARGE(error);
    for (int64_t first = 0; first < chain->batch; first += plan.slice_items)
        TRY(launch_slice(stream, chain, &plan, (int)first, error));
    return ST_OK;
}
