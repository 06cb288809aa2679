#include "model/preprocess.h"

#include "model/resize.h"
#include "proto/decode.h"
#include "proto/npy.h"

#include <inttypes.h>
#include <math.h>

static enum status check_large_enough(struct job *job, int width, int height) {
    int least = job->model->manifest.head->min_side;
    if (width >= least && height >= least) return ST_OK;
    bool scaled = job->map.scale_x != 1 || job->map.scale_y != 1;
    return FAIL(&job->error, ST_IMAGE_TOO_SMALL,
                "the image is %dx%d%s, and the model needs at least %d pixels a side; %s", width,
                height, scaled ? " once scaled to max_side" : "", least,
                scaled ? "raise max_side" : "send a larger one");
}

/* Rounds halves to even, as Python's round does. */
static int scale_side(int side, int64_t max_side, int longest) {
    return (int)fmax(1, nearbyint((double)side * (double)max_side / longest));
}

static enum status prepare_image(struct job *job, int orientation, struct allocator *allocator) {
    struct tensor *image = &job->input.tensor;
    struct error *error = &job->error;
    int channels = job->model->image_channels;
    if (job->options.orient == ORIENT_STORED) orientation = 1;
    job->input.is_image = true;

    /* Colour is dropped first and added last, so that the steps between have less to move. */
    if (channels == 1) TRY(image_set_channels(image, channels, allocator, error));
    TRY(image_orient(image, orientation, allocator, error));
    int width = image_width(image);
    int height = image_height(image);
    job->result.image = (struct image_info){width, height, orientation};

    int longest = width > height ? width : height;
    if (job->options.max_side && longest > job->options.max_side) {
        TRY(resize_image(image, scale_side(width, job->options.max_side, longest),
                         scale_side(height, job->options.max_side, longest), FILTER_BILINEAR,
                         allocator, error));
        job->map.scale_x = (double)width / image_width(image);
        job->map.scale_y = (double)height / image_height(image);
    }
    TRY(check_large_enough(job, image_width(image), image_height(image)));
    return image_set_channels(image, channels, allocator, error);
}

static bool is_channels_first(const struct model *model, const struct tensor *array) {
    return array->rank == 3 && array->shape[0] == model->image_channels;
}

static bool is_image_array(const struct model *model, const struct tensor *array) {
    if (!model->takes_images || is_channels_first(model, array)) return false;
    return array->rank == 2 || (array->rank == 3 && (array->shape[2] == 1 || array->shape[2] == 3));
}

static enum status prepare_image_array(struct job *job, uint64_t max_pixels,
                                       struct allocator *allocator) {
    struct tensor *array = &job->input.tensor;
    TRY(image_check_size(array->shape[1], array->shape[0], max_pixels, &job->error));
    if (array->rank == 2) array->shape[array->rank++] = 1;
    if (array->dtype == DT_UINT16)
        TRY(image_from_uint16(array, allocator, &job->error));
    else if (dtype_kind(array->dtype) == 'f')
        TRY(tensor_to_float(array, DT_FLOAT32, allocator, &job->error));
    else if (array->dtype != DT_UINT8)
        return FAIL(&job->error, ST_BAD_ARRAY,
                    "an image of %s has no known range; send uint8, uint16, or floats from 0 to 1",
                    dtype_name(array->dtype));
    return prepare_image(job, 1, allocator);
}

/* On the CPU the model throws by itself. On a GPU it would end the process. */
static enum status check_indices(struct job *job) {
    const struct tensor *array = &job->input.tensor;
    int64_t limit = job->model->index_limit;
    if (limit == 0 || !model_is_on_gpu(job->model)) return ST_OK;
    size_t count = tensor_count(array);
    for (size_t i = 0; i < count; i++) {
        double index = tensor_value(array, i);
        if (!(index >= 0 && index < (double)limit))
            return FAIL(&job->error, ST_BAD_ARRAY,
                        "the array holds %.0f, but the model takes indices from 0 to %" PRId64,
                        index, limit - 1);
    }
    return ST_OK;
}

static enum status prepare_array(struct job *job, uint64_t max_pixels,
                                 struct allocator *allocator) {
    const struct model *model = job->model;
    struct tensor *array = &job->input.tensor;
    if (is_image_array(model, array)) return prepare_image_array(job, max_pixels, allocator);

    if (model->takes_images && is_channels_first(model, array)) {
        TRY(image_check_size(array->shape[2], array->shape[1], max_pixels, &job->error));
        TRY(check_large_enough(job, (int)array->shape[2], (int)array->shape[1]));
    } else if (model->manifest.head->needs_image) {
        char shape[TENSOR_TEXT_BYTES];
        return FAIL(&job->error, ST_BAD_ARRAY,
                    "the array is %s, but the model takes one image with no batch axis; send HxW, "
                    "HxWx3 or %dxHxW",
                    tensor_describe(array, shape), model->image_channels);
    }
    if (model->input_dtype != DT_COUNT)
        return tensor_to_float(array, model->input_dtype, allocator, &job->error);
    /* float64 is the default in R and NumPy, and almost never what a model takes. */
    return array->dtype == DT_FLOAT64 ? tensor_to_float(array, DT_FLOAT32, allocator, &job->error)
                                      : ST_OK;
}

enum status preprocess(struct job *job, struct input_limits limits, struct allocator *allocator) {
    uint64_t max_pixels = limits.max_pixels;
    const uint8_t *data = (const uint8_t *)job->body.data;
    size_t size = job->body.size;
    if (size == 0)
        return FAIL(&job->error, ST_EMPTY_BODY,
                    "the body is empty; send an image, as in curl --data-binary @photo.jpg");

    bool is_array = npy_recognise(data, size);
    struct decoded_image decoded = {0};
    enum status status =
        is_array ? npy_read(data, size, allocator, &decoded.image, &job->error)
                 : decode_image(&(struct decode_request){data, size, max_pixels, allocator},
                                &decoded, &job->error);
    job->input.tensor = decoded.image;
    buffer_free(&job->body);
    TRY(status);
    TRY(is_array ? prepare_array(job, max_pixels, allocator)
                 : prepare_image(job, decoded.orientation, allocator));
    job->input.finite = tensor_is_finite(&job->input.tensor);
    return job->input.is_image && job->input.tensor.dtype == DT_UINT8 ? ST_OK : check_indices(job);
}
