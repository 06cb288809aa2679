/* Runs layers one after another, in one of three ways:
 *   - whole, a few items at a time, between two buffers;
 *   - in bands of rows, each layer pulling what it needs from the one before;
 *   - only where the output is wanted, which is traced back through the layers first. */
#include "runtime/cpu/layer.h"

#include <string.h>

/* A thread's scratch memory then stays in place, and in its cache, from one chain to the next. */
enum { THREAD_FLOATS_STEP = 1 << 17 };

struct stage {
    struct layer layer;
    int band_rows;          /* the most that it computes at once */
    int held_end;           /* of the rows that its output holds */
    int ring_rows;          /* that its output holds, if it is a band */
    uint32_t *chosen_units; /* room for them all */
};

struct chain_plan {
    const struct conv_chain *chain;
    struct stage stages[CONV_MAX_CHAIN];
    int count;
    bool is_banded;
    int items_at_once;
    float *thread_scratch;
    size_t thread_floats;
    uint8_t *masks[2];
    size_t bytes; /* of the scratch memory that has been given out */
};

static size_t row_floats(const struct map *map) {
    return (size_t)map->width * map->stride;
}

static size_t item_floats(const struct map *map) {
    return map->height * row_floats(map);
}

static struct map whole_map(int height, int width, int channels) {
    return (struct map){NULL, height, width, channels, .held_rows = height, .stride = channels};
}

static struct map map_after(const struct conv_filter *filter, const struct map *input) {
    const struct conv_shape *shape = &filter->shape;
    return whole_map(conv_output_height(shape, input->height),
                     conv_output_width(shape, input->width), shape->out_channels);
}

static void list_stages(struct chain_plan *plan) {
    const struct conv_chain *chain = plan->chain;
    struct map input = whole_map(chain->height, chain->width, chain->filters[0]->shape.in_channels);
    input.has_planes = chain->has_planes;
    if (chain->input_stride) input.stride = chain->input_stride;
    int i = 0;
    do {
        struct layer layer = {.input = input};
        if (i + 1 < chain->length && conv_is_stem(chain->filters[i], chain->filters[i + 1])) {
            layer.stem = chain->filters[i++];
            input = map_after(layer.stem, &input);
        }
        layer.filter = chain->filters[i];
        layer.in_height = input.height;
        layer.in_width = input.width;
        layer.output = input = map_after(layer.filter, &input);
        plan->stages[plan->count++] = (struct stage){layer};
    } while (++i < chain->length);
    struct layer *last = &plan->stages[plan->count - 1].layer;
    last->residual_stride = chain->residual_stride ? chain->residual_stride : last->output.stride;
    if (chain->output_stride) last->output.stride = chain->output_stride;
}

static struct range within(struct range range, int length) {
    return (struct range){min_int(max_int(range.first, 0), length), min_int(range.end, length)};
}

static int rows_read(const struct layer *layer, int rows) {
    struct range read = layer_rows_read(layer, (struct range){0, rows});
    return read.end - read.first;
}

/* From the last stage back, since each one's band must hold what the next reads at once. Returns
 * the floats in all of them. */
static size_t size_bands(struct chain_plan *plan) {
    size_t total = 0;
    int asked = plan->stages[plan->count - 1].layer.output.height;
    for (struct stage *stage = &plan->stages[plan->count - 1]; stage > plan->stages; stage--) {
        const struct layer *layer = &stage->layer;
        int side = layer_unit_height(layer->filter);
        size_t fitting = plan->chain->band_bytes / sizeof(float) / row_floats(&layer->input);
        int step = rows_read(layer, 2 * side) - rows_read(layer, side);
        stage->band_rows =
            side * (int)max_size(1, min_size(fitting / step, divide_up(asked, side)));
        /* A stride may skip rows, and the stage before finishes the unit that it has begun. */
        asked = rows_read(layer, stage->band_rows) + layer->filter->shape.y.stride +
                layer_unit_height(stage[-1].layer.filter);
        asked = min_int(asked, layer->input.height);
        stage[-1].ring_rows = asked;
        total += asked * row_floats(&layer->input);
    }
    plan->stages->band_rows = (int)round_up(asked, layer_unit_height(plan->stages->layer.filter));
    return total;
}

