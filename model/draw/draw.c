#include "model/draw/draw.h"

#include "model/draw/shapes.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MAX_NAME_BYTES = 48, CAPTION_BYTES = MAX_NAME_BYTES + 32, MAX_DRAWN_BOXES = 1000 };
enum { MAX_MASK_LAYERS = 16 }; /* times the image's area, in all */
#define SHADE ((struct ink){{0, 0, 0}, 176})

/* The outputs that have a row for each class or box. Any may be NULL. */
struct listing {
    const struct tensor *indices, *labels, *scores, *areas;
};

static const struct tensor *find(const struct result *result, const char *name) {
    for (int i = 0; i < result->output_count; i++)
        if (strcmp(result->outputs[i].name, name) == 0) return &result->outputs[i].tensor;
    return NULL;
}

static enum status require(const struct result *result, const char *name,
                           const struct tensor **output, struct error *error) {
    *output = find(result, name);
    if (*output) return ST_OK;
    return FAIL(error, ST_BAD_PARAMETER, "format=png draws %s, so outputs must include it", name);
}

static struct listing list(const struct result *result) {
    return (struct listing){find(result, "indices"), find(result, "labels"), find(result, "scores"),
                            find(result, "areas")};
}

/* Steps of the golden ratio keep the hues of neighbouring classes far apart. All are pale enough to
 * carry black text. */
static struct ink class_ink(int64_t class_index) {
    struct ink ink = {.opacity = 255};
    for (int i = 0; i < 3; i++) {
        double turns = 0.618034 * (double)class_index + (i - 1) / 3.0;
        ink.rgb[i] = (uint8_t)fmin(255, fmax(96, 192 + 128 * cos(2 * M_PI * turns)));
    }
    return ink;
}

static int64_t class_at(const struct listing *listing, int64_t row) {
    return listing->indices ? ((const int64_t *)listing->indices->data)[row] : 0;
}

/* The label, or else the index, or else nothing. Returns its length. */
static int write_name(const struct listing *listing, int64_t row, char text[CAPTION_BYTES]) {
    struct tensor label =
        listing->labels ? tensor_row(listing->labels, (int)row) : (struct tensor){0};
    int bytes = label.data ? (int)strnlen(label.data, label.shape[0]) : 0;
    if (bytes > MAX_NAME_BYTES)
        return snprintf(text, CAPTION_BYTES, "%.*s...", MAX_NAME_BYTES - 3, (char *)label.data);
    if (bytes) return snprintf(text, CAPTION_BYTES, "%.*s", bytes, (char *)label.data);
    *text = '\0';
    return listing->indices ? snprintf(text, CAPTION_BYTES, "#%" PRId64, class_at(listing, row))
                            : 0;
}

/* In a list the number comes first, so that a narrow image cuts off only the end of a name. */
static void write_caption(const struct tensor *canvas, const struct listing *listing, int64_t row,
                          bool number_first, char text[2 * CAPTION_BYTES]) {
    char name[CAPTION_BYTES];
    char number[CAPTION_BYTES - 1] = "";
    bool named = write_name(listing, row, name) > 0;
    double pixels = (double)image_width(canvas) * image_height(canvas);
    if (listing->scores)
        snprintf(number, sizeof number, "%.2f", tensor_value(listing->scores, row));
    if (listing->areas)
        snprintf(number, sizeof number, "%3.0f%%",
                 100 * tensor_value(listing->areas, row) / pixels);
    snprintf(text, (size_t)2 * CAPTION_BYTES, "%s%s%s", number_first ? number : name,
             named && *number ? " " : "", number_first ? name : number);
}

/* Down from the top left corner, over half of the height at most. With keys, each row but class 0's
 * is in its class's colour. */
static void draw_list(const struct tensor *canvas, const struct listing *listing, int64_t rows,
                      bool keys) {
    int64_t line_height = canvas_text_area(canvas, 0, 0, "").bottom;
    int64_t room = image_height(canvas) / 2 / line_height;
    int64_t shown = rows <= room ? rows : room > 1 ? room - 1 : rows > 0;
    char text[2 * CAPTION_BYTES];
    for (int64_t row = 0; row < shown; row++) {
        bool keyed = keys && class_at(listing, row) != 0;
        write_caption(canvas, listing, row, true, text);
        canvas_text(canvas, 0, row * line_height, text, keyed ? INK_BLACK : INK_WHITE,
                    keyed ? class_ink(class_at(listing, row)) : SHADE);
    }
    snprintf(text, sizeof text, "and %" PRId64 " more", rows - shown);
    if (shown < rows) canvas_text(canvas, 0, shown * line_height, text, INK_WHITE, SHADE);
}

