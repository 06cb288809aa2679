/* The direct method's products, and its tasks. */
#include "runtime/cpu/simd/direct.h"

#include "runtime/cpu/simd/epilogue.h"
#include "runtime/cpu/simd/tile.h"

/* All of the patches, times one panel. */
struct product {
    const float *const *table;
    const size_t *indices;
    size_t table_stride, run_depth;
    size_t skipped; /* floats of each run, which are other groups' */
    int count, runs;
    const float *panel, *bias;
    struct fetch fetch; /* of the next panel */
    int channel;
    int last_lanes;       /* in use, of the last vector */
    struct target target; /* from the panel's first channel */
    struct epilogue epilogue;
};

INLINE void add_residual(int rows, int vectors, int last_lanes, const struct target *target,
                         const size_t *indices, vec sums[]) {
    UNROLL_ALL
    for (int r = 0; r < rows; r++) {
        const float *from = target->residual + indices[r] * target->residual_stride;
        UNROLL
        for (int v = 0; v < vectors; v++, from += LANES)
            sums[r * vectors + v] += vec_load_upto(from, v + 1 < vectors ? LANES : last_lanes);
    }
}

INLINE void store_tile(int rows, int vectors, int last_lanes, const struct target *target,
                       const size_t *indices, const vec sums[]) {
    float *output = target->output;
    size_t pixel_stride = target->pixel_stride, vector_stride = target->vector_stride;
    UNROLL_ALL
    for (int r = 0; r < rows; r++) {
        float *to = output + indices[r] * pixel_stride;
        UNROLL
        for (int v = 0; v < vectors; v++, to += vector_stride)
            vec_store_upto(to, sums[r * vectors + v], v + 1 < vectors ? LANES : last_lanes);
    }
}

INLINE void multiply_tile(int rows, int vectors, struct product *product, int pixel) {
    struct tile tile;
    tile_start(&tile, rows, vectors, product->bias);
    const float *const *table = product->table + pixel;
    const float *panel = product->panel, *upcoming = fetch_start(&product->fetch);
    size_t depth = product->run_depth;
    for (int run = product->runs; run; run--) {
        const float *left[TALL_TILE_ROWS];
        UNROLL_ALL
        for (int r = 0; r < rows; r++) left[r] = table[r] + product->skipped;
        tile_multiply(&tile, rows, vectors, left, panel, depth, &upcoming, product->fetch.step);
        table += product->table_stride;
        panel += depth * vectors * LANES;
    }
    product->fetch.at = upcoming - product->fetch.panels;

    const struct epilogue *epilogue = &product->epilogue;
    const struct target *target = &product->target;
    const size_t *indices = product->indices + pixel;
    int lanes = product->last_lanes;
    if (epilogue->adds_first) add_residual(rows, vectors, lanes, target, indices, tile.sum);
    epilogue_activate(epilogue, rows * vectors, tile.sum);
    epilogue_scale(epilogue, product->channel, rows, vectors, tile.sum);
    if (epilogue->adds_last) add_residual(rows, vectors, lanes, target, indices, tile.sum);
    if (lanes >= LANES)
        store_tile(rows, vectors, LANES, target, indices, tile.sum);
    else
        store_tile(rows, vectors, lanes, target, indices, tile.sum);
}

/* Rows past the last pixel repeat it, and are stored again. */
INLINE void multiply_panel(int vectors, struct product *product) {
    FOR_EACH_TILE(product->count, multiply_tile, vectors, product);
}

static __attribute__((noinline)) void multiply(int vectors, struct product *product) {
    WITH_CONSTANT_VECTORS(vectors, multiply_panel, product);
}

static void repeat_last(struct patches *patches, size_t table_stride) {
    int count = patches->count;
    const float **table = patches->table + count;
    for (int run = 0; run < patches->room->runs; run++, table += table_stride)
        for (int r = 0; r < TALL_TILE_ROWS; r++) table[r] = table[-1];
    for (int r = 0; r < TALL_TILE_ROWS; r++)
        patches->indices[count + r] = patches->indices[count - 1];
}

