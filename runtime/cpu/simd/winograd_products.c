/* The matrix products of Winograd's method. */
#include "runtime/cpu/simd/tile.h"
#include "runtime/cpu/simd/winograd.h"

struct product {
    const float *inputs, *panel;
    struct fetch fetch; /* the weights are too large for L2, so the next panel is fetched */
    float *products;
    size_t depth, tile_stride;
    int tiles;
};

/* Rows past the last tile repeat it. */
INLINE void multiply_tile(int rows, int vectors, struct product *product, int first) {
    const float *left[TALL_TILE_ROWS];
    size_t offsets[TALL_TILE_ROWS];
    UNROLL_ALL
    for (int r = 0; r < rows; r++) {
        offsets[r] = min_int(first + r, product->tiles - 1) * product->tile_stride;
        left[r] = product->inputs + offsets[r];
    }
    struct tile tile;
    tile_start(&tile, rows, vectors, NULL);
    const float *upcoming = fetch_start(&product->fetch);
    tile_multiply(&tile, rows, vectors, left, product->panel, product->depth, &upcoming,
                  product->fetch.step);
    product->fetch.at = upcoming - product->fetch.panels;
    UNROLL_ALL
    for (int i = 0; i < rows * vectors; i++)
        vec_store(product->products + offsets[i / vectors] + (size_t)(i % vectors) * LANES,
                  tile.sum[i]);
}

INLINE void multiply_panel(int vectors, struct product product) {
    FOR_EACH_TILE(product.tiles, multiply_tile, vectors, &product);
}

/* The products leave the memory idle, so they fetch the rows that the next transforms will touch:
 * this task's output, and the input of the task after it. */
struct lookahead {
    const float *rows[2 * MAX_WINOGRAD_IN];
    int count;
    size_t done, step, floats;
};

/* As with the weights, a fetch must stay in its map. */
static void add_row(struct lookahead *ahead, const struct map *map, int batch, struct place at) {
    size_t first = map_index(map, at.item, at.y, at.x) * map->stride;
    size_t end = (size_t)batch * map->held_rows * map->width * map->stride;
    if (first + ahead->floats <= end) ahead->rows[ahead->count++] = map->data + first;
}

static struct lookahead look_ahead(const struct winograd_work *work, int side) {
    const struct layer *layer = work->layer;
    const struct winograd_task *task = &work->task;
    struct place first = task->places[0], last = task->places[task->count - 1];
    struct lookahead ahead = {.floats = (size_t)task->count * side * layer->input.channels};
    size_t panels = task->panels.end - task->panels.first;
    ahead.step = divide_up(ahead.floats, panels * (side + 2) * (side + 2));
    if (layer->chosen || layer->stem || layer->filter->groups > 1) return ahead;
    for (int y = 0; y <= side; y++)
        add_row(&ahead, &layer->input, layer->batch,
                (struct place){last.item, last.y * side + y, last.x * side});
    for (int y = 0; !layer->filter->shape.pool && y < side; y++)
        add_row(&ahead, &layer->output, layer->batch,
                (struct place){first.item, first.y * side + y, first.x * side});
    return ahead;
}

INLINE void fetch_some(struct lookahead *ahead) {
    size_t end = min_size(ahead->done + ahead->step, ahead->floats);
    for (; ahead->done < end; ahead->done += CACHE_LINE_FLOATS)
        for (int i = 0; i < ahead->count; i++)
            __builtin_prefetch(ahead->rows[i] + ahead->done, 0, 2);
}

void TIERED(winograd_multiply)(const struct winograd_work *work, int side) {
    int points = (side + 2) * (side + 2);
    struct lookahead ahead = look_ahead(work, side);
    const struct conv_filter *filter = work->layer->filter;
    struct range panels = work->task.panels;
    size_t depth = filter->group_in, point_floats = depth * filter->padded_out;
    struct product product = {.depth = depth,
                              .tile_stride = work->room.tile_stride,
                              .fetch = fetch_for(filter, depth, work->task.count),
                              .tiles = work->task.count};
    size_t count = panels.end - panels.first;
    size_t lead = panels_ahead(depth * min_int(PANEL_WIDTH, filter->padded_group_out));
    const float *weights = filter_panels(filter);
    size_t fetched = lead / count * point_floats;
    int fetched_panel = panels.first + (int)(lead % count);
    float *products = work->points;
    for (int point = 0; point < points; point++) {
        /* In this order, a group overwrites what the one before has stored past its channels. */
        for (int panel = panels.first; panel < panels.end; panel++) {
            struct panel_place place = filter_panel_place(filter, panel, PANEL_WIDTH);
            fetch_some(&ahead);
            product.inputs =
                products + work->room.point_stride + (place.first_input - work->task.inputs.first);
            product.panel = weights + place.packed_channel * depth;
            product.fetch.at =
                fetched +
                filter_panel_place(filter, fetched_panel, PANEL_WIDTH).packed_channel * depth;
            product.products = products + (place.channel - work->task.channels.first);
            WITH_CONSTANT_VECTORS((place.channels + LANES - 1) / LANES, multiply_panel, product);
            if (++fetched_panel < panels.end) continue;
            fetched_panel = panels.first;
            fetched += point_floats;
        }
        weights += point_floats;
        products += work->room.point_stride;
    }
}
