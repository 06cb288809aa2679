/* The keypoints head. A last bit of a score can decide a peak, so the scores are checked first, and
 * the CPU's suppression then runs on the GPU's own and must agree exactly. */
#include "model/heads/suppress.h"
#include "proto/core/float16.h"
#include "runtime/cpu/counting.h"
#include "tests/kernels/cuda/checker.h"

#include <stdio.h>
#include <stdlib.h>

enum scene { VARIED, FEW_LEVELS, FLAT, WITH_NAN, SCENE_COUNT };

static struct gpu_keypoints head;
static enum scene scene;
static const float *device_scores;

static void describe(void) {
    printf("%dx%dx%d cells of scene %d, radius %d, border %d, threshold %g, %d of depth %d\n",
           head.items, head.rows, head.columns, scene, head.radius, head.border, head.threshold,
           head.count, head.depth);
}

static bool note_scores(enum kernel kernel, struct grid grid, const void *arguments) {
    (void)grid;
    if (kernel == KERNEL_score_pixels)
        device_scores = ((const struct keypoints_arguments *)arguments)->pixel_scores;
    return true;
}

static void choose_head(int number) {
    static const int radii[] = {4, 0, 1, 2, 3, 5, 64}, depths[] = {1, 31, 32, 33, 256, 300};
    bool has_many = number % 8 == 1;
    scene = random_between(0, SCENE_COUNT - 1);
    head = (struct gpu_keypoints){
        .items = random_between(1, 2),
        .rows = random_between(has_many ? 6 : 1, 9),
        .columns = random_between(has_many ? 6 : 1, 9),
        .radius = number % 8 < LENGTH(radii) ? radii[number % 8] : random_between(6, 63),
        .border = random_between(0, 9) ? random_between(0, 4) : random_between(5, 100),
        .threshold = random_between(0, 2) ? 0 : 0.005F * (float)random_between(1, 10),
        .depth = has_many ? 5 : depths[random_between(0, LENGTH(depths) - 1)],
        .count = has_many ? 1024 * random_between(1, 3) + random_between(-1, 1)
                          : random_between(1, 1 << random_between(1, 7)),
        .magic_leap = random_between(0, 1),
        .halves = random_between(0, 2) == 0};
}

static size_t all_cells(void) {
    return (size_t)head.items * head.rows * head.columns;
}

static const float *random_logits(void) {
    size_t count = all_cells() * CELL_CLASSES;
    float *logits = random_floats(count);
    for (size_t i = 0; i < count; i++)
        logits[i] = scene == FLAT ? 0 : scene == FEW_LEVELS ? roundf(logits[i]) : 4 * logits[i];
    static const float spoilers[] = {NAN, INFINITY, -INFINITY, 200};
    for (int i = 0; scene == WITH_NAN && i < LENGTH(spoilers); i++)
        logits[random_between(0, (int)count - 1)] = spoilers[i];
    return logits;
}

static void check_scores(const float *logits, const float *scores) {
    size_t width = (size_t)head.columns * CELL_SIDE;
    float *expected = floats(all_cells() * CELL_SIDE * CELL_SIDE);
    for (size_t cell = 0; cell < all_cells(); cell++, logits += CELL_CLASSES) {
        double total = 0;
        for (int i = 0; i < CELL_CLASSES; i++) total += exp((double)logits[i]);
        float *corner = expected + (cell / head.columns * width + cell % head.columns) * CELL_SIDE;
        for (int i = 0; i < CELL_CLASSES - 1; i++)
            corner[i / CELL_SIDE * width + i % CELL_SIDE] =
                isfinite(total) ? (float)(exp((double)logits[i]) / total) : 0;
    }
    expect_within("scores", relative_error(scores, expected, all_cells() * CELL_SIDE * CELL_SIDE),
                  1e-6);
}

static int compare_peaks(const void *left, const void *right) {
    const struct peak *a = left, *b = right;
    if (a->score != b->score) return a->score > b->score ? -1 : 1;
    return a->y != b->y ? a->y - b->y : a->x - b->x;
}

/* Best first, and then zeros up to the head's count. It overwrites the scores. */
static const struct peak *expected_peaks(float *scores, int *count) {
    int width = head.columns * CELL_SIDE, height = head.rows * CELL_SIDE;
    struct buffer found = {0};
    suppress(scores, floats((size_t)width * height), width, height, head.radius, head.threshold,
             &found);
    size_t bytes = found.size + head.count * sizeof(struct peak);
    struct peak *peaks = memset(guarded(bytes, sizeof(float)), 0, bytes);
    *count = 0;
    for (size_t i = 0; i < found.size / sizeof *peaks; i++) {
        struct peak peak = ((struct peak *)found.data)[i];
        if (min_int(min_int(peak.x, width - 1 - peak.x), min_int(peak.y, height - 1 - peak.y)) >=
            head.border)
            peaks[(*count)++] = peak;
    }
    buffer_free(&found);
    qsort(peaks, *count, sizeof *peaks, compare_peaks);
    return peaks;
}

