/* Cuts one layer into tasks. */
#include "runtime/cpu/layer.h"
#include "runtime/cpu/table.h"

#include <string.h>

enum {
    /* A thread's transformed tiles and gathered patches each stay in L2, and its strip in L1. */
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
    /* Less work than this, in multiplications, is done before a second thread would have begun. */
    LEAST_SHARED_WORK = 1 << 17,
};

int layer_unit_side(const struct conv_filter *filter) {
    int side = winograd_side(filter->method);
    return !side ? 1 : filter->shape.pool ? side / 2 : side;
}

/* Whole units are computed, even where they overhang the output. */
static struct range before_pool(const struct conv_filter *filter, struct range outputs) {
    int scale = filter->shape.pool ? 2 : 1;
    return (struct range){outputs.first * scale,
                          (int)round_up(outputs.end, layer_unit_side(filter)) * scale};
}

struct range layer_rows_read(const struct layer *layer, struct range rows) {
    rows = positions_read(&layer->filter->shape.y, before_pool(layer->filter, rows));
    return layer->stem ? positions_read(&layer->stem->shape.y, rows) : rows;
}

struct range layer_columns_read(const struct layer *layer, struct range columns) {
    columns = positions_read(&layer->filter->shape.x, before_pool(layer->filter, columns));
    return layer->stem ? positions_read(&layer->stem->shape.x, columns) : columns;
}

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
    room.task_tiles = task_units(WINOGRAD_FLOATS / ((side + 2) * (side + 2) * room.tile_stride),
                                 LEAST_TILES, MAX_TASK_TILES);
    room.point_stride = skewed(room.task_tiles * room.tile_stride);
    room.strip_tiles = (int)max_size(1, STRIP_FLOATS / ((side + 2) * side * inputs));
    room.strip_stride = skewed((room.strip_tiles * side + 2) * inputs + lanes);
    return room;
}

