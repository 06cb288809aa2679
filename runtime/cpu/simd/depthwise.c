/* Convolutions in which a vector of output channels reads only the same vector of the input: the
 * depthwise ones, and those with small groups. The input's rows are first copied into a ring for
 * each vector, between zeros, so the sums have no edges to mind. A stem computes its rows straight
 * into the rings. */
#include "runtime/cpu/simd/direct.h"
#include "runtime/cpu/simd/epilogue.h"
#include "runtime/cpu/simd/lanes.h"

enum { MAX_TAP_ROWS = 64 };

/* One row of the output, for one vector of channels. */
struct row {
    const float *lines[MAX_TAP_ROWS]; /* of the input; those that are padding are left out */
    const float *weights[MAX_TAP_ROWS];
    int line_count;
    size_t ring_offset, weight_offset; /* of the vector, from those */
    struct conv_axis x;
    int group_in, width, channel, lanes;
    const float *bias, *residual;
    float *output, *sum;
    size_t output_stride, residual_stride;
    struct epilogue epilogue;
};

/* Each value is loaded once, for all of the sums that it is a tap of. */
INLINE void add_line(int size, int stride, const float *line, const float *weights,
                     const ivec *sources, vec sums[]) {
    vec weight[7];
    UNROLL
    for (int tap = 0; tap < size; tap++) weight[tap] = vec_load(weights + (size_t)tap * LANES);
    UNROLL_ALL
    for (int i = 0; i < (DEPTHWISE_PIXELS - 1) * stride + size; i++) {
        vec value = vec_load(line + (size_t)i * LANES);
        value = sources ? vec_permute(value, *sources) : vec_held(value);
        UNROLL
        for (int tap = 0; tap < size; tap++) {
            int pixel = (i - tap) / stride;
            if (i >= tap && (i - tap) % stride == 0 && pixel < DEPTHWISE_PIXELS)
                sums[pixel] = vec_fma(value, weight[tap], sums[pixel]);
        }
    }
}

INLINE void add_any_line(const struct conv_axis *x, const float *line, const float *weights,
                         vec sums[]) {
    for (int tap = 0; tap < x->size; tap++, line += (size_t)x->dilation * LANES, weights += LANES) {
        UNROLL
        for (int i = 0; i < DEPTHWISE_PIXELS; i++)
            sums[i] =
                vec_fma(vec_load(line + (size_t)i * x->stride * LANES), vec_load(weights), sums[i]);
    }
}

INLINE void add_grouped_line(int stride, int inputs, const float *line, const float *weights,
                             vec sums[]) {
    ivec sources = (ivec){EACH_LANE(OWN_LANE, 0)} & -inputs;
    for (int in = 0; in < inputs; in++, sources += 1, weights += (size_t)3 * LANES)
        add_line(3, stride, line, weights, &sources, sums);
}

INLINE void add_residual(const struct row *row, int x, vec sums[]) {
    UNROLL
    for (int i = 0; i < DEPTHWISE_PIXELS; i++)
        if (x + i < row->width)
            sums[i] += vec_load_upto(row->residual + (x + i) * row->residual_stride, row->lanes);
}

/* A size of 0 stands for any. */
INLINE void convolve_row(int size, int stride, bool is_grouped, const struct row *row) {
    const struct epilogue *epilogue = &row->epilogue;
    size_t offset = row->ring_offset, output_stride = row->output_stride;
    int width = row->width, lanes = row->lanes;
    float *output = row->output;
    vec total = vec_splat(0);
    for (int x = 0; x < width; x += DEPTHWISE_PIXELS) {
        vec sums[DEPTHWISE_PIXELS];
        UNROLL
        for (int i = 0; i < DEPTHWISE_PIXELS; i++) sums[i] = vec_load(row->bias);
        for (int y = 0; y < row->line_count; y++) {
            const float *line = pointer_held(row->lines[y] + offset);
            const float *weights = pointer_held(row->weights[y] + row->weight_offset);
            if (is_grouped)
                add_grouped_line(stride, row->group_in, line, weights, sums);
            else if (size)
                add_line(size, stride, line, weights, NULL, sums);
            else
                add_any_line(&row->x, line, weights, sums);
        }
        offset += (size_t)DEPTHWISE_PIXELS * stride * LANES;
        if (epilogue->adds_first) add_residual(row, x, sums);
        epilogue_activate(epilogue, DEPTHWISE_PIXELS, sums);
        epilogue_scale(epilogue, row->channel, DEPTHWISE_PIXELS, 1, sums);
        if (epilogue->adds_last) add_residual(row, x, sums);
        if (lanes >= LANES && x + DEPTHWISE_PIXELS <= width) {
            UNROLL
            for (int i = 0; i < DEPTHWISE_PIXELS; i++, output += output_stride)
                vec_store(output, sums[i]);
            if (row->sum)
                total +=
                    ((sums[0] + sums[1]) + (sums[2] + sums[3])) + (sums[4] + sums[5] + sums[6]);
            continue;
        }
        UNROLL
        for (int i = 0; i < DEPTHWISE_PIXELS; i++, output += output_stride) {
            if (x + i >= width) break;
            vec_store_upto(output, sums[i], lanes);
            total += sums[i];
        }
    }
    if (row->sum) vec_store_upto(row->sum, total, lanes);
}