static double length_of(const float *vector) {
    double square = 0;
    for (int i = 0; i < head.depth; i++) square += (double)vector[i] * vector[i];
    return fmax(sqrt(square), 1e-12);
}

/* As each layout's authors call grid_sample: Magic Leap's with corners aligned, the other without.
 */
static double nearness(int pixel, int cell, int cells) {
    double place = head.magic_leap ? (pixel - 3.5) / (cells * 8 - 4.5) * (cells - 1)
                                   : (pixel + 0.5) / (cells * 8) * cells - 0.5;
    return fmax(1 - fabs(place - cell), 0);
}

static void expected_descriptor(const float *map, struct peak peak, float *descriptor) {
    for (int cell = 0; cell < head.rows * head.columns; cell++, map += head.depth) {
        double weight = nearness(peak.y, cell / head.columns, head.rows) *
                        nearness(peak.x, cell % head.columns, head.columns);
        if (weight > 0) weight /= length_of(map);
        for (int i = 0; weight > 0 && i < head.depth; i++)
            descriptor[i] += (float)(weight * map[i]);
    }
    double length = length_of(descriptor);
    for (int i = 0; i < head.depth; i++) descriptor[i] = (float)(descriptor[i] / length);
}

static const float *read_descriptors(int item) {
    size_t count = (size_t)head.count * head.depth;
    if (!head.halves)
        return device_read((float *)head.descriptors + item * count, count * sizeof(float));
    const uint16_t *halves =
        device_read((uint16_t *)head.descriptors + item * count, count * sizeof *halves);
    float *values = floats(count);
    for (size_t i = 0; i < count; i++) values[i] = float16_value(halves[i]);
    return values;
}

static void check_item(int item, float *scores, const float *map) {
    int count;
    const struct peak *peaks = expected_peaks(scores, &count);
    size_t first = (size_t)item * head.count, values = (size_t)head.count * head.depth;
    const float *points = device_read(head.points + 2 * first, head.count * sizeof(float[2]));
    const float *best = device_read(head.scores + first, head.count * sizeof(float));
    float *descriptors = memset(floats(values), 0, values * sizeof(float));
    int wrong = *(int *)device_read(head.found + item, sizeof(int)) != count;
    for (size_t i = 0; i < (size_t)head.count; i++) {
        wrong += points[2 * i] != (float)peaks[i].x || points[2 * i + 1] != (float)peaks[i].y ||
                 best[i] != peaks[i].score;
        if (i < (size_t)count) expected_descriptor(map, peaks[i], descriptors + i * head.depth);
    }
    expect_within("peaks", wrong, 0);
    expect_within(head.halves ? "descriptors in float16" : "descriptors",
                  relative_error(read_descriptors(item), descriptors, values),
                  head.halves ? 3e-4 : 1e-5);
}

void check_gpu_keypoints(int number) {
    choose_head(number);
    checker.describe = describe;
    checker.on_launch = note_scores;
    const float *logits = random_logits();
    size_t rows = (size_t)head.items * head.count, map_floats = all_cells() * head.depth;
    float *map = random_floats(map_floats);
    /* Neighbours that cancel would leave a descriptor to rounding. */
    for (size_t i = 0; i < map_floats; i += head.depth) map[i] += 1.5F;

    head.logits = device_buffer(logits, all_cells() * CELL_CLASSES * sizeof(float), 16);
    head.found = device_buffer(NULL, head.items * sizeof(int), 16);
    head.scratch = device_buffer(NULL, checker.kernels->keypoints_scratch_bytes(&head), 16);
    expect_ok(checker.kernels->find_peaks(checker.stream, &head, &checker.error));
    size_t item_pixels = (size_t)head.rows * head.columns * CELL_SIDE * CELL_SIDE;
    float *scores = device_read(device_scores, head.items * item_pixels * sizeof(float));
    check_scores(logits, scores);

    head.map = device_buffer(map, map_floats * sizeof(float), 16);
    head.points = device_buffer(NULL, rows * sizeof(float[2]), 16);
    head.scores = device_buffer(NULL, rows * sizeof(float), 16);
    head.descriptors = device_buffer(NULL, rows * head.depth * (head.halves ? 2 : 4), 16);
    expect_ok(checker.kernels->describe_peaks(checker.stream, &head, &checker.error));
    for (int item = 0; item < head.items; item++)
        check_item(item, scores + item * item_pixels, map + item * (map_floats / head.items));
}
