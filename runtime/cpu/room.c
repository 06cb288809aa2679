/* How much each method takes on at once, and the scratch memory that a thread needs for it. */
#include "runtime/cpu/layer.h"
#include "runtime/cpu/table.h"

enum {
    /* A thread's transformed tiles, patches and rings each stay in L2, and its strip in L1. */
    WINOGRAD_FLOATS = 64 << 10,
    PATCH_FLOATS = 64 << 10,
    STRIP_FLOATS = 8 << 10,
    RING_FLOATS = 64 << 10,
    /* Enough to pay for fetching a stem's weights. */
    STEP_PIXELS = 200,
    /* With fewer, a tap is too short a run. */
    LEAST_RUN_CHANNELS = 48,
    /* Enough to hide the weights' trip from L3. */
    LEAST_TILES = 3 * TILE_ROWS,
    LEAST_PAIRS = 11 * TILE_ROWS,
    /* Half of the outputs for which Strassen's method sums the input's quarters once. */
    BLOCK_CHANNELS = 256,
};

static int task_units(size_t fitting, size_t least, size_t most) {
    return (int)min_size(max_size(fitting / TILE_ROWS * TILE_ROWS, least), most);
}

/* An odd number of cache lines, so that lines at this stride fall into different cache sets. */
static size_t skewed(size_t floats) {
    return (divide_up(floats, CACHE_LINE_FLOATS) | 1) * CACHE_LINE_FLOATS;
}

static struct winograd_room winograd_room(const struct conv_filter *filter) {
    size_t side = winograd_side(filter->method);
    size_t inputs = filter->shape.in_channels;
    size_t lanes = kernel_table(filter->tier)->lanes;
    /* The last group's last vector may reach past the channels. */
    size_t outputs = filter->shape.out_channels + (filter->groups > 1 ? lanes : 0);
    struct winograd_room room = {.tile_stride = round_up(max_size(inputs, outputs), lanes)};
    if (room.tile_stride % 256 == 0) room.tile_stride = skewed(room.tile_stride);
    /* A processor whose best tier is AVX2 seldom has more than 512 KiB of L2. */
    size_t floats = filter->tier == TIER_AVX2 ? WINOGRAD_FLOATS / 2 : WINOGRAD_FLOATS;
    room.task_tiles = task_units(floats / ((side + 2) * (side + 2) * room.tile_stride), LEAST_TILES,
                                 MAX_TASK_TILES);
    room.point_stride = skewed(room.task_tiles * room.tile_stride);
    room.strip_tiles = (int)max_size(1, STRIP_FLOATS / ((side + 2) * side * inputs));
    room.strip_stride = skewed((room.strip_tiles * side + 2) * inputs + lanes);
    return room;
}

static struct patch_room patch_room(const struct conv_filter *filter, const struct map *input) {
    const struct conv_shape *shape = &filter->shape;
    bool by_rows = shape->x.dilation == 1 && filter->groups == 1 && filter->method == CONV_DIRECT &&
                   input->stride == (size_t)input->channels && input->channels < LEAST_RUN_CHANNELS;
    struct patch_room room = {.run_taps = by_rows ? shape->x.size : 1};
    room.runs = shape->y.size * shape->x.size / room.run_taps;
    size_t run_floats = (size_t)room.run_taps * shape->in_channels;
    size_t copied = shape->gated || room.run_taps > 1 ? room.runs * run_floats : 0;
    if (input->has_planes)
        copied = (size_t)room.runs * max_int(shape->x.size, shape->x.stride) * shape->in_channels;
    size_t pointer_floats = room.runs * sizeof(float *) / sizeof(float);
    /* Neighbours share most of their patches. */
    size_t touched = (size_t)min_int(shape->y.size, shape->y.stride) *
                     min_int(shape->x.size, shape->x.stride) * shape->in_channels;
    /* With fewer, fetching the weights for each task costs more than patches that outgrow L2. */
    size_t least = copied ? 4 * TILE_ROWS
                          : 2 * max_int(kernel_table(filter->tier)->panel_width, 2 * TILE_ROWS);
    room.pixels = task_units(PATCH_FLOATS / (max_size(touched, copied) + pointer_floats),
                             round_up(least, TILE_ROWS), MAX_TASK_PIXELS);
    if (filter->method == CONV_STRASSEN)
        room.pixels =
            task_units(PATCH_FLOATS / (shape_depth(shape) / 2 + 2 * (size_t)BLOCK_CHANNELS),
                       LEAST_PAIRS, MAX_TASK_PIXELS);
    room.zero_floats = round_up(run_floats, CACHE_LINE_FLOATS);
    room.table_floats =
        round_up((room.pixels + TALL_TILE_ROWS) * pointer_floats, CACHE_LINE_FLOATS);
    room.floats =
        room.zero_floats + room.table_floats + round_up(room.pixels * copied, CACHE_LINE_FLOATS);
    return room;
}

static struct ring_room ring_room(const struct layer *layer) {
    const struct conv_filter *filter = layer->filter;
    const struct conv_axis *y = &filter->shape.y, *x = &filter->shape.x;
    const struct kernel_table *table = kernel_table(filter->tier);
    size_t pixels = (size_t)layer->in_width * y->stride;
    struct ring_room room = {
        .step_rows = (int)min_size(max_size(STEP_PIXELS / pixels, 1), layer->output.height)};
    room.rows = min_int((room.step_rows - 1) * y->stride + axis_reach(y), layer->in_height);
    int last = (int)round_up(layer->output.width, DEPTHWISE_PIXELS) - 1;
    room.width = max_int(last * x->stride + axis_reach(x), x->padding + layer->in_width);
    room.row_floats = (size_t)room.width * table->lanes;
    room.ring_floats = skewed(room.rows * room.row_floats);
    size_t vectors = table->panel_width / table->lanes;
    bool is_one_step = room.step_rows == layer->output.height;
    size_t fitting = max_size(RING_FLOATS / (vectors * room.ring_floats), 1);
    room.rings = is_one_step ? 1 : (int)min_size(fitting, filter->group_panels);
    room.task_panels = is_one_step ? filter->group_panels : room.rings;
    room.floats = room.rings * vectors * room.ring_floats;
    return room;
}

size_t layer_find_room(struct layer_plan *plan) {
    const struct layer *layer = &plan->layer;
    const struct conv_filter *filter = layer->filter;
    if (filter->method == CONV_DIRECT) {
        plan->patches = patch_room(filter, &layer->input);
        size_t unpooled =
            filter->shape.pool ? plan->patches.pixels * filter->shape.out_channels : 0;
        return plan->patches.floats + round_up(unpooled, CACHE_LINE_FLOATS);
    }
    if (filter->method == CONV_STRASSEN) {
        plan->patches = patch_room(filter, &layer->input);
        size_t pairs = plan->patches.pixels, width = filter->panel_width / 2;
        struct strassen_room room = plan->strassen = (struct strassen_room){
            skewed(shape_depth(&filter->shape) / 2), skewed((pairs + TILE_ROWS) * width),
            (int)(BLOCK_CHANNELS / width)};
        return 2 * plan->patches.floats + pairs * room.sum_stride +
               2 * room.kept_floats * room.block_doubles;
    }
    if (filter->method == CONV_DEPTHWISE) {
        if (layer->stem) plan->patches = patch_room(layer->stem, &layer->input);
        plan->ring = ring_room(layer);
        return plan->ring.floats + plan->patches.floats;
    }
    size_t side = winograd_side(filter->method) + 2;
    plan->winograd = winograd_room(filter);
    return (side * side + 1) * plan->winograd.point_stride + side * plan->winograd.strip_stride;
}