void TIERED(patches_multiply)(struct patches *patches, struct range panels,
                              const struct target *target) {
    const struct conv_filter *filter = patches->filter;
    const struct patch_room *room = patches->room;
    struct product product = {.table = patches->table,
                              .indices = patches->indices,
                              .table_stride = room->pixels + TALL_TILE_ROWS,
                              .run_depth = (size_t)room->run_taps * filter->group_in,
                              .count = patches->count,
                              .runs = room->runs,
                              .target = *target,
                              .epilogue = epilogue_of(filter)};
    repeat_last(patches, product.table_stride);
    size_t depth = product.runs * product.run_depth;
    product.fetch = fetch_for(filter, depth, 1, patches->count);
    for (int panel = panels.first; panel < panels.end; panel++) {
        struct panel_place place = filter_panel_place(filter, panel, PANEL_WIDTH);
        int vectors = (int)divide_up(place.channels, LANES);
        product.channel = place.channel;
        product.skipped = place.first_input;
        product.panel = filter_panels(filter) + place.packed_channel * depth;
        product.fetch.at = (place.packed_channel + (size_t)vectors * LANES) * depth;
        product.bias = filter->data + place.channel;
        product.last_lanes = target->is_padded ? LANES : place.channels - (vectors - 1) * LANES;
        product.target.output = target->output + (place.channel - target->first_channel) *
                                                     target->vector_stride / LANES;
        if (target->residual) product.target.residual = target->residual + place.channel;
        multiply(vectors, &product);
    }
}

/* A span's two rows follow one another in the scratch memory. */
static void convolve_and_pool(const struct layer_plan *plan, struct layer_task task,
                              struct patches *patches, float *unpooled) {
    const struct map *output = &plan->layer.output;
    size_t channels = output->channels;
    for (struct layer_task rest = task; rest.first < rest.end;) {
        struct span span = layer_take_span(plan, &rest);
        for (int y = 2 * span.y; y < 2 * span.y + 2; y++) TIERED(patches_add)
        (patches, (struct span){span.item, y, 2 * span.x, 2 * span.count}, patches->count);
    }
    TIERED(patches_multiply)(patches, task.panels, &(struct target){unpooled, channels, LANES});
    int first = filter_panel_place(patches->filter, task.panels.first, PANEL_WIDTH).channel;
    int end = filter_panel_place(patches->filter, task.panels.end, PANEL_WIDTH).channel;
    while (task.first < task.end) {
        struct span span = layer_take_span(plan, &task);
        float *to = map_pixel(output, span.item, span.y, span.x);
        size_t below = 2 * channels * span.count;
        for (int i = 0; i < span.count; i++, to += output->stride, unpooled += 2 * channels) {
            for (int c = first; c < end; c += LANES) {
                const float *from = unpooled + c;
                vec best = vec_load_upto(from, end - c);
                best = vec_max(best, vec_load_upto(from + channels, end - c));
                best = vec_max(best, vec_load_upto(from + below, end - c));
                best = vec_max(best, vec_load_upto(from + below + channels, end - c));
                vec_store_upto(to + c, best, end - c);
            }
        }
        unpooled += below;
    }
}

void TIERED(direct_task)(const void *context, size_t number, float *scratch) {
    const struct layer_plan *plan = context;
    const struct layer *layer = &plan->layer;
    const struct map *output = &layer->output;
    struct layer_task task = layer_find_task(plan, number);
    struct patches patches;
    TIERED(patches_start)(&patches, layer->filter, plan, scratch);
    if (layer->filter->shape.pool) {
        convolve_and_pool(plan, task, &patches, scratch + plan->patches.floats);
        return;
    }
    while (task.first < task.end) {
        struct span span = layer_take_span(plan, &task);
        TIERED(patches_add)(&patches, span, map_index(output, span.item, span.y, span.x));
    }
    struct target target = {output->data, output->stride, LANES, .residual = layer->residual,
                            .residual_stride = layer->residual_stride};
    TIERED(patches_multiply)(&patches, task.panels, &target);
}