static void *take(struct chain_plan *plan, size_t bytes) {
    char *scratch = plan->chain->scratch;
    size_t offset = plan->bytes;
    plan->bytes += round_up(bytes, KERNEL_ALIGNMENT);
    return scratch ? scratch + offset : NULL;
}

static void place_maps(struct chain_plan *plan) {
    const struct conv_chain *chain = plan->chain;
    size_t largest[2] = {0, 0};
    for (int i = 0; i + 1 < plan->count; i++)
        largest[i % 2] = max_size(largest[i % 2], item_floats(&plan->stages[i].layer.output));
    size_t floats = max_size(largest[0], largest[1]); /* none, for a chain of one layer */
    size_t fitting = floats ? chain->band_bytes / sizeof(float) / floats : (size_t)chain->batch;
    /* Groups of one size, so that the last is not a lone item. */
    size_t groups = divide_up(chain->batch, max_size(fitting, 1));
    plan->items_at_once = (int)divide_up(chain->batch, groups);
    plan->is_banded = !fitting && !chain->wanted && size_bands(plan) < largest[0] + largest[1];

    float *buffers[2] = {NULL, NULL};
    for (int i = 0; i < 2 && !plan->is_banded; i++)
        buffers[i] = take(plan, largest[i] * plan->items_at_once * sizeof(float));
    for (int i = 0; i + 1 < plan->count; i++) {
        struct map *map = &plan->stages[i].layer.output;
        if (plan->is_banded) map->held_rows = plan->stages[i].ring_rows;
        map->data = plan->is_banded ? take(plan, map->held_rows * row_floats(map) * sizeof(float))
                                    : buffers[i % 2];
        plan->stages[i + 1].layer.input = *map;
    }
}

static void place_masks(struct chain_plan *plan) {
    size_t most_pixels = 0;
    for (int i = 0; i < plan->count; i++) {
        const struct map *output = &plan->stages[i].layer.output;
        size_t pixels = (size_t)output->height * output->width;
        plan->stages[i].chosen_units = take(plan, pixels * sizeof(uint32_t));
        most_pixels = max_size(most_pixels, pixels);
    }
    for (int i = 0; i < 2; i++) plan->masks[i] = take(plan, most_pixels);
}

static void make_plan(const struct conv_chain *chain, struct chain_plan *plan) {
    plan->chain = chain;
    plan->count = 0;
    plan->bytes = 0;
    list_stages(plan);
    size_t thread_floats = 0;
    for (int i = 0; i < plan->count; i++)
        thread_floats =
            max_size(thread_floats, layer_find_room(&(struct layer_plan){plan->stages[i].layer}));
    plan->thread_floats = round_up(thread_floats, THREAD_FLOATS_STEP);
    plan->thread_scratch = take(plan, plan->thread_floats * chain->team.threads * sizeof(float));
    place_maps(plan);
    if (chain->wanted) place_masks(plan);
    struct layer *last = &plan->stages[plan->count - 1].layer;
    size_t sums = (size_t)plan->items_at_once * last->output.height * last->output.channels;
    if (chain->means) last->row_sums = take(plan, sums * sizeof(float));
}

static bool has_any(const uint8_t *mask, int width, struct range rows, struct range columns) {
    for (int y = rows.first; y < rows.end; y++)
        for (int x = columns.first; x < columns.end; x++)
            if (mask[(size_t)y * width + x]) return true;
    return false;
}

/* Lists the units that hold a wanted pixel. Unless `read` is NULL, marks there what they read. */
static void choose_units(struct stage *stage, const uint8_t *wanted, uint8_t *read) {
    struct layer *layer = &stage->layer;
    const struct map *input = &layer->input;
    int height = layer_unit_height(layer->filter), width = layer_unit_width(layer->filter);
    uint32_t unit = 0;
    layer->chosen = stage->chosen_units;
    if (read) memset(read, 0, (size_t)input->height * input->width);
    for (int y = 0; y < layer->output.height; y += height) {
        struct range rows = within((struct range){y, y + height}, layer->output.height);
        struct range in_rows = within(layer_rows_read(layer, rows), input->height);
        for (int x = 0; x < layer->output.width; x += width, unit++) {
            struct range columns = within((struct range){x, x + width}, layer->output.width);
            if (!has_any(wanted, layer->output.width, rows, columns)) continue;
            stage->chosen_units[layer->chosen_count++] = unit;
            struct range in_columns = within(layer_columns_read(layer, columns), input->width);
            for (int row = in_rows.first; read && row < in_rows.end; row++)
                memset(read + (size_t)row * input->width + in_columns.first, 1,
                       in_columns.end - in_columns.first);
        }
    }
}

