#include "model/draw/pair.h"

#include "model/draw/canvas.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MAX_DRAWN_MATCHES = 1000, MAX_CANVAS_PIXELS = 1 << 28 };

static struct point point_of(const struct tensor *picture, const struct tensor *keypoints,
                             int64_t index, int left) {
    const float *point = (const float *)keypoints->data + 2 * index;
    return (struct point){left + 0.5 + fmin(fmax(point[0], 0), image_width(picture) - 1),
                          0.5 + fmin(fmax(point[1], 0), image_height(picture) - 1)};
}

static void draw_line(const struct tensor *canvas, struct point from, struct point to) {
    const struct ink line = {{0, 255, 0}, 160}, end = {{255, 255, 0}, 255};
    canvas_line(canvas, from, to, 1, line);
    canvas_dot(canvas, (int64_t)from.x, (int64_t)from.y, canvas_unit(canvas), end);
    canvas_dot(canvas, (int64_t)to.x, (int64_t)to.y, canvas_unit(canvas), end);
}

static enum status place_pictures(const struct tensor pictures[2], struct allocator *allocator,
                                  struct tensor *canvas, struct error *error) {
    int64_t height = pictures[pictures[1].shape[0] > pictures[0].shape[0]].shape[0];
    *canvas = image_layout(DT_UINT8, pictures[0].shape[1] + pictures[1].shape[1], height, 3);
    if (canvas->shape[0] * canvas->shape[1] > MAX_CANVAS_PIXELS)
        return FAIL(error, ST_TOO_MANY_PIXELS,
                    "side by side, the images are over %d pixels; ask for json or npz",
                    MAX_CANVAS_PIXELS);
    TRY(tensor_allocate(canvas, allocator, error));
    memset(canvas->data, 0, tensor_bytes(canvas));
    for (int side = 0; side < 2; side++) {
        for (int y = 0; y < image_height(&pictures[side]); y++) {
            struct tensor row = tensor_row(&pictures[side], y);
            memcpy((char *)tensor_row(canvas, y).data + pictures[0].shape[1] * 3 * side, row.data,
                   tensor_bytes(&row));
        }
    }
    return ST_OK;
}

enum status draw_pair(const struct tensor pictures[2], const struct result *result,
                      struct allocator *allocator, struct tensor *canvas, struct error *error) {
    const struct named_tensor *first = result_find(result, "keypoints0"),
                              *second = result_find(result, "keypoints1");
    const struct named_tensor *matches = result_find(result, "matches");
    if (!first || !second || !matches)
        return FAIL(
            error, ST_BAD_PARAMETER,
            "format=png draws keypoints0, keypoints1 and matches, so outputs must include them");
    TRY(place_pictures(pictures, allocator, canvas, error));
    int64_t count = matches->tensor.shape[0],
            drawn = count < MAX_DRAWN_MATCHES ? count : MAX_DRAWN_MATCHES;
    for (int64_t i = 0; i < drawn; i++) {
        const int64_t *match = (const int64_t *)matches->tensor.data + i * count / drawn * 2;
        draw_line(canvas, point_of(&pictures[0], &first->tensor, match[0], 0),
                  point_of(&pictures[1], &second->tensor, match[1], image_width(&pictures[0])));
    }
    char caption[48];
    snprintf(caption, sizeof caption, "%" PRId64 " match%s", count, count == 1 ? "" : "es");
    canvas_text(canvas, 0, 0, caption, INK_WHITE, INK_BLACK);
    return ST_OK;
}
