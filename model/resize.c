/* One pass along each axis. Bytes use Pillow's fixed point and are rounded after each pass, which
 * is what makes them equal Pillow's: a level's difference can move a keypoint. */
#include "model/resize.h"

#include "runtime/kernels/resample.h"

#include <math.h>

enum axis { HEIGHT, WIDTH };

static double triangle(double distance) {
    return fmax(0, 1 - distance);
}

/* Keys's, with a = -0.5. */
static double cubic(double distance) {
    if (distance < 1) return (1.5 * distance - 2.5) * distance * distance + 1;
    return distance < 2 ? (((distance - 5) * distance + 8) * distance - 4) * -0.5 : 0;
}

static const struct curve {
    double (*height_at)(double distance);
    double radius;
} curves[] = {[FILTER_BILINEAR] = {triangle, 1}, [FILTER_BICUBIC] = {cubic, 2}};

static double scale_of(const struct resample_pass *pass) {
    return (double)pass->source_length / (double)pass->target_length;
}

/* The curve widens as the image shrinks, which is the antialiasing. */
static double stretch_of(const struct resample_pass *pass) {
    return fmax(scale_of(pass), 1);
}

static void fill_footprint(const struct resample_pass *pass, const struct curve *curve,
                           size_t index) {
    double centre = ((double)index + 0.5) * scale_of(pass);
    double reach = curve->radius * stretch_of(pass);
    double step = 1 / stretch_of(pass);
    int first = (int)fmax(0, centre - reach + 0.5);
    int count = (int)fmin((double)pass->source_length, centre + reach + 0.5) - first;
    struct footprint *footprint = footprint_at(pass, index);
    *footprint = (struct footprint){first, count};
    double total = 0;
    for (int i = 0; i < count; i++)
        total += curve->height_at(fabs(first + i - centre + 0.5) * step);
    for (int i = 0; i < count; i++) {
        double weight = curve->height_at(fabs(first + i - centre + 0.5) * step) / total;
        if (pass->floats)
            footprint->weights[i].real = (float)weight;
        else
            footprint->weights[i].fixed = (int32_t)lround(weight * (1 << RESAMPLE_FRACTION_BITS));
    }
}

/* If the length is already right, target borrows the source. */
static enum status resample_axis(const struct tensor *source, enum axis axis, int length,
                                 const struct curve *curve, struct allocator *allocator,
                                 struct tensor *target, struct error *error) {
    *target = *source;
    target->owner = NULL;
    if (source->shape[axis] == length) return ST_OK;
    target->shape[axis] = length;
    TRY(tensor_allocate(target, allocator, error));

    struct resample_pass pass = {.floats = source->dtype != DT_UINT8,
                                 .source_length = source->shape[axis],
                                 .target_length = length,
                                 .breadth = source->shape[!axis],
                                 .channels = image_channels(source)};
    size_t taps = 2 * (size_t)ceil(curve->radius * stretch_of(&pass)) + 1;
    pass.footprint_bytes = sizeof(struct footprint) + taps * sizeof(union resample_weight);
    size_t scratch_bytes = axis == WIDTH ? resample_width_scratch_bytes(&pass) : 0;
    scratch_bytes += -scratch_bytes % ALLOCATOR_ALIGNMENT;
    char *scratch = allocator->allocate(allocator, scratch_bytes + length * pass.footprint_bytes);
    if (!scratch) return FAIL_MEMORY(error);
    pass.footprints = scratch + scratch_bytes;
    for (int index = 0; index < length; index++) fill_footprint(&pass, curve, index);

    if (axis == WIDTH)
        resample_width(tier_best(), &pass, source->data, target->data, scratch);
    else
        resample_height(tier_best(), &pass, source->data, target->data);
    allocator->release(allocator, scratch);
    return ST_OK;
}

enum status resize_image(struct tensor *image, int width, int height, enum resize_filter filter,
                         struct allocator *allocator, struct error *error) {
    if (width == image_width(image) && height == image_height(image)) return ST_OK;
    /* The order affects the rounding, so it is Pillow 13's: the width first, unless it is tall. */
    int rows_lost = image_height(image) - height;
    bool tall = rows_lost > 0 && rows_lost > 2 * (int64_t)(image_width(image) - width);
    enum axis last = tall ? WIDTH : HEIGHT;
    const int lengths[] = {[HEIGHT] = height, [WIDTH] = width};
    if (image->shape[last] == lengths[last]) last = !last;

    const struct curve *curve = &curves[filter];
    struct tensor halfway = {0};
    struct tensor resized = {0};
    enum status status =
        resample_axis(image, !last, lengths[!last], curve, allocator, &halfway, error);
    if (status == ST_OK)
        status = resample_axis(&halfway, last, lengths[last], curve, allocator, &resized, error);
    tensor_free(&halfway);
    tensor_free(status == ST_OK ? image : &resized);
    if (status == ST_OK) *image = resized;
    return status;
}
