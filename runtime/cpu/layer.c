/* Cuts one layer into tasks. */
#include "runtime/cpu/layer.h"
#include "runtime/cpu/table.h"

#include <string.h>

/* Less work than this, in multiplications, is done before a second thread would have begun. */
enum { LEAST_SHARED_WORK = 1 << 17 };

int layer_unit_width(const struct conv_filter *filter) {
    int side = winograd_side(filter->method);
    return !side ? 1 : filter->shape.pool ? side / 2 : side;
}

int layer_unit_height(const struct conv_filter *filter) {
    return filter->method == CONV_STRASSEN ? 2 : layer_unit_width(filter);
}

/* Whole units are computed, even where they overhang the output. */
static struct range before_pool(const struct conv_filter *filter, int side, struct range outputs) {
    int scale = filter->shape.pool ? 2 : 1;
    return (struct range){outputs.first * scale, (int)round_up(outputs.end, side) * scale};
}

struct range layer_rows_read(const struct layer *layer, struct range rows) {
    rows = positions_read(&layer->filter->shape.y,
                          before_pool(layer->filter, layer_unit_height(layer->filter), rows));
    return layer->stem ? positions_read(&layer->stem->shape.y, rows) : rows;
}

struct range layer_columns_read(const struct layer *layer, struct range columns) {
    columns = positions_read(&layer->filter->shape.x,
                             before_pool(layer->filter, layer_unit_width(layer->filter), columns));
    return layer->stem ? positions_read(&layer->stem->shape.x, columns) : columns;
}

static size_t panel_count(const struct conv_filter *filter) {
    return (size_t)filter->groups * filter->group_panels;
}

static size_t first_vector(const struct conv_filter *filter, size_t panel) {
    int channel = filter_panel_place(filter, (int)panel, filter->panel_width).packed_channel;
    return min_int(channel, filter->padded_out) / kernel_table(filter->tier)->lanes;
}

static size_t most_vectors(const struct conv_filter *filter, size_t parts) {
    size_t panels = panel_count(filter), most = 0;
    for (size_t part = 0; part < parts; part++)
        most = max_size(most, first_vector(filter, panels * (part + 1) / parts) -
                                  first_vector(filter, panels * part / parts));
    return most;
}

/* Roughly the slowest thread's cycles, if the threads divide the panels into that many parts and
 * the units among those that share a part. */
static double cycles_in_parts(const struct layer_plan *plan, size_t threads, size_t parts) {
    /* For a vector's multiplication, a weight, a float from another core's cache, and a cache line
     * that two cores write. */
    const double multiply = 0.5, fetch = 0.3, transfer = 0.6, contend = 100;
    const struct layer *layer = &plan->layer;
    const struct conv_filter *filter = layer->filter;
    double units = (double)divide_up(plan->units, threads / parts), pixels = units;
    double depth = (double)shape_depth(&filter->shape), products = units * depth;
    double inputs = units * filter->shape.in_channels;
    if (filter->method == CONV_DEPTHWISE) {
        const struct conv_axis *y = &filter->shape.y;
        double rows = units * y->stride + (parts < threads ? axis_reach(y) - y->stride : 0);
        double filling = layer->stem ? (double)shape_depth(&layer->stem->shape) : 4;
        pixels *= layer->output.width;
        products = pixels * depth + rows * layer->in_width * filling;
        inputs = pixels * filter->shape.in_channels / (double)parts;
        depth += filling;
    } else if (filter->method == CONV_STRASSEN) {
        pixels *= 2;
        depth *= STRASSEN_PRODUCTS / 4.;
        products = units * depth;
        inputs *= 2;
    } else if (filter->method != CONV_DIRECT) {
        int side = winograd_side(filter->method), points = (side + 2) * (side + 2);
        pixels *= side * side;
        depth *= points / 9.;
        products = units * depth;
        inputs *= points;
    }
    /* A thread with rows of its own finds them in its own cache. */
    double shared = inputs * transfer * (filter->groups > 1 ? 2 / (double)parts : 1);
    if (layer->output.stride % CACHE_LINE_FLOATS || filter->groups > 1) shared += pixels * contend;
    double weights = depth * kernel_table(filter->tier)->lanes * fetch;
    return (double)most_vectors(filter, parts) * overlapped(products * multiply, weights) +
           shared * (1 - 1 / (double)parts);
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
    size_t parts = best_parts(plan, threads), sharers = threads / parts, most;
    plan->group_step = 1;
    if (filter->method == CONV_DEPTHWISE) {
        /* The rows that two tasks both read are then a few hundredths of them. */
        most = (size_t)24 * axis_reach(&filter->shape.y);
        size_t panels = panel_count(filter);
        parts = min_size(round_up(divide_up(panels, plan->ring.task_panels), parts), panels);
    } else {
        most = winograd_side(filter->method) ? plan->winograd.task_tiles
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
    size_t pixels = filter->method == CONV_DEPTHWISE
                        ? plan->units * layer->output.width
                        : round_up(plan->units, TILE_ROWS) * layer_unit_height(filter) *
                              layer_unit_width(filter);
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
    int side = layer_unit_height(filter), rows = layer->rows.end - layer->rows.first;
    struct layer_plan plan = {
        .layer = *layer,
        .first_unit_row = layer->rows.first / side,
        .units_down = (int)divide_up(rows, side),
        .units_across =
            by_rows ? 1 : (int)divide_up(layer->output.width, layer_unit_width(filter))};
    if (by_rows && layer->chosen_count) plan.layer.chosen = NULL;
    plan.units = plan.layer.chosen ? layer->chosen_count
                                   : (size_t)layer->batch * plan.units_down * plan.units_across;
    if (!plan.units) return;
    layer_find_room(&plan);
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
