/* Runs the trial kernels in the emulator. They are known to be right on a GPU, so this checks the
 * emulator's instructions. Their weights come from the product's packing, which checks that too. */
#include "runtime/cpu/counting.h"
#include "runtime/cuda/kernels/arguments.h"
#include "runtime/cuda/library.h"
#include "runtime/cuda/pack.h"
#include "tests/kernels/cuda/emulator/emulator.h"
#include "tests/kernels/harness.h"
#include "tests/kernels/layers.h"
#include "tests/kernels/reference.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

typedef void gather_kernel(const float *input, const void *weights, const float *bias,
                           const float *residual, float *output, int pixels, int height, int width,
                           int quads, int out_h, int out_w, int channels, int size, int stride,
                           int pad, float least);
typedef void conv_kernel(const void *input, const void *weights, const float *bias,
                         const float *stem, void *output, int height, int width, int blocks_in,
                         int panels, float least);
gather_kernel trial_gather_split8, trial_gather_split1;
conv_kernel trial_stem_bf16, trial_last_bf16, trial_stem_f16, trial_last_f16;
void score(const float *logits, float *scores, int *counts, int items, int rows, int columns,
           int stride);
void suppress(const float *scores, const uint8_t *before, uint8_t *after, void *keys, int *counts,
              int height, int width, int border, float threshold);
void choose(const void *keys, int *counts, float *points, float *scores, int height, int width);
void describe(const float *map, const float *points, float *descriptors, int rows, int columns);

enum { HEIGHT = 22, WIDTH = 38, PIXELS = HEIGHT * WIDTH };
static const struct conv_activation relu = {ACT_CLAMP, 0, INFINITY};
static const struct conv_axis three = {3, 1, 1, 1};

static void expect(const char *subject, const float *actual, const float *expected, size_t count,
                   double tolerance) {
    double error = relative_error(actual, expected, count);
    printf("%-32s%9.1e\n", subject, error);
    if (error > tolerance) exit(1);
}

/* One layer's launch. */
struct call {
    gather_kernel *gather;
    conv_kernel *conv;
    struct conv_shape shape;
    int height, width;
    const void *input, *weights;
    const float *bias, *residual, *stem;
    void *output;
};

/* Fills in the weights, and returns what the layer should make of that input. */
static float *prepare(struct call *call, enum gpu_factors factors, const float *input) {
    struct gpu_filter filter = {call->shape, call->gather ? GPU_GATHER : GPU_TILED, factors};
    struct conv_weights weights = random_weights(&call->shape);
    void *packed = guarded(pack_bytes(&filter), 16);
    pack_filter(&filter, &weights, packed);
    call->bias = packed;
    call->weights = (char *)packed + pack_layout_of(&filter).weights;
    size_t count = (size_t)PIXELS * call->shape.out_channels;
    call->output = guarded(count * sizeof(float), 16);
    float *expected = floats(count);
    reference_conv(&call->shape, &weights, input, call->height, call->width, call->residual,
                   expected);
    return expected;
}

static void call_gather(const void *argument) {
    const struct call *c = argument;
    c->gather(c->input, c->weights, c->bias, c->residual, c->output, PIXELS / 4, HEIGHT, WIDTH,
              c->shape.in_channels / QUAD, HEIGHT / 2, WIDTH / 2, c->shape.out_channels, 3, 2, 1,
              0);
}

static void check_gather(gather_kernel *kernel, int block_pixels, int warps) {
    const struct conv_axis halving = {3, 2, 1, 1};
    const size_t count = (size_t)PIXELS / 4 * 68;
    struct call call = {.gather = kernel,
                        .shape = {20, 68, halving, halving, .adds = true, .activation = relu},
                        HEIGHT,
                        WIDTH,
                        random_floats((size_t)PIXELS * 20),
                        .residual = random_floats(count)};
    const float *expected = prepare(&call, GPU_TWO_BFLOAT16, call.input);
    dim3 blocks = {2 * divide_up(PIXELS / 4, block_pixels), 1, 1};
    emulator_launch("the trial's gather", blocks, warps * WARP, call_gather, &call);
    expect("gather.cu", call.output, expected, count, 1e-4);
}

static void call_conv(const void *argument) {
    const struct call *c = argument;
    c->conv(c->input, c->weights, c->bias, c->stem, c->output, c->height, c->width,
            c->shape.in_channels / DEPTH_STEP, 1, 0);
}

static void launch_conv(const struct call *call, size_t rows) {
    dim3 blocks = {divide_up(call->width, TILE_WIDTH), divide_up(call->height, 4 * rows), 1};
    emulator_launch("the trial's conv", blocks, TILE_WARPS * WARP, call_conv, call);
}

/* Gives the call a gray image and a stem, and returns the stem's output. */
static const float *prepare_stem(struct call *call) {
    struct conv_shape shape = {1, call->shape.in_channels, three, three, .activation = relu};
    struct conv_weights weights = random_weights(&shape);
    float *terms = floats((size_t)10 * shape.out_channels);
    for (int c = 0; c < shape.out_channels; c++)
        for (int t = 0; t < 10; t++)
            terms[(c / 8 * 10 + t) * 8 + c % 8] = t < 9 ? weights.taps[c * 9 + t] : weights.bias[c];
    uint8_t *gray = guarded(PIXELS, 1);
    float *levels = floats(PIXELS), *output = floats((size_t)PIXELS * shape.out_channels);
    for (int i = 0; i < PIXELS; i++) {
        gray[i] = random_between(0, 255);
        levels[i] = (float)gray[i] / 255;
    }
    reference_conv(&shape, &weights, levels, HEIGHT, WIDTH, NULL, output);
    call->input = gray;
    call->stem = terms;
    return output;
}

