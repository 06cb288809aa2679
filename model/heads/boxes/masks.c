#include "model/heads/boxes/masks.h"

#include "proto/image/run_lengths.h"

#include <math.h>

/* Steps of about a nanosecond, for which one item holds the worker. 300 masks that each fill a
 * 24-megapixel image take a tenth of this. */
#define MAX_WORK (INT64_C(1) << 32)

/* The end is not part of it. */
struct range {
    int64_t start, end;
};

/* A pixel's centre lies at pixel * step + offset, where the map's values lie at whole numbers. */
struct map_axis {
    double step, offset;
    struct range pixels, cells; /* that matter */
};

/* Those cells' values. */
struct window {
    struct map_axis x, y;
    const float *values;
    size_t row_stride;
    float cut;
};

static int64_t clamp_to(double value, struct range range) {
    return (int64_t)fmin(fmax(value, (double)range.start), (double)range.end);
}

static int64_t length_of(struct range range) {
    return range.end - range.start;
}

static double cell_at(const struct map_axis *axis, int64_t pixel) {
    return (double)pixel * axis->step + axis->offset;
}

static double pixel_at(const struct map_axis *axis, double cell) {
    return (cell - axis->offset) / axis->step;
}

/* `edge` is where the image begins in the model's input, which is `seen` long. */
static struct map_axis place_axis(int64_t cells, int seen, int edge, double scale,
                                  struct range pixels) {
    double density = (double)cells / seen;
    struct map_axis axis = {density / scale, (0.5 / scale + edge) * density - 0.5};
    /* A crop hides the rest. */
    axis.pixels = (struct range){clamp_to(ceil(-edge * scale - 0.5), pixels),
                                 clamp_to(ceil((seen - edge) * scale - 0.5), pixels)};
    struct range all = {0, cells - 1};
    axis.cells = (struct range){clamp_to(floor(cell_at(&axis, axis.pixels.start)), all),
                                clamp_to(ceil(cell_at(&axis, axis.pixels.end - 1)), all) + 1};
    return axis;
}

/* To the cells that pass the cut, and one more on each side. */
static void narrow_axis(struct map_axis *axis, struct range passing) {
    if (passing.start > axis->cells.start) {
        axis->cells.start = passing.start - 1;
        axis->pixels.start =
            clamp_to(ceil(pixel_at(axis, (double)passing.start - 1)), axis->pixels);
    }
    if (passing.end < axis->cells.end) {
        axis->cells.end = passing.end + 1;
        axis->pixels.end = clamp_to(ceil(pixel_at(axis, (double)passing.end)), axis->pixels);
    }
}

/* False if none passes. */
static bool narrow_window(struct window *window) {
    struct range columns = window->x.cells, rows = window->y.cells;
    struct range across = {columns.end, columns.start}, down = {rows.end, rows.start};
    for (int64_t y = 0; y < length_of(rows); y++) {
        const float *values = window->values + y * window->row_stride;
        int64_t first = 0, end = length_of(columns);
        while (first < end && !(values[first] > window->cut)) first++;
        if (first == end) continue;
        while (!(values[end - 1] > window->cut)) end--;
        if (columns.start + first < across.start) across.start = columns.start + first;
        if (columns.start + end > across.end) across.end = columns.start + end;
        if (down.start == rows.end) down.start = rows.start + y;
        down.end = rows.start + y + 1;
    }
    if (length_of(down) <= 0) return false;
    narrow_axis(&window->x, across);
    narrow_axis(&window->y, down);
    window->values += (window->y.cells.start - rows.start) * window->row_stride +
                      (window->x.cells.start - columns.start);
    return true;
}

static void trace_column(const struct window *window, int64_t x, int64_t height,
                         struct run_writer *writer) {
    const struct map_axis *down = &window->y;
    double last_cell = (double)length_of(window->x.cells) - 1;
    double cell = fmin(fmax(cell_at(&window->x, x) - (double)window->x.cells.start, 0), last_cell);
    const float *left = window->values + (size_t)cell;
    float share = (float)(cell - floor(cell));
    size_t right = share > 0;
    int64_t start = down->pixels.start;
    float above = 0;
    for (int64_t y = down->cells.start; y < down->cells.end; y++, left += window->row_stride) {
        float value = *left + share * (left[right] - *left) - window->cut;
        if (y > down->cells.start && (value > 0) != (above > 0)) {
            double crossing = pixel_at(down, (double)y - (double)value / (value - above));
            if (value > 0)
                start = clamp_to(floor(crossing) + 1, down->pixels);
            else
                run_writer_add(writer, (struct pixel_run){
                                           x * height + start,
                                           x * height + clamp_to(ceil(crossing), down->pixels)});
        }
        above = value;
    }
    if (above > 0)
        run_writer_add(writer,
                       (struct pixel_run){x * height + start, x * height + down->pixels.end});
}

