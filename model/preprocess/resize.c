/* One pass along each axis. Bytes use Pillow's fixed point and are rounded after each pass, which
 * is what makes them equal Pillow's: a level's difference can move a keypoint. */
#include "model/preprocess/resize.h"

#include "runtime/cpu/resample.h"

#include <math.h>

enum axis { HEIGHT, WIDTH };

static double triangle(double distance) {
    return distance < 1 ? 1 - distance : 0;
}

/* Keys's, with a = -0.5. */
static double cubic(double distance) {
    if (distance < 1) return (1.5 * distance - 2.5) * distance * distance + 1;
    return distance < 2 ? (((distance - 5) * distance + 8) * distance - 4) * -0.5 : 0;
}

static inline double filter_weight(enum resize_filter filter, double distance) {
    return filter == FILTER_BICUBIC ? cubic(distance) : triangle(distance);
}

struct sampling {
    struct resize_axis axis;
    int source_length;
    enum resize_filter filter;
    double scale;
    double stretch; /* the curve widens as the image shrinks, which is the antialiasing */
    double reach;
};

static struct sampling sampling_of(struct resize_axis axis, int source_length,
                                   enum resize_filter filter) {
    double scale = axis.extent / axis.length;
    double stretch = fmax(scale, 1);
    double radius = filter == FILTER_BICUBIC ? 2 : 1;
    return (struct sampling){axis, source_length, filter, scale, stretch, radius * stretch};
}

static bool keeps_pixels(const struct sampling *sampling) {
    return sampling->scale == 1 && sampling->axis.count == sampling->source_length;
}

static double centre_of(const struct sampling *sampling, int index) {
    return sampling->axis.start + (sampling->axis.first + index + 0.5) * sampling->scale;
}

/* The source's pixels that make the target's from `first` to `last`. */
struct run {
    int first, count;
};

static struct run sources_of(const struct sampling *sampling, int first, int last) {
    double from = centre_of(sampling, first) - sampling->reach + 0.5;
    double to = centre_of(sampling, last) + sampling->reach + 0.5;
    int start = from > 0 ? (int)from : 0;
    int end = to < sampling->source_length ? (int)to : sampling->source_length;
    return (struct run){start, end - start};
}

/* heights is room for one footprint's. The source's first `skipped` pixels are not in memory. */
static void fill_footprints(const struct resample_pass *pass, const struct sampling *sampling,
                            int skipped, double *heights) {
    double step = 1 / sampling->stretch;
    for (int index = 0; index < sampling->axis.count; index++) {
        double centre = centre_of(sampling, index);
        struct run run = sources_of(sampling, index, index);
        struct footprint *footprint = footprint_at(pass, index);
        *footprint = (struct footprint){run.first - skipped, run.count};
        double total = 0;
        for (int i = 0; i < run.count; i++) {
            heights[i] = filter_weight(sampling->filter, fabs(run.first + i - centre + 0.5) * step);
            total += heights[i];
        }
        for (int i = 0; i < run.count; i++) {
            double weight = heights[i] / total;
            double fixed = weight * (1 << RESAMPLE_FRACTION_BITS);
            if (pass->floats)
                footprint->weights[i].real = (float)weight;
            else
                footprint->weights[i].fixed = (int32_t)(fixed + copysign(0.5, fixed));
        }
    }
}

/* If that would change nothing, target borrows the source. */
static enum status resample_axis(const struct tensor *source, enum axis axis,
                                 const struct sampling *sampling, int skipped,
                                 struct allocator *allocator, struct tensor *target,
                                 struct error *error) {
    int length = sampling->axis.count;
    *target = *source;
    target->owner = NULL;
    if (keeps_pixels(sampling)) return ST_OK;
    target->shape[axis] = length;
    TRY(tensor_allocate(target, allocator, error));

    struct resample_pass pass = {.floats = source->dtype != DT_UINT8,
                                 .source_length = source->shape[axis],
                                 .target_length = length,
                                 .breadth = source->shape[!axis],
                                 .channels = image_channels(source)};
    size_t taps = 2 * (size_t)ceil(sampling->reach) + 1;
    pass.footprint_bytes = sizeof(struct footprint) + taps * sizeof(union resample_weight);
    size_t band_bytes = axis == WIDTH ? resample_width_scratch_bytes(&pass) : 0;
    band_bytes += -band_bytes % ALLOCATOR_ALIGNMENT;
    size_t scratch_bytes = band_bytes + taps * sizeof(double);
    char *scratch = allocator->allocate(allocator, scratch_bytes + length * pass.footprint_bytes);
    if (!scratch) return FAIL_MEMORY(error);
    pass.footprints = scratch + scratch_bytes;
    fill_footprints(&pass, sampling, skipped, (double *)(scratch + band_bytes));

    if (axis == WIDTH)
        resample_width(tier_best(), &pass, source->data, target->data, scratch);
    else
        resample_height(tier_best(), &pass, source->data, target->data);
    allocator->release(allocator, scratch);
    return ST_OK;
}

static struct tensor borrow_rows(const struct tensor *image, struct run rows) {
    struct tensor part =
        image_layout(image->dtype, image_width(image), rows.count, image_channels(image));
    part.data = (char *)image->data + tensor_bytes(image) / image_height(image) * rows.first;
    return part;
}

enum status resize_image(struct tensor *image, struct resize_axis across, struct resize_axis down,
                         enum resize_filter filter, struct allocator *allocator,
                         struct error *error) {
    const struct sampling samplings[] = {[HEIGHT] = sampling_of(down, image_height(image), filter),
                                         [WIDTH] = sampling_of(across, image_width(image), filter)};
    /* The order affects the rounding, so it is Pillow 13's: the width first, unless it is tall. */
    int rows_lost = image_height(image) - down.length;
    bool tall = rows_lost > 0 && rows_lost > 2 * (int64_t)(image_width(image) - across.length);
    enum axis last = tall ? WIDTH : HEIGHT;
    if (keeps_pixels(&samplings[last])) last = !last;
    if (keeps_pixels(&samplings[last])) return ST_OK;

    struct run rows = sources_of(&samplings[HEIGHT], 0, down.count - 1);
    struct tensor source = borrow_rows(image, rows);
    const int skipped[] = {[HEIGHT] = rows.first, [WIDTH] = 0};
    struct tensor halfway = {0};
    struct tensor resized = {0};
    enum status status = resample_axis(&source, !last, &samplings[!last], skipped[!last], allocator,
                                       &halfway, error);
    if (status == ST_OK)
        status = resample_axis(&halfway, last, &samplings[last], skipped[last], allocator, &resized,
                               error);
    tensor_free(&halfway);
    tensor_free(status == ST_OK ? image : &resized);
    if (status == ST_OK) *image = resized;
    return status;
}