typedef void row_fn(const struct row *row);

#define ROW_KERNEL(name, size, stride, is_grouped)                                                 \
    static void name(const struct row *row) {                                                      \
        convolve_row(size, stride, is_grouped, row);                                               \
    }
ROW_KERNEL(row_of_3, 3, 1, false)
ROW_KERNEL(row_of_5, 5, 1, false)
ROW_KERNEL(row_of_7, 7, 1, false)
ROW_KERNEL(strided_row_of_3, 3, 2, false)
ROW_KERNEL(strided_row_of_5, 5, 2, false)
ROW_KERNEL(grouped_row, 3, 1, true)
ROW_KERNEL(strided_grouped_row, 3, 2, true)
ROW_KERNEL(any_row, 0, row->x.stride, false)

static row_fn *row_kernel(const struct conv_filter *filter) {
    static row_fn *const plain[2][8] = {{[3] = row_of_3, [5] = row_of_5, [7] = row_of_7},
                                        {[3] = strided_row_of_3, [5] = strided_row_of_5}};
    const struct conv_axis *x = &filter->shape.x;
    if (filter->group_in > 1) return x->stride == 1 ? grouped_row : strided_grouped_row;
    bool is_plain = x->dilation == 1 && x->stride <= 2 && x->size < 8;
    return is_plain && plain[x->stride - 1][x->size] ? plain[x->stride - 1][x->size] : any_row;
}

struct work {
    const struct layer_plan *plan;
    struct range panels;
    float *rings, *patch_scratch;
    int item;
};

static struct range channels_of(const struct work *work, int panel) {
    return (struct range){panel * PANEL_WIDTH,
                          min_int((panel + 1) * PANEL_WIDTH, work->plan->layer.output.channels)};
}

static float *rings_of(const struct work *work, int panel) {
    const struct ring_room *room = &work->plan->ring;
    size_t own = room->rings > 1 ? panel - work->panels.first : 0;
    return work->rings + own * PANEL_VECTORS * room->ring_floats;
}

static void clear_padding(const struct work *work) {
    const struct layer *layer = &work->plan->layer;
    const struct ring_room *room = &work->plan->ring;
    int first = layer->filter->shape.x.padding, end = first + layer->in_width;
    int panels = min_int(room->rings, work->panels.end - work->panels.first);
    for (int v = 0; v < min_int(panels * PANEL_VECTORS, layer->filter->padded_out / LANES); v++) {
        float *line = work->rings + v * room->ring_floats;
        for (int y = 0; y < room->rows; y++, line += room->row_floats)
            for (int x = first ? 0 : end; x < room->width; x = x + 1 == first ? end : x + 1)
                vec_store(line + (size_t)x * LANES, vec_splat(0));
    }
}

/* Of the row's first pixel in a ring. */
static size_t ring_index(const struct layer_plan *plan, int y) {
    return (size_t)(y % plan->ring.rows) * plan->ring.width + plan->layer.filter->shape.x.padding;
}

static void copy_rows(const struct work *work, int panel, struct range rows) {
    const struct map input = work->plan->layer.input;
    struct range channels = channels_of(work, panel);
    size_t ring_floats = work->plan->ring.ring_floats;
    for (int y = rows.first; y < rows.end; y++) {
        const float *from = map_pixel(&input, work->item, y, 0);
        float *line = rings_of(work, panel) + ring_index(work->plan, y) * LANES;
        for (int x = 0; x < input.width; x++, from += input.stride, line += LANES) {
            float *to = line;
            for (int c = channels.first; c < channels.end; c += LANES, to += ring_floats)
                vec_store(to, vec_load_upto(from + c, channels.end - c));
        }
    }
}