static void add_scaled(float *restrict sums, const float *restrict values, float weight,
                       int64_t count) {
    for (int64_t i = 0; i < count; i++) sums[i] += weight * values[i];
}

static enum status read_window(struct masks *masks, const struct mask_maps *maps, int64_t row,
                               struct window *window, struct error *error) {
    int64_t width = length_of(window->x.cells), height = length_of(window->y.cells);
    size_t plane = (size_t)(maps->rows * maps->columns);
    const float *corner =
        maps->values + window->y.cells.start * maps->columns + window->x.cells.start;
    masks->work += width * height * (maps->prototypes / 4 + 1);
    if (!maps->prototypes) {
        window->values = corner + row * plane;
        window->row_stride = (size_t)maps->columns;
        return ST_OK;
    }
    float *sums = (float *)buffer_reserve(&masks->logits, width * height * sizeof *sums);
    if (!sums) return FAIL_MEMORY(error);
    memset(sums, 0, width * height * sizeof *sums);
    for (int64_t y = 0; y < height; y++)
        for (int64_t i = 0; i < maps->prototypes; i++)
            add_scaled(sums + y * width, corner + i * plane + y * maps->columns,
                       columns_at(&maps->coefficients, row, i), width);
    window->values = sums;
    window->row_stride = (size_t)width;
    return ST_OK;
}

/* For an input that is no picture, the mask is of the map's own size. */
static struct image_map map_of(const struct head_call *call, const struct mask_maps *maps) {
    int width = (int)maps->columns, height = (int)maps->rows;
    return call->map->width ? *call->map : (struct image_map){width, height, width, height, 1, 1};
}

static enum status trace(struct masks *masks, const struct mask_maps *maps, int64_t row,
                         struct box box, struct run_writer *writer, struct error *error) {
    struct image_map map = map_of(masks->call, maps);
    struct range across = {0, map.width}, down = {0, map.height};
    if (maps->prototypes) {
        across = (struct range){clamp_to(ceilf(box.x0), across), clamp_to(ceilf(box.x1), across)};
        down = (struct range){clamp_to(ceilf(box.y0), down), clamp_to(ceilf(box.y1), down)};
    }
    if (length_of(across) <= 0 || length_of(down) <= 0) return ST_OK;
    struct window window = {
        place_axis(maps->columns, map.seen_width, map.left, map.scale_x, across),
        place_axis(maps->rows, map.seen_height, map.top, map.scale_y, down), .cut = maps->cut};
    if (length_of(window.x.pixels) <= 0 || length_of(window.y.pixels) <= 0) return ST_OK;
    TRY(read_window(masks, maps, row, &window, error));
    bool passes = narrow_window(&window);
    if (passes) masks->work += length_of(window.x.pixels) * length_of(window.y.cells);
    if (masks->work > MAX_WORK)
        return FAIL(error, ST_ITEM_TOO_LARGE,
                    "the masks are too many for an image of this size; lower top_k, or raise "
                    "threshold");
    for (int64_t x = window.x.pixels.start; passes && x < window.x.pixels.end; x++)
        trace_column(&window, x, map.height, writer);
    return ST_OK;
}

enum status masks_add(struct masks *masks, const struct detections *detections, int64_t row,
                      struct box box, bool *is_kept, struct error *error) {
    masks->texts.allocator = masks->logits.allocator = masks->call->allocator;
    struct run_writer writer = {&masks->texts};
    size_t before = masks->texts.size;
    TRY(trace(masks, &detections->maps, row, box, &writer, error));
    *is_kept = writer.open.end || !detections->maps.prototypes;
    if (!*is_kept) return ST_OK;
    struct image_map map = map_of(masks->call, &detections->maps);
    run_writer_finish(&writer, (int64_t)map.width * map.height);
    size_t bytes = masks->texts.size - before;
    if (bytes > masks->longest_bytes) masks->longest_bytes = bytes;
    buffer_append(&masks->texts, "", 1);
    return masks->texts.failed ? FAIL_MEMORY(error) : ST_OK;
}

void masks_write(const struct masks *masks, const struct tensor *rows) {
    const char *text = masks->texts.data;
    for (int i = 0; i < rows->shape[0]; i++, text += strlen(text) + 1)
        strncpy(tensor_row(rows, i).data, text, (size_t)rows->shape[1]);
}

void masks_free(struct masks *masks) {
    buffer_free(&masks->texts);
    buffer_free(&masks->logits);
}
