/* The image pass, which must give the bytes of the CPU's own turning, gray and resampling. */
#include "proto/image/image.h"
#include "runtime/cpu/counting.h"
#include "runtime/cpu/resample.h"
#include "tests/kernels/cuda/checker.h"

#include <stdio.h>
#include <string.h>

enum { MAX_SIDE = 40, MAX_TAPS = 7 };

static struct gpu_image_pass pass;
static int orientation;

static void describe(void) {
    printf("orientation %d, %d channels to %d, a window of %dx%d, %s\n", orientation,
           pass.source_channels, pass.channels, pass.window_width, pass.window_height,
           !pass.footprints   ? "copied"
           : pass.is_vertical ? "vertical"
                              : "horizontal");
}

static void *allocate(struct allocator *allocator, size_t bytes) {
    (void)allocator;
    return guarded(bytes, ALLOCATOR_ALIGNMENT);
}

/* release_blocks does it. */
static void release(struct allocator *allocator, void *memory) {
    (void)allocator, (void)memory;
}

static struct allocator allocator = {allocate, release};

static struct tensor random_image(void) {
    struct tensor image = image_layout(DT_UINT8, random_between(1, MAX_SIDE),
                                       random_between(1, MAX_SIDE), pass.source_channels);
    uint8_t *levels = image.data = guarded(tensor_bytes(&image), 1);
    bool is_harsh = random_between(0, 2) == 0;
    for (size_t i = 0; i < tensor_bytes(&image); i++)
        levels[i] = is_harsh ? 255 * random_between(0, 1) : random_between(0, 255);
    return image;
}

/* By EXIF's definitions: the first four orientations mirror, and the others then transpose. */
static void place_source(const struct tensor *stored) {
    static const bool mirrors_x[] = {0, 0, 1, 1, 0, 0, 0, 1, 1};
    static const bool mirrors_y[] = {0, 0, 0, 1, 1, 0, 1, 1, 0};
    int64_t across = pass.source_channels, down = across * image_width(stored);
    pass.source = device_buffer(stored->data, tensor_bytes(stored), 1);
    if (mirrors_x[orientation]) pass.source += (image_width(stored) - 1) * across, across = -across;
    if (mirrors_y[orientation]) pass.source += (image_height(stored) - 1) * down, down = -down;
    pass.step_x = orientation < 5 ? across : down;
    pass.step_y = orientation < 5 ? down : across;
}

/* They move along the source. Some weights are negative, so sums pass both ends of a byte. */
static void fill_footprints(const struct resample_pass *resampling) {
    const int one = 1 << RESAMPLE_FRACTION_BITS, length = (int)resampling->source_length;
    for (size_t i = 0; i < resampling->target_length; i++) {
        struct footprint *footprint = footprint_at(resampling, i);
        footprint->first = (int)(i * length / resampling->target_length);
        footprint->count = random_between(1, min_int(MAX_TAPS, length - footprint->first));
        for (int tap = 0; tap < footprint->count; tap++)
            footprint->weights[tap].fixed =
                random_between(-one / 2, 2 * one - 1) / footprint->count;
    }
}

static struct tensor resampled(const struct tensor *image) {
    int axis = !pass.is_vertical;
    struct tensor result = *image;
    result.shape[axis] = random_between(1, MAX_SIDE);
    result.data = guarded(tensor_bytes(&result), 1);
    pass.footprint_bytes = sizeof(struct footprint) + MAX_TAPS * sizeof(union resample_weight);
    size_t bytes = result.shape[axis] * pass.footprint_bytes;
    struct resample_pass resampling = {
        false,         image->shape[axis], result.shape[axis],  image->shape[!axis],
        pass.channels, guarded(bytes, 4),  pass.footprint_bytes};
    fill_footprints(&resampling);
    pass.footprints = device_buffer(resampling.footprints, bytes, 4);
    if (pass.is_vertical)
        resample_height(tier_best(), &resampling, image->data, result.data);
    else
        resample_width(tier_best(), &resampling, image->data, result.data,
                       guarded(resample_width_scratch_bytes(&resampling), ALLOCATOR_ALIGNMENT));
    return result;
}

/* Chooses the target around the window, and returns what it should hold. */
static const uint8_t *framed(const struct tensor *window) {
    int most = random_between(0, 1) * 5;
    pass.window_width = image_width(window);
    pass.window_height = image_height(window);
    pass.left = random_between(0, most);
    pass.top = random_between(0, most);
    pass.width = pass.left + pass.window_width + random_between(0, most);
    pass.height = pass.top + pass.window_height + random_between(0, most);
    size_t row = (size_t)pass.width * pass.channels,
           run = (size_t)pass.window_width * pass.channels;
    uint8_t *target = memset(guarded(pass.height * row, 1), pass.fill, pass.height * row);
    for (int y = 0; y < pass.window_height; y++)
        memcpy(target + (pass.top + y) * row + (size_t)pass.left * pass.channels,
               (char *)window->data + y * run, run);
    return target;
}

void check_gpu_image(int number) {
    orientation = 1 + number % 8;
    pass = (struct gpu_image_pass){.source_channels = random_between(0, 2) ? 3 : 1,
                                   .channels = random_between(0, 1) ? 3 : 1,
                                   .is_vertical = random_between(0, 1),
                                   .fill = random_between(0, 255)};
    checker.describe = describe;
    struct tensor image = random_image();
    place_source(&image);
    expect_ok(image_orient(&image, orientation, &allocator, &checker.error));
    expect_ok(image_set_channels(&image, pass.channels, &allocator, &checker.error));
    if (number % 3) image = resampled(&image);
    const uint8_t *expected = framed(&image);
    size_t bytes = (size_t)pass.width * pass.height * pass.channels;
    pass.target = device_buffer(NULL, bytes, 1);
    expect_ok(checker.kernels->image_pass(checker.stream, &pass, &checker.error));
    expect_within("images", memcmp(device_read(pass.target, bytes), expected, bytes) != 0, 0);
}
