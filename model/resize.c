/* One pass along each axis. Bytes use 22-bit fixed point and are rounded after each
 * pass, which is what makes them equal Pillow's: a level's difference can move a keypoint. */
#include "model/resize.h"

#include <math.h>

enum { FRACTION_BITS = 22, HALF = 1 << (FRACTION_BITS - 1) };

union weight {
    int32_t fixed;
    float real;
};

/* The source samples that make one output sample. */
struct footprint {
    int first, count;
    union weight weights[];
};

struct filter {
    char *footprints;
    size_t stride;
};

static struct footprint *footprint_at(const struct filter *filter, size_t index) {
    return (struct footprint *)(filter->footprints + index * filter->stride);
}

static double triangle(int sample, double centre, double reach) {
    return fmax(0, 1 - fabs((sample - centre + 0.5) / reach));
}

static struct filter make_filter(int from, int to, bool fixed, struct allocator *allocator) {
    double scale = (double)from / to;
    double reach = fmax(scale, 1);
    struct filter filter = {.stride = sizeof(struct footprint) +
                                      (2 * (size_t)ceil(reach) + 1) * sizeof(union weight)};
    filter.footprints = allocator->allocate(allocator, to * filter.stride);
    for (int index = 0; filter.footprints && index < to; index++) {
        struct footprint *footprint = footprint_at(&filter, index);
        double centre = (index + 0.5) * scale;
        int first = (int)fmax(0, floor(centre - reach + 0.5));
        int count = (int)fmin(from, floor(centre + reach + 0.5)) - first;
        *footprint = (struct footprint){first, count};
        double total = 0;
        for (int i = 0; i < count; i++) total += triangle(first + i, centre, reach);
        for (int i = 0; i < count; i++) {
            double weight = triangle(first + i, centre, reach) / total;
            if (fixed)
                footprint->weights[i].fixed = (int32_t)lround(weight * (1 << FRACTION_BITS));
            else
                footprint->weights[i].real = (float)weight;
        }
    }
    return filter;
}

static inline uint8_t blend_bytes(const struct footprint *footprint, const uint8_t *from,
                                  size_t step) {
    int32_t sum = HALF;
    for (int i = 0; i < footprint->count; i++) sum += from[i * step] * footprint->weights[i].fixed;
    sum >>= FRACTION_BITS;
    return (uint8_t)(sum > 255 ? 255 : sum);
}

static inline float blend_floats(const struct footprint *footprint, const float *from,
                                 size_t step) {
    double sum = 0;
    for (int i = 0; i < footprint->count; i++)
        sum += (double)from[i * step] * footprint->weights[i].real;
    return (float)sum;
}

/* Resamples the middle axis of [outer][length][inner], which serves for both passes. */
static enum status resample_axis(const struct tensor *source, int axis, int length,
                                 struct allocator *allocator, struct tensor *target,
                                 struct error *error) {
    *target = *source;
    target->shape[axis] = length;
    TRY(tensor_allocate(target, allocator, error));
    bool bytes = source->dtype == DT_UINT8;
    struct filter filter = make_filter((int)source->shape[axis], length, bytes, allocator);
    if (!filter.footprints) return FAIL_MEMORY(error);

    size_t outer = axis == 1 ? image_height(source) : 1;
    size_t inner = (size_t)image_channels(source) * (axis == 1 ? 1 : image_width(source));
    size_t written = 0;
    for (size_t line = 0; line < outer; line++) {
        for (int index = 0; index < length; index++, written += inner) {
            const struct footprint *footprint = footprint_at(&filter, index);
            size_t first = (line * source->shape[axis] + footprint->first) * inner;
            if (bytes)
                for (size_t i = 0; i < inner; i++)
                    ((uint8_t *)target->data)[written + i] =
                        blend_bytes(footprint, (const uint8_t *)source->data + first + i, inner);
            else
                for (size_t i = 0; i < inner; i++)
                    ((float *)target->data)[written + i] =
                        blend_floats(footprint, (const float *)source->data + first + i, inner);
        }
    }
    allocator->release(allocator, filter.footprints);
    return ST_OK;
}

enum status resize_image(struct tensor *image, int width, int height, enum resize_filter filter,
                         struct allocator *allocator, struct error *error) {
    (void)filter;
    /* The order affects the rounding, so it is Pillow 13's: the width first, unless it is tall. */
    const int lengths[2] = {height, width};
    int first = image_height(image) - height > 2 * (int64_t)(image_width(image) - width) ? 0 : 1;
    struct tensor halfway = {0};
    struct tensor resized = {0};
    enum status status = resample_axis(image, first, lengths[first], allocator, &halfway, error);
    if (status == ST_OK)
        status = resample_axis(&halfway, !first, lengths[!first], allocator, &resized, error);
    tensor_free(&halfway);
    tensor_free(status == ST_OK ? image : &resized);
    if (status == ST_OK) *image = resized;
    return status;
}