static void check_conv(conv_kernel *stem, conv_kernel *last, enum gpu_factors factors) {
    struct call first = {
        .conv = stem, {32, PANEL, three, three, .activation = relu, .pool = true}, HEIGHT, WIDTH};
    const float *between = prepare(&first, factors, prepare_stem(&first));
    struct call second = {.conv = last,
                          {PANEL, PANEL, three, three, .activation = relu},
                          HEIGHT / 2,
                          WIDTH / 2,
                          first.output};
    const float *expected = prepare(&second, factors, between);
    launch_conv(&first, 2);
    launch_conv(&second, 4);
    expect(factors == GPU_FLOAT16 ? "conv.cu in float16" : "conv.cu in two bfloat16s",
           second.output, expected, (size_t)PIXELS / 4 * PANEL,
           factors == GPU_FLOAT16 ? 5e-3 : 1e-4);
}

/* So many that there are more peaks than the 1,024 that the trial keeps. */
enum { ROWS = 25, COLUMNS = 37, CELLS = ROWS * COLUMNS, COUNT = 1024, DEPTH = 256 };

static struct {
    struct gpu_keypoints head;
    float *scores;
    void *keys;
    uint8_t *peaks[4]; /* before and after each round */
    int stage;
} trial;

static void call_keypoints(const void *unused) {
    (void)unused;
    const struct gpu_keypoints *h = &trial.head;
    if (trial.stage == 0)
        score(h->logits, trial.scores, h->found, 1, ROWS, COLUMNS, CELL_CLASSES);
    else if (trial.stage <= 3)
        suppress(trial.scores, trial.peaks[trial.stage - 1], trial.peaks[trial.stage], trial.keys,
                 h->found, 8 * ROWS, 8 * COLUMNS, h->border, h->threshold);
    else if (trial.stage == 4)
        choose(trial.keys, h->found, h->points, h->scores, 8 * ROWS, 8 * COLUMNS);
    else
        describe(h->map, h->points, h->descriptors, ROWS, COLUMNS);
}

static struct gpu_keypoints with_outputs(struct gpu_keypoints head) {
    head.found = guarded(sizeof(int), 16);
    head.points = floats((size_t)2 * COUNT);
    head.scores = floats(COUNT);
    head.descriptors = floats((size_t)COUNT * DEPTH);
    return head;
}

static void run_trial_head(struct gpu_keypoints head) {
    const size_t pixels = (size_t)CELLS * 64;
    trial.head = head;
    trial.scores = floats(pixels);
    trial.keys = guarded(pixels * sizeof(uint64_t), 16);
    trial.peaks[1] = guarded(pixels, 1);
    trial.peaks[2] = guarded(pixels, 1);
    const dim3 tiles = {divide_up(COLUMNS, 4), divide_up(ROWS, 4), 1};
    const dim3 grids[] = {
        {divide_up(CELLS, 8), 1, 1}, tiles, tiles, tiles, {1, 1, 1}, {COUNT / 8, 1, 1}};
    for (trial.stage = 0; trial.stage < LENGTH(grids); trial.stage++)
        emulator_launch("the trial's head", grids[trial.stage], trial.stage == 4 ? COUNT : 256,
                        call_keypoints, NULL);
}

/* Against the product's kernels, which the checker compares with the CPU's head. */
static void check_keypoints(void) {
    float *logits = random_floats((size_t)CELLS * CELL_CLASSES);
    for (int i = 0; i < CELLS * CELL_CLASSES; i++) logits[i] = roundf(logits[i]);
    struct gpu_keypoints head = {1,
                                 ROWS,
                                 COLUMNS,
                                 logits,
                                 .radius = 4,
                                 .border = 4,
                                 .threshold = 0.005F,
                                 .map = random_floats((size_t)CELLS * DEPTH),
                                 .depth = DEPTH,
                                 .count = COUNT,
                                 .magic_leap = true};
    run_trial_head(with_outputs(head));
    const struct gpu_kernels *kernels;
    struct error error;
    if (cuda_kernels_open(0, &kernels, &error) != ST_OK) abort();
    head = with_outputs(head);
    head.scratch = guarded(kernels->keypoints_scratch_bytes(&head), 16);
    if (kernels->find_peaks(NULL, &head, &error) != ST_OK ||
        kernels->describe_peaks(NULL, &head, &error) != ST_OK || *head.found <= COUNT)
        abort();
    expect("keypoints.cu's points", trial.head.points, head.points, (size_t)2 * COUNT, 0);
    expect("keypoints.cu's scores", trial.head.scores, head.scores, COUNT, 0);
    expect("keypoints.cu's descriptors", trial.head.descriptors, head.descriptors,
           (size_t)COUNT * DEPTH, 1e-5);
}

int main(void) {
    random_seed(1);
    check_gather(trial_gather_split8, 16, 8);
    check_gather(trial_gather_split1, 128, 4);
    check_conv(trial_stem_bf16, trial_last_bf16, GPU_TWO_BFLOAT16);
    check_conv(trial_stem_f16, trial_last_f16, GPU_FLOAT16);
    check_keypoints();
    return 0;
}
