/* Winograd's tasks, with their transforms of the input and the output. */
#include "runtime/cpu/simd/winograd.h"

#include "runtime/cpu/simd/epilogue.h"
#include "runtime/cpu/simd/lanes.h"
#include "runtime/cpu/simd/transforms.h"

#include <string.h>

INLINE void transform_lanes_down(int side, const float *const from[], size_t at, int lanes,
                                 float *to, size_t stride) {
    vec line[MAX_WINOGRAD_IN];
    UNROLL
    for (int y = 0; y < side + 2; y++) line[y] = vec_load_upto(from[y] + at, lanes);
    transform_in(side, line);
    UNROLL
    for (int y = 0; y < side + 2; y++) vec_store_upto(to + y * stride + at, line[y], lanes);
}

/* Fills the strip with the patches of `tiles` tiles, transformed down their columns. Neighbours
 * share columns, and a row of the image is one run of floats whatever its channels. */
INLINE void fill_strip(int side, const struct winograd_work *work, struct place at, int tiles) {
    const struct layer *layer = work->layer;
    const struct conv_shape *shape = &layer->filter->shape;
    size_t channels = work->task.inputs.end - work->task.inputs.first;
    size_t stride = work->room.strip_stride;
    int top = at.y * side - shape->y.padding;
    int left = at.x * side - shape->x.padding;
    int width = tiles * side + 2;
    struct range rows = {max_int(top, 0), min_int(top + side + 2, layer->in_height)};
    struct range columns = {max_int(left, 0), min_int(left + width, layer->in_width)};
    float *inside = work->strip + (columns.first - left) * channels;
    size_t floats = (columns.end - columns.first) * channels;

    const float *from[MAX_WINOGRAD_IN];
    for (int y = 0; y < side + 2; y++) {
        bool has_row = top + y >= rows.first && top + y < rows.end;
        if (!has_row || columns.end - columns.first < width)
            memset(work->strip + y * stride, 0, width * channels * sizeof(float));
        from[y] = inside + y * stride;
        if (!has_row || layer->stem) continue;
        const float *row =
            map_pixel(&layer->input, at.item, top + y, columns.first) + work->task.inputs.first;
        if (layer->input.stride == channels)
            from[y] = row;
        else
            for (size_t c = 0; c < floats; c += channels, row += layer->input.stride)
                vec_copy_run(row, channels, inside + y * stride + c);
    }
    if (layer->stem) TIERED(stem_block)
    (layer, at.item, rows, columns, inside + (rows.first - top) * stride, stride);
    size_t done = 0;
    for (; done + LANES <= floats; done += LANES)
        transform_lanes_down(side, from, done, LANES, inside, stride);
    if (done < floats) transform_lanes_down(side, from, done, (int)(floats - done), inside, stride);
}

/* A last vector may reach into the next pixel. Those lanes are never multiplied. */
INLINE void transform_across(int side, const struct winograd_work *work, int first_tile,
                             int tiles) {
    size_t channels = work->task.inputs.end - work->task.inputs.first;
    size_t point_stride = work->room.point_stride;
    for (size_t y = 0; y < (size_t)side + 2; y++) {
        const float *from = work->strip + y * work->room.strip_stride;
        float *to = work->points + (1 + y * (side + 2)) * point_stride +
                    first_tile * work->room.tile_stride;
        for (int tile = 0; tile < tiles; tile++) {
            for (size_t c = 0; c < channels; c += LANES) {
                vec line[MAX_WINOGRAD_IN];
                UNROLL
                for (int x = 0; x < side + 2; x++) line[x] = vec_load(from + x * channels + c);
                transform_in(side, line);
                UNROLL
                for (int x = 0; x < side + 2; x++) vec_store(to + x * point_stride + c, line[x]);
            }
            from += side * channels;
            to += work->room.tile_stride;
        }
    }
}

INLINE void transform_inputs(int side, const struct winograd_work *work) {
    const struct place *places = work->task.places;
    for (int first = 0, tiles; first < work->task.count; first += tiles) {
        int most = min_int(work->room.strip_tiles, work->task.count - first);
        for (tiles = 1; tiles < most; tiles++)
            if (places[first + tiles].x != places[first].x + tiles ||
                places[first + tiles].y != places[first].y)
                break;
        fill_strip(side, work, places[first], tiles);
        transform_across(side, work, first, tiles);
    }
}

/* Down each column of one tile's products, in place. */
INLINE void transform_back_down(int side, float *products, size_t point_stride,
                                struct range channels) {
    size_t row_stride = point_stride * (side + 2);
    for (int x = 0; x < side + 2; x++, products += point_stride) {
        for (int c = channels.first; c < channels.end; c += LANES) {
            vec line[MAX_WINOGRAD_IN];
            UNROLL
            for (int y = 0; y < side + 2; y++) line[y] = vec_load(products + y * row_stride + c);
            transform_out(side, line);
            UNROLL
            for (int y = 0; y < side; y++) vec_store(products + y * row_stride + c, line[y]);
        }
    }
}

/* One row of the output, as far as a tile covers it. */
struct window {
    const float *products, *residual, *bias;
    float *output;
    size_t point_stride, pixel_stride, residual_stride;
    struct epilogue epilogue;
};