static struct patch_room patch_room(const struct conv_filter *filter, const struct map *input) {
    const struct conv_shape *shape = &filter->shape;
    bool by_rows = shape->x.dilation == 1 && filter->groups == 1 &&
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
    room.pixels = task_units(PATCH_FLOATS / (max_size(touched, copied) + pointer_floats),
                             (size_t)4 * TILE_ROWS, MAX_TASK_PIXELS);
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

/* Returns the floats of a thread's scratch memory. */
static size_t find_room(struct layer_plan *plan) {
    const struct layer *layer = &plan->layer;
    const struct conv_filter *filter = layer->filter;
    if (filter->method == CONV_DIRECT) {
        plan->patches = patch_room(filter, &layer->input);
        size_t unpooled =
            filter->shape.pool ? plan->patches.pixels * filter->shape.out_channels : 0;
        return plan->patches.floats + round_up(unpooled, CACHE_LINE_FLOATS);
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

size_t layer_thread_floats(const struct layer *layer) {
    return find_room(&(struct layer_plan){*layer});
}

static size_t panel_count(const struct conv_filter *filter) {
    return (size_t)filter->groups * filter->group_panels;
}

static size_t first_vector(const struct conv_filter *filter, size_t panel) {
    const struct kernel_table *table = kernel_table(filter->tier);
    return filter_panel_place(filter, (int)panel, table->panel_width).packed_channel / table->lanes;
}

/* Roughly the slowest thread's cycles, if the threads divide the panels into that many parts and
 * the units among those that share a part. */
static double cycles_in_parts(const struct layer_plan *plan, size_t threads, size_t parts) {
    /* For a vector's multiplication, and for a float from another cache or from memory. */
    const double multiply = 0.5, fetch = 0.3;
    const struct layer *layer = &plan->layer;
    const struct conv_filter *filter = layer->filter;
    size_t panels = panel_count(filter), vectors = 0;
    for (size_t part = 0; part < parts; part++)
        vectors = max_size(vectors, first_vector(filter, panels * (part + 1) / parts) -
                                        first_vector(filter, panels * part / parts));
    double units = (double)divide_up(plan->units, threads / parts);
    double depth = (double)shape_depth(&filter->shape), products = units * depth;
    bool reads_all = filter->groups == 1 || filter->method != CONV_DIRECT;
    double inputs = reads_all ? units * filter->shape.in_channels : 0;
    if (filter->method == CONV_DEPTHWISE) {
        const struct conv_axis *y = &filter->shape.y;
        double rows = units * y->stride + (parts < threads ? axis_reach(y) - y->stride : 0);
        double stem_depth = layer->stem ? (double)shape_depth(&layer->stem->shape) : 4;
        products = products * layer->output.width + rows * layer->in_width * stem_depth;
        inputs = units * layer->output.width * filter->padded_out / (double)parts;
        depth += stem_depth;
    } else if (filter->method != CONV_DIRECT) {
        int side = winograd_side(filter->method) + 2;
        depth *= side * side / 9.;
        products = units * depth;
        inputs *= side * side;
    }
    double weights = depth * kernel_table(filter->tier)->lanes * fetch;
    /* Rows of a thread's own are in its own cache. */
    return (double)vectors * overlapped(products * multiply, weights) +
           inputs * fetch * (1 - 1 / (double)parts);
}

static size_t best_parts(const struct layer_plan *plan, size_t threads) {
    size_t best = 1;
    double least = threads > 1 ? cycles_in_parts(plan, threads, 1) : 0;
    for (size_t parts = 2; parts <= min_size(threads, panel_count(plan->layer.filter)); parts++) {
        double cycles = cycles_in_parts(plan, threads, parts);
        if (cycles >= least) continue;
        least = cycles;
        best = parts;
    }
    return best;
}

/* As few tasks as fit the caches, and a number that the threads divide. */
static void divide_work(struct layer_plan *plan, size_t threads) {
    const struct conv_filter *filter = plan->layer.filter;
    size_t parts = best_parts(plan, threads), sharers = threads / parts, most = plan->units;
    plan->group_step = 1;
    if (filter->method == CONV_DEPTHWISE) {
        size_t panels = panel_count(filter);
        parts = min_size(round_up(divide_up(panels, plan->ring.task_panels), parts), panels);
    } else {
        most = filter->method != CONV_DIRECT ? plan->winograd.task_tiles
               : filter->shape.pool          ? plan->patches.pixels / 4
                                             : plan->patches.pixels;
        /* Tiles of two heights cover any even number of rows. */
        plan->group_step = plan->units > most * sharers ? TILE_ROWS : 2;
        most -= most % plan->group_step;
    }
    plan->channel_parts = (int)parts;
    plan->groups = min_size(round_up(divide_up(plan->units, most), sharers),
                            divide_up(plan->units, plan->group_step));
}

static double multiplications(const struct layer_plan *plan) {
    const struct layer *layer = &plan->layer;
    const struct conv_filter *filter = layer->filter;
    int side = layer_unit_side(filter);
    size_t pixels = filter->method == CONV_DEPTHWISE
                        ? plan->units * layer->output.width
                        : round_up(plan->units, TILE_ROWS) * side * side;
    size_t depth =
        shape_depth(&filter->shape) + (layer->stem ? shape_depth(&layer->stem->shape) : 0);
    return (double)pixels * filter->padded_out * (double)depth;
}

static void sum_row(const void *context, size_t number, float *scratch) {
    (void)scratch;
    const struct layer *layer = context;
    const struct map *map = &layer->output;
    size_t rows = layer->rows.end - layer->rows.first, channels = map->channels;
    int item = (int)(number / rows), y = layer->rows.first + (int)(number % rows);
    float *restrict sums = layer->row_sums + ((size_t)item * map->height + y) * channels;
    memset(sums, 0, channels * sizeof *sums);
    for (int x = 0; x < map->width; x++) {
        const float *pixel = map_pixel(map, item, y, x);
        for (size_t c = 0; c < channels; c++) sums[c] += pixel[c];
    }
}

void layer_run(const struct layer *layer, struct team team, float *scratch, size_t thread_floats) {
    const struct conv_filter *filter = layer->filter;
    bool by_rows = filter->method == CONV_DEPTHWISE;
    int side = layer_unit_side(filter), rows = layer->rows.end - layer->rows.first;
    struct layer_plan plan = {.layer = *layer,
                              .first_unit_row = layer->rows.first / side,
                              .units_down = (int)divide_up(rows, side),
                              .units_across =
                                  by_rows ? 1 : (int)divide_up(layer->output.width, side)};
    if (by_rows && layer->chosen_count) plan.layer.chosen = NULL;
    plan.units = plan.layer.chosen ? layer->chosen_count
                                   : (size_t)layer->batch * plan.units_down * plan.units_across;
    if (!plan.units) return;
    find_room(&plan);
    if (multiplications(&plan) < LEAST_SHARED_WORK) team.threads = 1;
    divide_work(&plan, team.threads);
    team_share(team, plan.groups * plan.channel_parts,
               kernel_table(filter->tier)->convolve[filter->method], &plan, scratch, thread_floats);
    if (layer->row_sums && !by_rows)
        team_share(team, (size_t)layer->batch * rows, sum_row, layer, NULL, 0);
}

/* Groups differ by at most one step. */
static size_t group_start(const struct layer_plan *plan, size_t group) {
    size_t steps = divide_up(plan->units, plan->group_step);
    return min_size(steps * group / plan->groups * plan->group_step, plan->units);
}

struct layer_task layer_find_task(const struct layer_plan *plan, size_t number) {
    const struct conv_filter *filter = plan->layer.filter;
    size_t parts = plan->channel_parts, panels = panel_count(filter);
    /* A thread's tasks are neighbours, which share either their rows or their weights. */
    bool shares_rows = filter->method == CONV_DEPTHWISE;
    size_t part = shares_rows ? number % parts : number / plan->groups;
    size_t group = shares_rows ? number / parts : number % plan->groups;
    return (struct layer_task){group_start(plan, group),
                               group_start(plan, group + 1),
                               {(int)(panels * part / parts), (int)(panels * (part + 1) / parts)}};
}

static int adjacent_rows(const struct map *map, int y) {
    return map->held_rows - y % map->held_rows;
}

struct span layer_take_span(const struct layer_plan *plan, struct layer_task *task) {
    const uint32_t *chosen = plan->layer.chosen;
    size_t unit = chosen ? chosen[task->first] : task->first;
    size_t row = unit / plan->units_across, down = row % plan->units_down;
    struct span span = {.item = (int)(row / plan->units_down),
                        .y = plan->first_unit_row + (int)down,
                        .x = (int)(unit % plan->units_across)};
    const struct conv_filter *filter = plan->layer.filter;
    int rows = filter->method == CONV_DEPTHWISE ? plan->units_down - (int)down : 1;
    if (filter->method == CONV_DIRECT && is_pointwise(&filter->shape))
        rows = min_int(plan->units_down - (int)down,
                       min_int(adjacent_rows(&plan->layer.input, span.y),
                               adjacent_rows(&plan->layer.output, span.y)));
    size_t most = (size_t)rows * plan->units_across - span.x;
    most = min_size(most, task->end - task->first);
    size_t count = chosen ? 1 : most;
    while (count < most && chosen[task->first + count] == unit + count) count++;
    span.count = (int)count;
    task->first += count;
    return span;
}
