#include "model/preprocess/picture.h"

#include "proto/image/bands.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* Each row has a cost of its own, and so has each pixel that a resize reaches over. */
enum { MAX_SENT_SIDE = 4000000 };

enum status picture_check_size(const struct image_map *map, int min_side, struct error *error) {
    if (map->seen_width >= min_side && map->seen_height >= min_side) return ST_OK;
    bool scaled =
        (map->scale_x > 1 || map->scale_y > 1) && map->width >= min_side && map->height >= min_side;
    return FAIL(error, ST_IMAGE_TOO_SMALL,
                "the image is %dx%d%s, and the model needs at least %d pixels a side; %s",
                map->seen_width, map->seen_height, scaled ? " once scaled to max_side" : "",
                min_side, scaled ? "raise max_side" : "send a larger one");
}

static void fill_image(const struct tensor *image, int level) {
    size_t count = tensor_count(image);
    if (image->dtype == DT_UINT8)
        memset(image->data, level, count);
    else
        for (size_t i = 0; i < count; i++) ((float *)image->data)[i] = (float)level / 255;
}

static struct span overlap(int offset, int length, int frame_length) {
    int start = offset > 0 ? offset : 0;
    int end = offset + length < frame_length ? offset + length : frame_length;
    return (struct span){start - offset, start, end - start};
}

static enum status reframe(const struct picture_request *request, struct tensor *image,
                           const struct image_map *map, struct span columns, struct span rows,
                           struct error *error) {
    struct tensor frame =
        image_layout(image->dtype, map->seen_width, map->seen_height, image_channels(image));
    if (tensor_same_layout(&frame, image)) return ST_OK;
    TRY(tensor_allocate(&frame, request->allocator, error));
    if (columns.length * rows.length < (size_t)map->seen_width * map->seen_height)
        fill_image(&frame, (int)request->fit.fill);
    size_t pixel = dtype_size(image->dtype) * image_channels(image);
    for (size_t y = 0; y < rows.length; y++)
        memcpy((char *)frame.data + ((rows.to + y) * map->seen_width + columns.to) * pixel,
               (char *)image->data + ((rows.from + y) * image_width(image) + columns.from) * pixel,
               columns.length * pixel);
    tensor_free(image);
    *image = frame;
    return ST_OK;
}

static enum status check_growth(const struct picture_request *request, struct image_size size,
                                struct error *error) {
    if (image_check_size(size.width, size.height, request->max_pixels, error) == ST_OK)
        return ST_OK;
    return FAIL(error, ST_TOO_MANY_PIXELS,
                "once fitted to the model, the image is %" PRId64 "x%" PRId64
                ", over the limit of %" PRIu64 " pixels; crop it to a shape nearer a square%s",
                size.width, size.height, request->max_pixels,
                image_limit_advice(size.width, size.height));
}

static enum status check_sides(struct image_size sent, struct error *error) {
    if (sent.width <= MAX_SENT_SIDE && sent.height <= MAX_SENT_SIDE) return ST_OK;
    return FAIL(error, ST_TOO_MANY_PIXELS,
                "the image is %" PRId64 "x%" PRId64
                ", over the limit of %d pixels a side; send it in shorter pieces",
                sent.width, sent.height, MAX_SENT_SIDE);
}

static struct image_size size_as_sent(const struct picture_request *request,
                                      struct image_size upright) {
    const struct reduced_from *full = &request->full;
    if (!full->divisor) return upright;
    return picture_upright_size(full->width, full->height, request->orientation);
}

/* A reduced image's last row and column may reach past the image as sent. Turning it upright may
 * have made them the first. */
static struct resize_axis plan_axis(const struct picture_request *request, int64_t sent,
                                    int64_t scaled, struct span kept, bool is_reversed) {
    double extent = (double)sent / (request->full.divisor ? request->full.divisor : 1);
    return (struct resize_axis){is_reversed ? ceil(extent) - extent : 0, extent, (int)scaled,
                                (int)kept.from, (int)kept.length};
}

enum status picture_plan(const struct picture_request *request, struct image_size upright,
                         struct picture_plan *plan, struct error *error) {
    const struct fit *fit = &request->fit;
    struct image_size sent = size_as_sent(request, upright);
    TRY(check_sides(sent, error));
    struct image_size scaled = fit_scale(fit, sent);
    TRY(check_growth(request, scaled, error));
    struct image_map map = fit_place(fit, sent, scaled);
    TRY(check_growth(request, (struct image_size){map.seen_width, map.seen_height}, error));
    TRY(picture_check_size(&map, request->min_side, error));
    *plan =
        (struct picture_plan){map, .columns = overlap(map.left, (int)scaled.width, map.seen_width),
                              .rows = overlap(map.top, (int)scaled.height, map.seen_height)};
    if (scaled.width == upright.width && scaled.height == upright.height) return ST_OK;
    int turn = request->orientation;
    bool reverses_x = turn == 2 || turn == 3 || turn == 6 || turn == 7;
    bool reverses_y = turn == 3 || turn == 4 || turn == 7 || turn == 8;
    /* What a crop would cut off is never made. */
    plan->resize =
        resize_plan((int)upright.width, (int)upright.height,
                    plan_axis(request, sent.width, scaled.width, plan->columns, reverses_x),
                    plan_axis(request, sent.height, scaled.height, plan->rows, reverses_y),
                    (enum resize_filter)fit->filter);
    plan->columns.from = plan->rows.from = 0;
    return ST_OK;
}

/* Colour is dropped first and added last, so that the steps between have less to move. */
static enum status turn_and_scale(const struct picture_request *request, struct tensor *image,
                                  const struct resize_plan *resize, struct error *error) {
    struct allocator *allocator = request->allocator;
    bool to_gray = request->channels == 1;
    if (to_gray && !request->upright) TRY(image_set_channels(image, 1, allocator, error));
    TRY(progress_report(request->progress, error));
    TRY(image_orient(image, request->orientation, allocator, error));
    if (request->upright) TRY(tensor_copy(request->upright, image, allocator, error));
    if (to_gray) TRY(image_set_channels(image, 1, allocator, error));
    TRY(progress_report(request->progress, error));
    return resize_image(image, resize, allocator, error);
}

enum status picture_prepare(const struct picture_request *request, struct tensor *image,
                            struct image_map *map, struct error *error) {
    TRY(bands_check(image, request->channels, error));
    struct image_size upright = {request->scaled_from.width, request->scaled_from.height};
    bool is_scaled = upright.width > 0;
    if (!is_scaled)
        upright =
            picture_upright_size(image_width(image), image_height(image), request->orientation);
    struct picture_plan plan;
    TRY(picture_plan(request, upright, &plan, error));
    if (!is_scaled) TRY(turn_and_scale(request, image, &plan.resize, error));
    *map = plan.map;
    TRY(reframe(request, image, map, plan.columns, plan.rows, error));
    return image_set_channels(image, request->channels, request->allocator, error);
}