INLINE void add_residual(int side, const struct window *window, int channel, int columns, int lanes,
                         vec line[]) {
    UNROLL
    for (int x = 0; x < side; x++)
        if (x < columns)
            line[x] +=
                vec_load_upto(window->residual + x * window->residual_stride + channel, lanes);
}

INLINE void finish_line(int side, bool pool, const struct window *window, const float *products,
                        int channel, int columns, int lanes, vec line[]) {
    UNROLL
    for (int x = 0; x < side + 2; x++)
        line[x] = vec_load(products + x * window->point_stride + channel);
    line[POINT_ONE] += vec_load(window->bias + channel);
    transform_out(side, line);
    const struct epilogue *epilogue = &window->epilogue;
    if (!pool && epilogue->adds_first) add_residual(side, window, channel, columns, lanes, line);
    /* Before any pool, because a negative scale turns the maximum into the minimum. */
    if (pool)
        epilogue_clamp(epilogue, side, line);
    else
        epilogue_activate(epilogue, side, line);
    epilogue_scale(epilogue, channel, side, 1, line);
    if (!pool && epilogue->adds_last) add_residual(side, window, channel, columns, lanes, line);
}

INLINE void finish_lanes(int side, bool pool, const struct window *window, int channel, int columns,
                         int lanes) {
    vec line[MAX_WINOGRAD_IN], below[MAX_WINOGRAD_IN];
    finish_line(side, pool, window, window->products, channel, columns, lanes, line);
    if (pool) {
        finish_line(side, pool, window, window->products + (side + 2) * window->point_stride,
                    channel, columns, lanes, below);
        UNROLL
        for (int x = 0; x < side; x += 2)
            line[x / 2] = vec_max(vec_max(line[x], line[x + 1]), vec_max(below[x], below[x + 1]));
    }
    UNROLL
    for (int x = 0; x < side; x++)
        if (x < columns)
            vec_store_upto(window->output + x * window->pixel_stride + channel, line[x], lanes);
}

INLINE void finish_tiles(int side, bool pool, const struct winograd_work *work) {
    const struct layer *layer = work->layer;
    const struct conv_shape *shape = &layer->filter->shape;
    const struct map output = layer->output;
    struct range channels = work->task.channels;
    int span = pool ? side / 2 : side;
    int whole_end = channels.end - LANES + 1;
    struct window window = {.bias = layer->filter->data,
                            .point_stride = work->room.point_stride,
                            .pixel_stride = output.stride,
                            .residual_stride = layer->residual_stride,
                            .epilogue = epilogue_of(layer->filter)};
    for (int tile = 0; tile < work->task.count; tile++) {
        struct place at = work->task.places[tile];
        float *products = work->points + tile * work->room.tile_stride - channels.first;
        transform_back_down(side, products, window.point_stride, channels);
        int columns = min_int(span, output.width - at.x * span);
        for (int y = 0; y < min_int(span, output.height - at.y * span); y++) {
            size_t index = map_index(&output, at.item, at.y * span + y, at.x * span);
            window.products = products + window.point_stride * (side + 2) * y * (side / span);
            window.output = output.data + index * output.stride;
            window.residual =
                !pool && shape->adds ? layer->residual + index * layer->residual_stride : NULL;
            int c = channels.first;
            for (; columns == span && c < whole_end; c += LANES)
                finish_lanes(side, pool, &window, c, span, LANES);
            for (; c < channels.end; c += LANES)
                finish_lanes(side, pool, &window, c, columns, channels.end - c);
        }
    }
}

static void find_tiles(const struct layer_plan *plan, size_t number, struct winograd_task *found) {
    struct layer_task task = layer_find_task(plan, number);
    const struct conv_filter *filter = plan->layer.filter;
    found->panels = task.panels;
    struct panel_place first = filter_panel_place(filter, task.panels.first, PANEL_WIDTH);
    struct panel_place last = filter_panel_place(filter, task.panels.end - 1, PANEL_WIDTH);
    found->channels = (struct range){first.channel, last.channel + last.channels};
    found->inputs = (struct range){first.first_input, last.first_input + filter->group_in};
    found->count = 0;
    do {
        struct span span = layer_take_span(plan, &task);
        for (int i = 0; i < span.count; i++)
            found->places[found->count++] = (struct place){span.item, span.y, span.x + i};
    } while (task.first < task.end);
}

INLINE void run_task(int side, const struct layer_plan *plan, size_t number, float *scratch) {
    int points = (side + 2) * (side + 2);
    struct winograd_work work;
    work.layer = &plan->layer;
    work.room = plan->winograd;
    work.points = scratch;
    work.strip = scratch + (points + 1) * work.room.point_stride;
    find_tiles(plan, number, &work.task);
    transform_inputs(side, &work);
    TIERED(winograd_multiply)(&work, side);
    if (plan->layer.filter->shape.pool)
        finish_tiles(side, true, &work);
    else
        finish_tiles(side, false, &work);
}

void TIERED(winograd_2_task)(const void *plan, size_t number, float *scratch) {
    run_task(2, plan, number, scratch);
}

void TIERED(winograd_4_task)(const void *plan, size_t number, float *scratch) {
    run_task(4, plan, number, scratch);
}

void TIERED(winograd_6_task)(const void *plan, size_t number, float *scratch) {
    run_task(6, plan, number, scratch);
}
