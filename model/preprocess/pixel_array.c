#include "model/preprocess/pixel_array.h"

#include "proto/image/image.h"

#include <math.h>

/* Bicubic and Lanczos filters overshoot by up to a third at a sharp corner. */
#define OVERSHOOT 0.5F
#define UNCHECKED "set \"check_range\": false in the manifest's \"input\""

static bool takes_floats(const struct port *port) {
    return dtype_kind(port->spec.dtype) == 'f';
}

/* These two types have a known white, so they are pixels in any layout. */
static bool is_whole_pixels(const struct port *port, const struct tensor *array) {
    return (array->dtype == DT_UINT8 || array->dtype == DT_UINT16) &&
           (takes_floats(port) || port->spec.dtype == DT_UINT8);
}

static bool is_channel_count(const struct port *port, int64_t length) {
    return port_takes_bands(port) ? length == port->image_channels : length == 1 || length == 3;
}

static bool fits_own_layout(const struct port *port, const struct tensor *array) {
    return array->rank == 3 &&
           array->shape[port->spec.channels_last ? 2 : 0] == port->image_channels;
}

bool pixel_array_has_own_layout(const struct port *port, const struct tensor *array) {
    return port->takes_images && fits_own_layout(port, array);
}

/* Whether it is what the model's metadata, or its config.pbtxt, asks for. */
static bool is_as_declared(const struct job *job, const struct engine_input *input) {
    const struct port *port = port_of(input);
    const struct tensor *array = &input->tensor;
    const struct fit *fit = &job->model->manifest.fit;
    bool is_whole = is_whole_pixels(port, array);
    if (is_whole && array->dtype != port->spec.dtype) return false;
    if (port->spec.is_bound) return !is_whole || port_allows_shape(input);
    if (!job->follows_metadata || !fits_own_layout(port, array)) return false;
    if (!is_whole) return takes_floats(port) || array->dtype == port->spec.dtype;
    const int64_t *sides = array->shape + !port->spec.channels_last;
    return fit->resize == RESIZE_NONE || (sides[0] == fit->height && sides[1] == fit->width);
}

/* A batch of one is that image. */
static struct tensor without_batch_axis(struct tensor array) {
    if (array.rank != 4 || array.shape[0] != 1) return array;
    array.rank = 3;
    memmove(array.shape, array.shape + 1, 3 * sizeof *array.shape);
    return array;
}

static bool has_image_shape(const struct port *port, const struct tensor *array) {
    return array->rank == 2 || (array->rank == 3 && (is_channel_count(port, array->shape[0]) ||
                                                     is_channel_count(port, array->shape[2])));
}

bool pixel_array_is_image(const struct job *job, const struct engine_input *input) {
    const struct port *port = port_of(input);
    const struct tensor *array = &input->tensor;
    struct tensor item = without_batch_axis(*array);
    /* A model of other channels may as well take maps that are no picture, in any other shape. */
    bool has_bands =
        port->spec.conv_channels == port->image_channels && port_takes_bands(port) &&
        !port->spec.is_bound && item.rank == 3 && has_image_shape(port, &item) &&
        (dtype_kind(array->dtype) == 'f' ? takes_floats(port) : is_whole_pixels(port, array));
    if (!(port->takes_images || has_bands) || array->rank < 2 || is_as_declared(job, input))
        return false;
    if (is_whole_pixels(port, array)) {
        /* In any other shape they would reach a model of floats unscaled, so they are refused. */
        return takes_floats(port) || has_image_shape(port, &item);
    }
    if (!port->spec.channels_last && fits_own_layout(port, array)) return false;
    return array->rank == 2 || (array->rank == 3 && is_channel_count(port, array->shape[2]));
}

static enum status find_layout(const struct job *job, const struct engine_input *input,
                               const struct tensor *item, bool *is_planar, struct error *error) {
    const struct port *port = port_of(input);
    char shape[TENSOR_TEXT_BYTES];
    if (!has_image_shape(port, item))
        return FAIL(error, ST_BAD_ARRAY,
                    "the array is %s, but an item is one image with no batch axis; make it HxW, "
                    "HxWx%d or %dxHxW, or send floats, which are not scaled",
                    tensor_describe(&input->tensor, shape), port->image_channels,
                    port->image_channels);
    bool may_be_packed = item->rank == 2 || is_channel_count(port, item->shape[2]);
    *is_planar = !may_be_packed || (!port->spec.channels_last && fits_own_layout(port, item));
    if (!*is_planar || !may_be_packed || tensor_count(item) <= 1 || job->follows_metadata ||
        (port->spec.is_bound && port_allows_shape(input)))
        return ST_OK;
    return FAIL(error, ST_BAD_ARRAY,
                "the array is %s, whose channels could be its first axis or its last; send an "
                "image this narrow as a file, such as a PNG",
                tensor_describe(&input->tensor, shape));
}

static inline void interleave_samples(const char *restrict planes, char *restrict packed,
                                      size_t pixels, size_t channels, size_t bytes) {
    for (size_t i = 0; i < pixels; i++)
        for (size_t channel = 0; channel < channels; channel++)
            memcpy(packed + (i * channels + channel) * bytes,
                   planes + (channel * pixels + i) * bytes, bytes);
}