static void trace_wanted(struct chain_plan *plan) {
    const uint8_t *wanted = plan->chain->wanted;
    for (int i = plan->count - 1; i >= 0; i--) {
        choose_units(&plan->stages[i], wanted, i ? plan->masks[i % 2] : NULL);
        wanted = plan->masks[i % 2];
    }
}

static void run_rows(const struct chain_plan *plan, struct stage *stage, struct range rows) {
    stage->layer.rows = rows;
    layer_run(&stage->layer, plan->chain->team, plan->thread_scratch, plan->thread_floats);
}

/* Computes the stage's output up to that row. */
static void pull_rows(struct chain_plan *plan, struct stage *stage, int end) {
    const struct layer *layer = &stage->layer;
    int side = layer_unit_height(layer->filter);
    while (stage->held_end < end) {
        /* Bands of one size, since a sliver would not occupy the threads. */
        size_t left = end - stage->held_end;
        int count = (int)round_up(divide_up(left, divide_up(left, stage->band_rows)), side);
        struct range rows =
            within((struct range){stage->held_end, stage->held_end + count}, layer->output.height);
        if (stage > plan->stages)
            pull_rows(plan, stage - 1,
                      min_int(layer_rows_read(layer, rows).end, layer->input.height));
        run_rows(plan, stage, rows);
        stage->held_end = rows.end;
    }
}

static void find_means(const struct layer *layer, float *restrict means) {
    const struct map *map = &layer->output;
    const float *sums = layer->row_sums;
    size_t channels = map->channels;
    float pixels = (float)map->height * (float)map->width;
    for (int item = 0; item < layer->batch; item++, means += channels) {
        memset(means, 0, channels * sizeof *means);
        for (int y = 0; y < map->height; y++, sums += channels)
            for (size_t c = 0; c < channels; c++) means[c] += sums[c];
        for (size_t c = 0; c < channels; c++) means[c] /= pixels;
    }
}

static void run_items(struct chain_plan *plan, int first, int count) {
    const struct conv_chain *chain = plan->chain;
    struct stage *last = &plan->stages[plan->count - 1];
    struct map *input = &plan->stages->layer.input;
    struct map *output = &last->layer.output;
    size_t skipped = (size_t)first * output->height * output->width;
    input->data = (float *)chain->input + first * item_floats(input);
    output->data = chain->output + skipped * output->stride;
    if (chain->residual)
        last->layer.residual = chain->residual + skipped * last->layer.residual_stride;
    if (chain->gate) plan->stages->layer.gate = chain->gate + (size_t)first * input->channels;
    for (struct stage *stage = plan->stages; stage <= last; stage++) {
        stage->layer.batch = count;
        stage->held_end = 0;
        if (!plan->is_banded) run_rows(plan, stage, (struct range){0, stage->layer.output.height});
    }
    if (plan->is_banded) pull_rows(plan, last, output->height);
    if (chain->means) find_means(&last->layer, chain->means + (size_t)first * output->channels);
}

size_t conv_scratch_bytes(const struct conv_chain *chain) {
    struct conv_chain unplaced = *chain;
    struct chain_plan plan;
    unplaced.scratch = NULL;
    make_plan(&unplaced, &plan);
    return plan.bytes;
}

void conv_run(const struct conv_chain *chain) {
    struct chain_plan plan;
    make_plan(chain, &plan);
    if (chain->wanted) trace_wanted(&plan);
    for (int first = 0; first < chain->batch; first += plan.items_at_once)
        run_items(&plan, first, min_int(plan.items_at_once, chain->batch - first));
}
