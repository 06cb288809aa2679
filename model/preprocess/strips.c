/* Each strip of stored rows is turned upright and goes through the first pass of the resize. The
 * second pass reads what those make together. */
#include "model/preprocess/strips.h"

#include <string.h>

enum { MIN_PIXELS = 10000000, STRIP_BYTES = 2 << 20, MIN_STRIP_ROWS = 64 };

struct strips {
    const struct picture_request *request;
    struct row_source source;
    struct tensor stored; /* with no data */
    struct resize_pass pass;
    bool are_columns, are_reversed; /* the stored rows, in the upright image */
    int strip_rows;

    struct tensor window;   /* has room for the longest strip */
    int first_row, end_row; /* that it holds */
    struct tensor halfway;
    struct error *error;
};

/* OpenCV's filter has no separate passes. */
bool strips_suit(const struct tensor *stored, const struct fit *fit) {
    return fit->filter != FILTER_OPENCV && stored->dtype == DT_UINT8 &&
           image_channels(stored) <= 3 && stored->shape[0] * stored->shape[1] >= MIN_PIXELS;
}

static size_t row_bytes(const struct tensor *image) {
    return (size_t)image_width(image) * image_channels(image);
}

static struct tensor view_rows(const struct tensor *image, int first, int count) {
    struct tensor view = image_layout(DT_UINT8, image_width(image), count, image_channels(image));
    view.data = (char *)image->data + first * row_bytes(image);
    return view;
}

static enum status read_rows(struct strips *strips, int place, int count) {
    struct tensor rows = view_rows(&strips->window, place, count);
    strips->end_row += count;
    return count ? strips->source.read(strips->source.context, &rows) : ST_OK;
}

/* Neither end may move back. */
static enum status move_window(struct strips *strips, int first, int end) {
    int room = image_height(&strips->window);
    while (strips->end_row < first)
        TRY(read_rows(strips, 0, first - strips->end_row < room ? first - strips->end_row : room));
    int kept = strips->end_row - first;
    if (kept)
        memmove(strips->window.data,
                view_rows(&strips->window, first - strips->first_row, kept).data,
                kept * row_bytes(&strips->window));
    strips->first_row = first;
    return read_rows(strips, kept, end - strips->end_row);
}

static enum status scale_strip(const struct strips *strips, const struct resize_pass *pass,
                               struct tensor *strip) {
    struct allocator *allocator = strips->request->allocator;
    TRY(image_set_channels(strip, image_channels(&strips->halfway), allocator, strips->error));
    TRY(image_orient(strip, strips->request->orientation, allocator, strips->error));
    struct resize_plan plan = {0, image_height(strip), {*pass}, 1};
    return resize_image(strip, &plan, allocator, strips->error);
}

/* A strip is `count` of the upright image's rows or columns from `from` on. What the pass makes of
 * it goes at `to`. */
static enum status add_strip(struct strips *strips, const struct resize_pass *pass,
                             struct span span) {
    int count = (int)span.length;
    int first = strips->are_reversed ? image_height(&strips->stored) - (int)span.from - count
                                     : (int)span.from;
    TRY(move_window(strips, first, first + count));
    struct tensor strip = view_rows(&strips->window, 0, count);
    enum status status = scale_strip(strips, pass, &strip);
    const struct tensor *halfway = &strips->halfway;
    char *to =
        (char *)halfway->data +
        span.to * (strips->are_columns ? (size_t)image_channels(halfway) : row_bytes(halfway));
    for (int y = 0; status == ST_OK && y < image_height(&strip); y++)
        memcpy(to + y * row_bytes(halfway), view_rows(&strip, y, 1).data, row_bytes(&strip));
    tensor_free(&strip);
    return status;
}

/* If the pass mixes stored rows, a strip is all that some of its target's pixels are made of. */
static enum status run_first_pass(struct strips *strips) {
    const struct resize_pass *pass = &strips->pass;
    int height = image_height(&strips->stored);
    bool mixes_rows = pass->is_vertical != strips->are_columns;
    int total = mixes_rows ? pass->axis.count : height;
    int step = strips->strip_rows;
    if (mixes_rows) step = (int)((int64_t)step * pass->axis.length / height) + 1;
    int room = mixes_rows ? resize_most_sources(pass, step) : step;
    strips->window = strips->stored;
    strips->window.shape[0] = room < height ? room : height;
    TRY(tensor_allocate(&strips->window, strips->request->allocator, strips->error));
    TRY(tensor_allocate(&strips->halfway, strips->request->allocator, strips->error));
    for (int done = 0; done < total; done += step) {
        int count = total - done < step ? total - done : step;
        int to = strips->are_reversed ? total - done - count : done;
        struct resize_pass part = *pass;
        part.skipped = 0;
        struct span span = {to, to, count};
        if (mixes_rows) {
            span.length = resize_narrow(&part, to, count);
            span.from = part.skipped;
        }
        TRY(add_strip(strips, &part, span));
    }
    return move_window(strips, height, height); /* What a crop leaves out may show damage. */
}

enum status strips_scale(const struct picture_request *request, struct row_source rows,
                         struct decoded_image *decoded, struct error *error) {
    struct tensor *image = &decoded->image;
    int width = image_width(image);
    int height = image_height(image);
    struct image_size upright = picture_upright_size(width, height, request->orientation);
    struct picture_plan plan;
    TRY(picture_plan(request, upright, &plan, error));
    struct resize_pass first = plan.resize.passes[0];
    if (!plan.resize.pass_count || first.axis.length >= first.source_length) return ST_OK;

    struct walk walk = image_walk(request->orientation, width, height);
    bool are_columns = request->orientation >= 5;
    struct strips strips = {
        request,
        rows,
        *image,
        first,
        are_columns,
        .are_reversed = (are_columns ? walk.across : walk.down) < 0,
        .strip_rows = MIN_STRIP_ROWS * (int)(STRIP_BYTES / MIN_STRIP_ROWS / row_bytes(image) + 1),
        .halfway = image_layout(DT_UINT8, first.is_vertical ? upright.width : first.axis.count,
                                first.is_vertical ? first.axis.count : upright.height,
                                request->channels == 1 ? 1 : image_channels(image)),
        .error = error};
    enum status status = run_first_pass(&strips);
    tensor_free(&strips.window);
    *image = strips.halfway;
    decoded->scaled_from = (struct scaled_from){(int)upright.width, (int)upright.height};
    TRY(status);
    struct resize_plan rest = {first.is_vertical ? 0 : plan.resize.first_row,
                               first.is_vertical ? first.axis.count : plan.resize.rows,
                               {plan.resize.passes[1]},
                               plan.resize.pass_count - 1};
    return resize_image(image, &rest, request->allocator, error);
}
