/* The direct method's products, and its tasks. */
#include "runtime/cpu/simd/direct.h"

#include "runtime/cpu/simd/product.h"

/* All of the patches, times one panel. */
struct product {
    struct runs left;
    int count;
    const float *panel, *bias;
    struct fetch fetch; /* of the next panel */
    struct finish finish;
};

INLINE void multiply_tile(int rows, int vectors, struct product *product, int pixel) {
    struct tile tile;
    tile_start(&tile, rows, vectors, product->bias);
    fetch_residual(rows, vectors, &product->finish, pixel);
    add_runs_times(&tile, rows, vectors, &product->left, pixel, product->panel, &product->fetch);
    finish_tile(rows, vectors, &product->finish, pixel, tile.sum);
}

/* Rows past the last pixel repeat it, and are stored again. */
INLINE void multiply_panel(int vectors, struct product *product) {
    FOR_EACH_TILE(product->count, multiply_tile, vectors, product);
}

/* A shallow tile spends as long on asking what to do as on a few steps of its sums. So the usual
 * case has a copy of its own, in which the answers are constants. */
static bool is_usual(int vectors, const struct product *product) {
    const struct finish *finish = &product->finish;
    return vectors == PANEL_VECTORS && product->left.count == 1 && !product->left.skipped &&
           finish->last_lanes == LANES && !finish->target.residual && !finish->epilogue.scale;
}

static __attribute__((noinline)) void multiply_usual(const struct product *given) {
    struct product product = *given;
    product.left.count = 1;
    product.left.skipped = 0;
    product.finish.last_lanes = LANES;
    product.finish.target.residual = product.finish.epilogue.scale = NULL;
    product.finish.epilogue.adds_first = product.finish.epilogue.adds_last = false;
    multiply_panel(PANEL_VECTORS, &product);
}

static __attribute__((noinline)) void multiply(int vectors, struct product *product) {
    WITH_CONSTANT_VECTORS(vectors, multiply_panel, product);
}

void TIERED(patches_multiply)(struct patches *patches, struct range panels,
                              const struct target *target) {
    const struct conv_filter *filter = patches->filter;
    size_t depth = shape_depth(&filter->shape);
    struct product product = {.left = runs_of(patches),
                              .count = patches->count,
                              .fetch = fetch_for(filter, depth, patches->count)};
    TIERED(patches_repeat_last)(patches);
    size_t skipped = filter->panel_floats - depth * filter->padded_out; /* Strassen's extra ones */
    for (int panel = panels.first; panel < panels.end; panel++) {
        struct panel_place place = filter_panel_place(filter, panel, PANEL_WIDTH);
        int vectors = (int)divide_up(place.channels, LANES);
        size_t at = skipped + place.packed_channel * depth;
        product.left.skipped = place.first_input;
        product.panel = filter_panels(filter) + at;
        product.fetch.at = at + depth * vectors * LANES;
        product.bias = filter->data + place.channel;
        product.finish = finish_of(patches, place, target);
        if (is_usual(vectors, &product))
            multiply_usual(&product);
        else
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
    struct panel_place last = filter_panel_place(patches->filter, task.panels.end - 1, PANEL_WIDTH);
    int end = last.channel + last.channels;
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
    struct target target = layer_target(layer);
    TIERED(patches_multiply)(&patches, task.panels, &target);
}
