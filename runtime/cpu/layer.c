/* Cuts one layer into tasks. */
#include "runtime/cpu/layer.h"
#include "runtime/cpu/table.h"

enum {
    /* A thread's transformed tiles and gathered patches each stay in L2, and its strip in L1. */
    WINOGRAD_FLOATS = 64 << 10,
    PATCH_FLOATS = 64 << 10,
    STRIP_FLOATS = 8 << 10,
    /* Enough to hide the weights' trip from L3. */
    LEAST_TILES = 3 * TILE_ROWS,
    /* Less work than this, in multiplications, is done before a second thread would have begun. */
    LEAST_SHARED_WORK = 1 << 17,
};

int layer_unit_side(const struct conv_filter *filter) {
    int side = winograd_side(filter->method);
    return !side ? 1 : filter->shape.pool ? side / 2 : side;
}

static struct range positions_read(const struct conv_axis *axis, struct range outputs) {
    return (struct range){outputs.first * axis->stride - axis->padding,
                          (outputs.end - 1) * axis->stride - axis->padding + axis_reach(axis)};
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

static int task_units(size_t fitting, size_t least) {
    return (int)min_size(max_size(fitting / TILE_ROWS * TILE_ROWS, least), MAX_TASK_UNITS);
}

/* An odd number of cache lines, so that lines at this stride fall into different cache sets. */
static size_t skewed(size_t floats) {
    return (divide_up(floats, CACHE_LINE_FLOATS) | 1) * CACHE_LINE_FLOATS;
}

struct winograd_room winograd_room(const struct conv_filter *filter) {
    size_t side = winograd_side(filter->method);
    size_t inputs = filter->shape.in_channels;
    size_t lanes = kernel_table(filter->tier)->lanes;
    struct winograd_room room = {.tile_stride =
                                     max_size(round_up(inputs, lanes), filter->padded_out)};
    if (room.tile_stride % 256 == 0) room.tile_stride = skewed(room.tile_stride);
    room.task_tiles =
        task_units(WINOGRAD_FLOATS / ((side + 2) * (side + 2) * room.tile_stride), LEAST_TILES);
    room.point_stride = skewed(room.task_tiles * room.tile_stride);
    room.strip_tiles = (int)max_size(1, STRIP_FLOATS / ((side + 2) * side * inputs));
    room.strip_stride = skewed((room.strip_tiles * side + 2) * inputs + lanes);
    return room;
}

static int most_task_units(const struct conv_filter *filter) {
    if (winograd_side(filter->method)) return winograd_room(filter).task_tiles;
    if (filter->shape.pool) return MAX_TASK_UNITS / 4;
    return task_units(PATCH_FLOATS / shape_depth(&filter->shape), MAX_TASK_UNITS / 4);
}

size_t layer_thread_floats(const struct conv_filter *filter) {
    const struct conv_shape *shape = &filter->shape;
    size_t floats;
    if (winograd_side(filter->method)) {
        struct winograd_room room = winograd_room(filter);
        size_t side = winograd_side(filter->method) + 2;
        floats = (side * side + 1) * room.point_stride + side * room.strip_stride;
    } else if (shape->depthwise) {
        floats = round_up(filter->padded_out, CACHE_LINE_FLOATS) +
                 shape_depth(shape) * TILE_ROWS * sizeof(float *) / sizeof(float);
    } else if (shape->pool) {
        floats = MAX_TASK_UNITS * (shape_depth(shape) + shape->out_channels);
    } else {
        floats = most_task_units(filter) * shape_depth(shape);
    }
    return round_up(floats, CACHE_LINE_FLOATS);
}

static size_t panel_count(const struct conv_filter *filter) {
    return divide_up(filter->padded_out, kernel_table(filter->tier)->panel_width);
}

/* As few tasks as fit the caches, and a number that the threads divide. */
static void divide_work(struct layer_plan *plan, size_t threads) {
    const struct conv_filter *filter = plan->layer.filter;
    size_t groups = divide_up(plan->units, most_task_units(filter));
    /* Where the weights outweigh the map, each thread fetches only its own part of them. */
    size_t parts =
        (size_t)filter->padded_out >= 2 * plan->units ? threads : divide_up(threads, groups);
    parts = filter->shape.depthwise ? 1 : min_size(parts, panel_count(filter));
    plan->channel_parts = (int)parts;
    plan->groups =
        min_size(round_up(groups * parts, threads) / parts, divide_up(plan->units, TILE_ROWS));
}

void layer_run(const struct layer *layer, struct team team, float *scratch) {
    const struct conv_filter *filter = layer->filter;
    int side = layer_unit_side(filter);
    struct layer_plan plan = {.layer = *layer,
                              .first_unit_row = layer->rows.first / side,
                              .units_down =
                                  (int)divide_up(layer->rows.end - layer->rows.first, side),
                              .units_across = (int)divide_up(layer->output.width, side)};
    plan.units = layer->chosen ? layer->chosen_count
                               : (size_t)layer->batch * plan.units_down * plan.units_across;
    if (!plan.units) return;
    double work = (double)(round_up(plan.units, TILE_ROWS) * side * side) * filter->padded_out *
                  (double)shape_depth(&filter->shape);
    if (work < LEAST_SHARED_WORK) team.threads = 1;
    divide_work(&plan, team.threads);
    team_share(team, plan.groups * plan.channel_parts,
               kernel_table(filter->tier)->convolve[filter->method], &plan, scratch,
               layer_thread_floats(filter));
}

static struct place locate(const struct layer_plan *plan, size_t unit) {
    size_t row = unit / plan->units_across;
    return (struct place){.item = (int)(row / plan->units_down),
                          .y = plan->first_unit_row + (int)(row % plan->units_down),
                          .x = (int)(unit % plan->units_across)};
}

/* Groups are whole register tiles, and differ by at most one. */
static size_t group_start(const struct layer_plan *plan, size_t group) {
    size_t blocks = divide_up(plan->units, TILE_ROWS);
    return min_size(blocks * group / plan->groups * TILE_ROWS, plan->units);
}

void layer_find_task(const struct layer_plan *plan, size_t number, struct layer_task *task) {
    const struct conv_filter *filter = plan->layer.filter;
    const uint32_t *chosen = plan->layer.chosen;
    size_t parts = plan->channel_parts;
    size_t part = number / plan->groups, group = number % plan->groups;
    size_t first = group_start(plan, group);
    int count = task->count = (int)(group_start(plan, group + 1) - first);
    for (int i = 0; i < count;) {
        struct place at = locate(plan, chosen ? chosen[first + i] : first + i);
        int end = chosen ? i + 1 : min_int(count, i + plan->units_across - at.x);
        for (; i < end; i++, at.x++) task->places[i] = at;
    }
    int width = kernel_table(filter->tier)->panel_width;
    size_t panels = panel_count(filter);
    task->channels =
        (struct range){(int)(panels * part / parts) * width,
                       min_int((int)(panels * (part + 1) / parts) * width, filter->padded_out)};
}