enum status draw_classes(const struct tensor *canvas, const struct result *result,
                         struct error *error) {
    (void)error;
    struct listing listing = list(result);
    int64_t rows = result->outputs[0].tensor.shape[0];
    if (rows == 0) canvas_text(canvas, 0, 0, "no class", INK_WHITE, SHADE);
    draw_list(canvas, &listing, rows, false);
    return ST_OK;
}

/* The nearest whole number from 0 to the limit. */
static int64_t to_pixel(double position, int limit) {
    return (int64_t)fmin(fmax(round(position), 0), limit);
}

enum status draw_keypoints(const struct tensor *canvas, const struct result *result,
                           struct error *error) {
    const struct tensor *keypoints;
    TRY(require(result, "keypoints", &keypoints, error));
    int64_t radius = canvas_unit(canvas);
    /* Dark rims first, so that none covers a neighbour's centre. */
    for (int rim = 1; rim >= 0; rim--) {
        const float *point = keypoints->data;
        for (int64_t i = 0; i < keypoints->shape[0]; i++, point += 2)
            canvas_dot(canvas, to_pixel(point[0], image_width(canvas) - 1),
                       to_pixel(point[1], image_height(canvas) - 1),
                       radius + rim * (1 + radius / 4),
                       rim ? INK_BLACK : (struct ink){{0, 255, 0}, 255});
    }
    return ST_OK;
}

static struct rectangle box_area(const struct tensor *canvas, const struct tensor *boxes,
                                 int64_t row) {
    const float *box = (const float *)boxes->data + 4 * row;
    int width = image_width(canvas);
    int height = image_height(canvas);
    return (struct rectangle){to_pixel(box[0], width), to_pixel(box[1], height),
                              to_pixel(box[2], width), to_pixel(box[3], height)};
}

/* Above the box if there is room, and moved left if it would leave the image. */
static void tag_box(const struct tensor *canvas, struct rectangle box, const char *text,
                    struct ink ink) {
    struct rectangle size = canvas_text_area(canvas, 0, 0, text);
    int64_t left = to_pixel(fmin((double)box.left, (double)(image_width(canvas) - size.right)),
                            image_width(canvas));
    canvas_text(canvas, left, box.top >= size.bottom ? box.top - size.bottom : box.top, text,
                INK_BLACK, ink);
}

static void tint_masks(const struct tensor *canvas, const struct tensor *masks,
                       const struct listing *listing, int rows) {
    int64_t pixels_left = (int64_t)MAX_MASK_LAYERS * image_width(canvas) * image_height(canvas);
    for (int row = 0; row < rows && pixels_left > 0; row++) {
        const char *text = tensor_row(masks, row).data;
        struct ink tint = class_ink(class_at(listing, row));
        tint.opacity = 128;
        pixels_left -=
            draw_run_lengths(canvas, (struct slice){text, strnlen(text, masks->shape[1])}, tint);
    }
}

/* Returns where its tag belongs. */
static struct rectangle outline_box(const struct tensor *canvas, const struct tensor *boxes,
                                    int row, struct ink ink) {
    if (boxes->shape[1] == 4) {
        struct rectangle area = box_area(canvas, boxes, row);
        canvas_outline(canvas, area, ink);
        return area;
    }
    struct point top = draw_oriented_box(canvas, tensor_row(boxes, row).data, ink);
    return (struct rectangle){to_pixel(top.x, image_width(canvas)),
                              to_pixel(top.y, image_height(canvas))};
}

