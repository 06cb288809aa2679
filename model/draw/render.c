#include "model/draw/render.h"

#include "model/draw/pair.h"
#include "proto/image/png_write.h"

#include <math.h>

/* How an array holds an image. No channels means that it does not. */
struct pixels {
    const struct tensor *values;
    int64_t width, height;
    int channels;
    bool planar, bgr;
    double white;
};

/* NaN is black. */
static uint8_t to_level(double value) {
    return value >= 255 ? 255 : value > 0 ? (uint8_t)lrint(value) : 0;
}

static enum status to_bytes(const struct pixels *pixels, struct allocator *allocator,
                            struct tensor *image, struct error *error) {
    *image = image_layout(DT_UINT8, pixels->width, pixels->height, pixels->channels);
    TRY(tensor_allocate(image, allocator, error));
    size_t count = (size_t)(pixels->width * pixels->height);
    size_t channels = pixels->channels;
    double scale = 255 / pixels->white;
    uint8_t *level = image->data;
    for (size_t i = 0; i < count; i++) {
        for (size_t channel = 0; channel < channels; channel++) {
            size_t from = pixels->bgr ? channels - 1 - channel : channel;
            size_t index = pixels->planar ? from * count + i : i * channels + from;
            *level++ = to_level(tensor_value(pixels->values, index) * scale);
        }
    }
    return ST_OK;
}

/* Channels first where both would do, as PyTorch has them. */
static struct pixels find_pixels(const struct tensor *output) {
    const int64_t *shape = output->shape;
    if (tensor_count(output) == 0 || tensor_count(output) > INT32_MAX) return (struct pixels){0};
    if (output->rank == 2) return (struct pixels){output, shape[1], shape[0], 1};
    if (output->rank == 3 && is_gray_or_rgb(shape[0]))
        return (struct pixels){output, shape[2], shape[1], (int)shape[0], .planar = true};
    if (output->rank == 3 && is_gray_or_rgb(shape[2]))
        return (struct pixels){output, shape[1], shape[0], (int)shape[2]};
    return (struct pixels){0};
}

static enum status refuse_outputs(const struct result *result, int images, struct error *error) {
    struct buffer known = {0};
    char shape[TENSOR_TEXT_BYTES];
    for (int i = 0; i < result->output_count; i++)
        buffer_printf(&known, "%s%s is %s", i ? ", " : "", result->outputs[i].name,
                      tensor_describe(&result->outputs[i].tensor, shape));
    error_set(error, ST_BAD_PARAMETER,
              "with no head to draw, format=png needs one output that is an image of 1 or 3 "
              "channels, but %.400s; %s",
              buffer_text(&known), images ? "choose one with outputs" : "ask for json or npz");
    buffer_free(&known);
    return ST_BAD_PARAMETER;
}

/* Any table has two axes, so beside other outputs that is not enough to be taken for the image. */
static enum status choose_output(const struct result *result, struct pixels *chosen,
                                 struct error *error) {
    int possible = 0;
    int likely = 0;
    for (int i = 0; i < result->output_count; i++) {
        struct pixels pixels = find_pixels(&result->outputs[i].tensor);
        if (!pixels.channels) continue;
        possible++;
        if (pixels.values->rank == 2 && result->output_count > 1) continue;
        likely++;
        *chosen = pixels;
    }
    return likely == 1 ? ST_OK : refuse_outputs(result, possible, error);
}

static double white_of(enum dtype dtype, double float_range) {
    if (dtype_kind(dtype) == 'f') return float_range;
    return dtype == DT_BOOL ? 1 : dtype == DT_UINT16 ? UINT16_MAX : UINT8_MAX;
}

/* A model that returns an image is taken to return it as it was given one. */
static enum status read_output(struct job *job, struct tensor *image) {
    const struct manifest *manifest = &job->model->manifest;
    struct pixels pixels = {0};
    TRY(choose_output(&job->result, &pixels, &job->error));
    pixels.white = white_of(pixels.values->dtype, manifest->recipe.range);
    pixels.bgr = manifest->recipe.bgr;
    return to_bytes(&pixels, job->reply.last.allocator, image, &job->error);
}

static enum status draw_result(struct job *job, draw_fn *draw, struct tensor *canvas) {
    struct tensor *picture = &job->picture;
    if (!picture->data)
        return FAIL(
            &job->error, ST_BAD_PARAMETER,
            "format=png draws on the image that was sent, but the input is an array that is "
            "no image; send an image file, or ask for json or npz");
    if (picture->dtype == DT_UINT8) {
        *canvas = *picture;
        *picture = (struct tensor){0};
    } else {
        struct pixels pixels = {picture, image_width(picture), image_height(picture),
                                image_channels(picture), .white = 1};
        TRY(to_bytes(&pixels, job->reply.last.allocator, canvas, &job->error));
        tensor_free(picture);
    }
    TRY(image_set_channels(canvas, 3, job->reply.last.allocator, &job->error));
    return draw(canvas, &job->result, &job->error);
}

/* The pictures are shared, so they are copied. */
static enum status draw_matches(struct job *job, struct tensor *canvas) {
    struct allocator *allocator = job->reply.last.allocator;
    struct tensor pictures[2] = {0};
    enum status status = ST_OK;
    for (int i = 0; status == ST_OK && i < 2; i++) {
        const struct tensor *own = &job->pair.sides[i]->picture;
        if (!own->data)
            status = FAIL(&job->error, ST_BAD_PARAMETER,
                          "format=png draws on the images that were sent; send image files, or ask "
                          "for json or npz");
        struct pixels pixels = {own, image_width(own), image_height(own), image_channels(own),
                                .white = white_of(own->dtype, 1)};
        if (status == ST_OK) status = to_bytes(&pixels, allocator, &pictures[i], &job->error);
        if (status == ST_OK) status = image_set_channels(&pictures[i], 3, allocator, &job->error);
    }
    if (status == ST_OK) status = draw_pair(pictures, &job->result, allocator, canvas, &job->error);
    for (int i = 0; i < 2; i++) tensor_free(&pictures[i]);
    return status;
}

enum status render_reply(struct job *job) {
    draw_fn *draw = job->model->manifest.head->draw;
    struct tensor image = {0};
    enum status status = job->pair.sides[0] ? draw_matches(job, &image)
                         : draw             ? draw_result(job, draw, &image)
                                            : read_output(job, &image);
    tensor_free(&job->picture);
    if (status == ST_OK) status = encode_png(&job->reply.last, &image, &job->error);
    tensor_free(&image);
    return status;
}
