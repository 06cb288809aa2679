/* One pass along each axis. Bytes use Pillow's fixed point and are rounded after each pass, which
 * is what makes them equal Pillow's: a level's difference can move a keypoint. */
#include "model/preprocess/resize.h"

#include "model/preprocess/resize_opencv.h"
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
    double scale;
    double stretch; /* the curve widens as the image shrinks, which is the antialiasing */
    double reach;
};

static struct sampling sampling_of(const struct resize_pass *pass) {
    double scale = pass->axis.extent / pass->axis.length;
    double stretch = pass->filter == FILTER_OPENCV ? 1 : fmax(scale, 1);
    double radius = pass->filter == FILTER_BICUBIC ? 2 : 1;
    return (struct sampling){pass->axis, pass->source_length, scale, stretch, radius * stretch};
}

static bool keeps_pixels(const struct resize_pass *pass) {
    return sampling_of(pass).scale == 1 && pass->axis.count == pass->source_length;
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

int resize_narrow(struct resize_pass *pass, int first, int count) {
    pass->axis.first += first;
    pass->axis.count = count;
    struct sampling sampling = sampling_of(pass);
    struct run run = sources_of(&sampling, 0, count - 1);
    pass->skipped = run.first;
    return run.count;
}

int resize_most_sources(const struct resize_pass *pass, int count) {
    struct sampling sampling = sampling_of(pass);
    return (int)fmin((count - 1) * sampling.scale + 2 * sampling.reach + 2, pass->source_length);
}

size_t resize_footprint_bytes(const struct resize_pass *pass) {
    size_t taps = 2 * (size_t)ceil(sampling_of(pass).reach) + 1;
    return sizeof(struct footprint) + taps * sizeof(union resample_weight);
}

void resize_write_footprints(const struct resize_pass *pass, bool floats, void *footprints) {
    struct sampling sampling = sampling_of(pass);
    size_t footprint_bytes = resize_footprint_bytes(pass);
    double step = 1 / sampling.stretch;
    for (int index = 0; index < pass->axis.count; index++) {
        double centre = centre_of(&sampling, index);
        struct run run = sources_of(&sampling, index, index);
        struct footprint *footprint =
            (struct footprint *)((char *)footprints + index * footprint_bytes);
        *footprint = (struct footprint){run.first - pass->skipped, run.count};
        double total = 0;
        for (int i = 0; i < run.count; i++)
            total += filter_weight(pass->filter, fabs(run.first + i - centre + 0.5) * step);
        for (int i = 0; i < run.count; i++) {
            double weight =
                filter_weight(pass->filter, fabs(run.first + i - centre + 0.5) * step) / total;
            double fixed = weight * (1 << RESAMPLE_FRACTION_BITS);
            if (floats)
                footprint->weights[i].real = (float)weight;
            else
                footprint->weights[i].fixed = (int32_t)(fixed + copysign(0.5, fixed));
        }
    }
}

struct resize_plan resize_plan(int width, int height, struct resize_axis across,
                               struct resize_axis down, enum resize_filter filter) {
    struct resize_pass passes[] = {[HEIGHT] = {true, down, height, .filter = filter},
                                   [WIDTH] = {false, across, width, .filter = filter}};
    struct sampling vertical = sampling_of(&passes[HEIGHT]);
    struct run rows = sources_of(&vertical, 0, down.count - 1);
    passes[HEIGHT].skipped = rows.first;
    /* The order affects the rounding, so it is Pillow 13's: the width first, unless it is tall. */
    int rows_lost = height - down.length;
    bool tall = rows_lost > 0 && rows_lost > 2 * (int64_t)(width - across.length);
    struct resize_plan plan = {rows.first, rows.count, .across = across, .down = down};
    for (int i = 0; i < 2; i++) {
        const struct resize_pass *pass = &passes[tall == (i == 0) ? HEIGHT : WIDTH];
        if (!keeps_pixels(pass)) plan.passes[plan.pass_count++] = *pass;
    }
    return plan;
}

static enum status run_pass(const struct tensor *source, const struct resize_pass *planned,
                            struct allocator *allocator, struct tensor *target,
                            struct error *error) {
    enum axis axis = planned->is_vertical ? HEIGHT : WIDTH;
    int length = planned->axis.count;
    *target = *source;
    target->owner = NULL;
    target->shape[axis] = length;
    TRY(tensor_allocate(target, allocator, error));

    struct resample_pass pass = {.floats = source->dtype != DT_UINT8,
                                 .source_length = source->shape[axis],
                                 .target_length = length,
                                 .breadth = source->shape[!axis],
                                 .channels = image_channels(source),
                                 .footprint_bytes = resize_footprint_bytes(planned)};
    size_t band_bytes = axis == WIDTH ? resample_width_scratch_bytes(&pass) : 0;
    band_bytes += -band_bytes % ALLOCATOR_ALIGNMENT;
    char *scratch = allocator->allocate(allocator, band_bytes + length * pass.footprint_bytes);
    if (!scratch) return FAIL_MEMORY(error);
    pass.footprints = scratch + band_bytes;
    resize_write_footprints(planned, pass.floats, pass.footprints);

    if (axis == WIDTH)
        resample_width(tier_best(), &pass, source->data, target->data, scratch);
    else
        resample_height(tier_best(), &pass, source->data, target->data);
    allocator->release(allocator, scratch);
    return ST_OK;
}

enum status resize_image(struct tensor *image, const struct resize_plan *plan,
                         struct allocator *allocator, struct error *error) {
    if (!plan->pass_count) return ST_OK;
    if (plan->passes[0].filter == FILTER_OPENCV && image->dtype == DT_UINT8)
        return resize_as_opencv(image, plan->across, plan->down, allocator, error);
    struct tensor current =
        image_layout(image->dtype, image_width(image), plan->rows, image_channels(image));
    current.data =
        (char *)image->data + tensor_bytes(image) / image_height(image) * plan->first_row;
    enum status status = ST_OK;
    for (int i = 0; status == ST_OK && i < plan->pass_count; i++) {
        struct tensor source = current;
        status = run_pass(&source, &plan->passes[i], allocator, &current, error);
        tensor_free(&source);
    }
    tensor_free(status == ST_OK ? image : &current);
    if (status == ST_OK) *image = current;
    return status;
}