/* The best last, and the tags after every outline, so that what matters most is on top. */
enum status draw_boxes(const struct tensor *canvas, const struct result *result,
                       struct error *error) {
    const struct tensor *boxes = find(result, "oriented_boxes"), *masks = find(result, "masks");
    const struct tensor *keypoints = find(result, "keypoints"),
                        *scores = find(result, "keypoint_scores");
    if (!boxes) boxes = find(result, "boxes");
    if (!boxes && !masks && !keypoints) TRY(require(result, "boxes", &boxes, error));
    struct listing listing = list(result);
    int64_t count = result->outputs[0].tensor.shape[0];
    int rows = count < MAX_DRAWN_BOXES ? (int)count : MAX_DRAWN_BOXES;
    if (masks) tint_masks(canvas, masks, &listing, rows);
    struct rectangle areas[MAX_DRAWN_BOXES];
    for (int row = rows - 1; row >= 0; row--) {
        struct ink ink = class_ink(class_at(&listing, row));
        if (boxes) areas[row] = outline_box(canvas, boxes, row, ink);
        if (!keypoints) continue;
        struct tensor points = tensor_row(keypoints, row);
        draw_pose(canvas, &points, scores ? tensor_row(scores, row).data : NULL, ink);
    }
    for (int row = rows - 1; boxes && row >= 0; row--) {
        char text[2 * CAPTION_BYTES];
        write_caption(canvas, &listing, row, false, text);
        if (*text) tag_box(canvas, areas[row], text, class_ink(class_at(&listing, row)));
    }
    return ST_OK;
}

static int mask_value(const struct tensor *row, int x) {
    return row->dtype == DT_UINT8 ? ((const uint8_t *)row->data)[x]
                                  : ((const uint16_t *)row->data)[x];
}

static void tint_row(const struct tensor *canvas, const struct tensor *row, int y) {
    int no_class = row->dtype == DT_UINT8 ? UINT8_MAX : UINT16_MAX;
    for (int start = 0, end = 0; start < row->shape[0]; start = end) {
        int value = mask_value(row, start);
        while (end < row->shape[0] && mask_value(row, end) == value) end++;
        if (value == 0) continue;
        struct ink tint = class_ink(value);
        tint.opacity = 128;
        canvas_fill(canvas, (struct rectangle){start, y, end, y + 1},
                    value == no_class ? SHADE : tint);
    }
}

enum status draw_mask(const struct tensor *canvas, const struct result *result,
                      struct error *error) {
    const struct tensor *mask;
    TRY(require(result, "mask", &mask, error));
    for (int y = 0; y < mask->shape[0]; y++) {
        struct tensor row = tensor_row(mask, y);
        tint_row(canvas, &row, y);
    }
    struct listing listing = list(result);
    if (listing.indices) draw_list(canvas, &listing, listing.indices->shape[0], true);
    return ST_OK;
}

/* Red above zero and blue below, at full strength for the largest value. Not finite is black. */
static struct ink value_ink(float value, float largest) {
    if (!isfinite(value)) return INK_BLACK;
    uint8_t pale = largest > 0 ? (uint8_t)roundf(255 * (1 - fabsf(value) / largest)) : 255;
    return (struct ink){{value < 0 ? pale : 255, pale, value > 0 ? pale : 255}, 255};
}

/* A strip along the bottom. It has several rows if the values outnumber the columns of pixels. */
enum status draw_embedding(const struct tensor *canvas, const struct result *result,
                           struct error *error) {
    const struct tensor *embedding;
    TRY(require(result, "embedding", &embedding, error));
    const float *values = embedding->data;
    int64_t count = embedding->shape[0];
    float largest = 0;
    for (int64_t i = 0; i < count; i++)
        if (isfinite(values[i])) largest = fmaxf(largest, fabsf(values[i]));

    int64_t width = image_width(canvas);
    int64_t rows = (count + width - 1) / width;
    int64_t columns = (count + rows - 1) / rows;
    int64_t height = (image_height(canvas) + 7) / 8;
    int64_t top = image_height(canvas) - height;
    for (int64_t i = 0; i < count; i++) {
        int64_t row = i / columns;
        int64_t column = i % columns;
        canvas_fill(canvas,
                    (struct rectangle){column * width / columns, top + row * height / rows,
                                       (column + 1) * width / columns,
                                       top + (row + 1) * height / rows},
                    value_ink(values[i], largest));
    }
    char text[CAPTION_BYTES];
    snprintf(text, sizeof text, "%" PRId64 " values, within %.2g of 0", count, largest);
    canvas_text(canvas, 0, top - canvas_text_area(canvas, 0, 0, "").bottom, text, INK_WHITE, SHADE);
    return ST_OK;
}