static enum status interleave(struct tensor *array, struct allocator *allocator,
                              struct error *error) {
    struct tensor planes = *array;
    size_t channels = (size_t)planes.shape[0];
    size_t pixels = tensor_count(&planes) / channels;
    struct tensor packed = planes;
    packed.shape[0] = planes.shape[1];
    packed.shape[1] = planes.shape[2];
    packed.shape[2] = planes.shape[0];
    if (channels > 1) {
        TRY(tensor_allocate(&packed, allocator, error));
        /* With constants, the usual case compiles to plain moves. */
        if (channels == 3 && planes.dtype == DT_UINT8)
            interleave_samples(planes.data, packed.data, pixels, 3, 1);
        else
            interleave_samples(planes.data, packed.data, pixels, channels,
                               dtype_size(planes.dtype));
        tensor_free(&planes);
    }
    *array = packed;
    return ST_OK;
}

enum status pixel_array_check_sides(const int64_t *sides, uint64_t max_pixels,
                                    struct error *error) {
    if (!sides[0] || !sides[1])
        return FAIL(error, ST_IMAGE_TOO_SMALL, "the image has no pixels; send a larger one");
    return image_check_size(sides[1], sides[0], max_pixels, error);
}

enum status pixel_array_to_image(const struct job *job, struct engine_input *input,
                                 uint64_t max_pixels, struct error *error) {
    struct allocator *allocator = job->model->allocator;
    struct tensor *array = &input->tensor;
    struct tensor item = without_batch_axis(*array);
    bool is_planar;
    TRY(find_layout(job, input, &item, &is_planar, error));
    TRY(pixel_array_check_sides(item.shape + is_planar, max_pixels, error));
    *array = item;
    if (is_planar) TRY(interleave(array, allocator, error));
    if (array->rank == 2) array->shape[array->rank++] = 1;
    if (array->dtype == DT_UINT8) return ST_OK;
    if (array->dtype == DT_UINT16) return image_from_uint16(array, allocator, error);
    if (dtype_kind(array->dtype) != 'f')
        return FAIL(error, ST_BAD_ARRAY,
                    "an image of %s has no known range; send uint8, uint16, or floats from 0 to 1",
                    dtype_name(array->dtype));
    TRY(tensor_to_float(array, DT_FLOAT32, allocator, error));
    return pixel_array_check_image(job, array, ST_BAD_ARRAY, error);
}

/* False for a NaN too. With no early exit the loop vectorises. */
static bool is_within(const struct tensor *tensor, float centre, float radius) {
    if (tensor->dtype != DT_FLOAT32) return false;
    const float *values = tensor->data;
    size_t count = tensor_count(tensor);
    int within = 1;
    for (size_t i = 0; i < count; i++) within &= fabsf(values[i] - centre) <= radius;
    return within;
}

struct range {
    double least, most;
};

/* NaN and infinities mark missing data, and say nothing of the scale. */
static struct range finite_range(const struct tensor *tensor) {
    struct range range = {INFINITY, -INFINITY};
    size_t count = tensor_count(tensor);
    for (size_t i = 0; i < count; i++) {
        double value = tensor_value(tensor, i);
        if (!isfinite(value)) continue;
        if (value < range.least) range.least = value;
        if (value > range.most) range.most = value;
    }
    return range;
}

enum status pixel_array_check_image(const struct job *job, const struct tensor *image,
                                    enum status failure, struct error *error) {
    /* Bands are measurements, which may be in any unit. */
    bool is_picture = image_channels(image) == 1 || image_channels(image) == 3;
    if (image->dtype != DT_FLOAT32 || !is_picture || !job->model->manifest.checks_range ||
        is_within(image, 0.5F, 0.5F + OVERSHOOT))
        return ST_OK;
    struct range range = finite_range(image);
    if (range.least >= -OVERSHOOT && range.most <= 1 + OVERSHOOT) return ST_OK;
    return FAIL(error, failure,
                "the image's floats run from %g to %g, but black is 0 and white is 1; scale them "
                "to that, as by dividing 0..255 by 255, or for data that is no picture " UNCHECKED,
                range.least, range.most);
}

/* The largest magnitude that the manifest makes of a pixel. */
static double prepared_limit(const struct recipe *recipe) {
    double limit = 0;
    for (int i = 0; i < 3; i++)
        limit = fmax(limit, fmax(fabs(recipe->mean[i]), fabs(recipe->range - recipe->mean[i])) /
                                recipe->std[i]);
    return limit;
}

enum status pixel_array_check_prepared(const struct job *job, const struct engine_input *input,
                                       bool *is_finite, struct error *error) {
    enum { MARGIN = 4 };
    const struct manifest *manifest = &job->model->manifest;
    const struct port *port = port_of(input);
    const struct tensor *array = &input->tensor;
    if (!manifest->checks_range || !takes_floats(port) || port->expects_arrays ||
        port_takes_bands(port) || array->dtype == DT_BOOL)
        return ST_OK;
    if (dtype_kind(array->dtype) != 'f')
        return FAIL(error, ST_BAD_ARRAY,
                    "an image of %s has no known range; send uint8 or uint16, or floats as the "
                    "model takes them",
                    dtype_name(array->dtype));
    /* Without a manifest that describes its images, the model may well take 0..255. */
    if (job->follows_metadata || port->spec.is_bound || !manifest_describes_images(manifest))
        return ST_OK;
    double limit = MARGIN * prepared_limit(&manifest->recipe);
    *is_finite = is_within(array, 0, (float)fmin(limit, UINT16_MAX));
    if (*is_finite) return ST_OK;
    struct range range = finite_range(array);
    if (range.most <= limit || range.most > UINT8_MAX * (1 + OVERSHOOT) || range.least < 0)
        return ST_OK;
    return FAIL(
        error, ST_BAD_ARRAY,
        "the array's floats run from %g to %g, but floats with their channels first reach "
        "the model unscaled; send pixels as uint8, or for data that is no picture " UNCHECKED,
        range.least, range.most);
}