/* Lists the stem's patches from *next on, for as many as there is room. False if none is left. */
static bool list_patches(const struct work *work, struct span *next, int end_row,
                         struct patches *patches) {
    const struct layer_plan *plan = work->plan;
    TIERED(patches_start)(patches, plan->layer.stem, plan, work->patch_scratch);
    while (next->y < end_row && patches->count < plan->patches.pixels) {
        next->count =
            min_int(plan->layer.in_width - next->x, plan->patches.pixels - patches->count);
        TIERED(patches_add)(patches, *next, ring_index(plan, next->y) + next->x);
        next->x += next->count;
        if (next->x == plan->layer.in_width) *next = (struct span){next->item, next->y + 1};
    }
    return patches->count > 0;
}

static void multiply_stem(const struct work *work, int panel, struct patches *patches) {
    struct target target = {rings_of(work, panel), LANES, work->plan->ring.ring_floats,
                            panel * PANEL_WIDTH, .is_padded = true};
    TIERED(patches_multiply)(patches, (struct range){panel, panel + 1}, &target);
}

static void convolve_rows(const struct work *work, int panel, struct range rows) {
    const struct layer *layer = &work->plan->layer;
    const struct ring_room *room = &work->plan->ring;
    const struct conv_filter *filter = layer->filter;
    const struct conv_axis *down = &filter->shape.y;
    const struct map *output = &layer->output;
    struct range channels = channels_of(work, panel);
    size_t line_weights = (size_t)filter->group_in * filter->shape.x.size;
    row_fn *convolve = row_kernel(filter);
    struct row row;
    row.x = filter->shape.x;
    row.group_in = filter->group_in;
    row.width = output->width;
    row.output_stride = output->stride;
    row.residual_stride = layer->residual_stride;
    row.epilogue = epilogue_of(filter);
    for (int y = rows.first; y < rows.end; y++) {
        row.line_count = 0;
        for (int tap = 0; tap < down->size; tap++) {
            int line = y * down->stride - down->padding + tap * down->dilation;
            if (line < 0 || line >= layer->in_height) continue;
            row.lines[row.line_count] =
                rings_of(work, panel) + line % room->rows * room->row_floats;
            row.weights[row.line_count++] = filter_panels(filter) + tap * line_weights * LANES;
        }
        size_t index = map_index(output, work->item, y, 0);
        size_t sums = ((size_t)work->item * output->height + y) * output->channels;
        row.ring_offset = 0;
        for (int c = channels.first; c < channels.end; c += LANES) {
            row.channel = c;
            row.lanes = channels.end - c;
            row.weight_offset = c * line_weights * down->size;
            row.bias = filter->data + c;
            row.output = output->data + index * output->stride + c;
            row.residual =
                layer->residual ? layer->residual + index * row.residual_stride + c : NULL;
            row.sum = layer->row_sums ? layer->row_sums + sums + c : NULL;
            convolve(&row);
            row.ring_offset += room->ring_floats;
        }
    }
}

/* Brings the fresh rows of the input into the rings, and computes those rows of the output. */
static void run_step(const struct work *work, struct range fresh, struct range rows) {
    const struct layer_plan *plan = work->plan;
    struct patches patches;
    struct span start = {work->item, fresh.first}, next = start;
    bool is_listed =
        plan->layer.stem && list_patches(work, &next, fresh.end, &patches) && next.y == fresh.end;
    for (int panel = work->panels.first; panel < work->panels.end; panel++) {
        if (!plan->layer.stem)
            copy_rows(work, panel, fresh);
        else if (is_listed)
            multiply_stem(work, panel, &patches);
        else
            for (next = start; list_patches(work, &next, fresh.end, &patches);)
                multiply_stem(work, panel, &patches);
        convolve_rows(work, panel, rows);
    }
}

void TIERED(depthwise_task)(const void *context, size_t number, float *scratch) {
    const struct layer_plan *plan = context;
    const struct conv_axis *down = &plan->layer.filter->shape.y;
    struct layer_task task = layer_find_task(plan, number);
    struct work work = {plan, task.panels, scratch, scratch + plan->ring.floats};
    clear_padding(&work);
    while (task.first < task.end) {
        struct span span = layer_take_span(plan, &task);
        work.item = span.item;
        int held_end = 0;
        for (int y = span.y; y < span.y + span.count; y += plan->ring.step_rows) {
            struct range rows = {y, min_int(y + plan->ring.step_rows, span.y + span.count)};
            struct range read = positions_read(down, rows);
            struct range fresh = {max_int(read.first, held_end),
                                  min_int(read.end, plan->layer.in_height)};
            run_step(&work, fresh, rows);
            held_end = fresh.end;
        }
    }
}
