#include "model/preprocess/gpu_picture.h"

enum { RGB = 3 };

/* Gives the pass's window its new length. */
static enum status add_resampling(struct gpu_image_pass *pass, const struct resize_pass *resize,
                                  struct buffer *footprints, struct error *error) {
    size_t footprint_bytes = resize_footprint_bytes(resize);
    void *table = buffer_reserve(footprints, footprint_bytes * resize->axis.count);
    if (!table) return FAIL_MEMORY(error);
    footprints->size = footprint_bytes * resize->axis.count;
    resize_write_footprints(resize, false, table);
    pass->footprint_bytes = (int)footprint_bytes;
    pass->is_vertical = resize->is_vertical;
    *(resize->is_vertical ? &pass->window_height : &pass->window_width) = resize->axis.count;
    return ST_OK;
}

/* The pass's target is just its window, and the next pass reads that. */
static struct gpu_image_pass follow(struct gpu_image_pass *pass) {
    pass->width = pass->window_width;
    pass->height = pass->window_height;
    return (struct gpu_image_pass){.step_x = pass->channels,
                                   .step_y = (int64_t)pass->width * pass->channels,
                                   .source_channels = pass->channels,
                                   .channels = pass->channels,
                                   .window_width = pass->width,
                                   .window_height = pass->height};
}

enum status gpu_picture_plan(struct gpu_picture *picture, const struct picture_request *request,
                             struct tensor *layout, struct image_map *map, struct error *error) {
    const struct baseline_jpeg *jpeg = &picture->jpeg;
    struct image_size upright =
        picture_upright_size(jpeg->width, jpeg->height, request->orientation);
    struct picture_plan plan;
    TRY(picture_plan(request, upright, &plan, error));
    const struct resize_plan *resize = &plan.resize;
    struct walk walk = image_walk(request->orientation, jpeg->width, jpeg->height);
    ptrdiff_t first_row = (ptrdiff_t)plan.rows.from + resize->first_row;
    picture->source_offset =
        RGB * (walk.origin + (ptrdiff_t)plan.columns.from * walk.across + first_row * walk.down);

    struct gpu_image_pass *pass = picture->passes;
    *pass = (struct gpu_image_pass){
        .step_x = RGB * walk.across,
        .step_y = RGB * walk.down,
        .source_channels = RGB,
        .channels = request->channels,
        .window_width = resize->pass_count ? (int)upright.width : (int)plan.columns.length,
        .window_height = resize->pass_count ? resize->rows : (int)plan.rows.length};
    for (int i = 0; i < resize->pass_count; i++) {
        if (i > 0) {
            pass[1] = follow(pass);
            pass++;
        }
        picture->footprints[i].allocator = request->allocator;
        TRY(add_resampling(pass, &resize->passes[i], &picture->footprints[i], error));
    }
    picture->pass_count = (int)(pass - picture->passes) + 1;
    pass->width = plan.map.seen_width;
    pass->height = plan.map.seen_height;
    pass->left = (int)plan.columns.to;
    pass->top = (int)plan.rows.to;
    pass->fill = (uint8_t)request->fit.fill;
    *layout = image_layout(DT_UINT8, pass->width, pass->height, pass->channels);
    *map = plan.map;
    return ST_OK;
}

void gpu_picture_dispose(struct gpu_picture *picture) {
    buffer_free(&picture->body);
    for (int i = 0; i < LENGTH(picture->footprints); i++) buffer_free(&picture->footprints[i]);
}
