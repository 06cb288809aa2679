/* Times each method on layers of well-known models, on the best tier. */
#include "runtime/cpu/shape.h"
#include "tests/kernels/harness.h"
#include "tests/kernels/layers.h"

#include <math.h>
#include <stdio.h>
#include <time.h>

enum { RUNS = 9 };

static const struct layer {
    int height, width, in, out, size, stride;
    enum { PLAIN, POOL, POOL_AFTER_STEM, DEPTHWISE } form;
    int groups;
    enum activation_kind curve; /* or else ReLU */
} layers[] = {
    {480, 640, 64, 64, 3, 1, POOL_AFTER_STEM},
    {240, 320, 64, 64, 3, 1},
    {120, 160, 128, 128, 3, 1, POOL},
    {60, 80, 128, 256, 3, 1},
    {60, 80, 256, 256, 1, 1},
    {480, 640, 3, 16, 3, 1},
    {480, 640, 16, 16, 3, 1},
    {240, 320, 32, 32, 3, 1},
    {224, 224, 3, 64, 7, 2},
    {56, 56, 64, 64, 3, 1},
    {56, 56, 64, 128, 3, 2},
    {28, 28, 128, 128, 3, 1},
    {14, 14, 256, 256, 3, 1},
    {7, 7, 512, 512, 3, 1},
    {128, 128, 2, 16, 3, 2},
    {64, 64, 16, 32, 3, 2},
    {112, 112, 16, 64, 1, 1},
    {7, 7, 160, 960, 1, 1},
    {112, 112, 16, 16, 3, 1, DEPTHWISE},
    {28, 28, 120, 120, 5, 1, DEPTHWISE},
    {7, 7, 960, 960, 5, 1, DEPTHWISE},
    {56, 56, 144, 144, 5, 2, DEPTHWISE, .curve = ACT_SILU},
    {14, 14, 384, 384, 7, 1, DEPTHWISE},
    {56, 56, 128, 128, 3, 1, .groups = 32},
    {14, 14, 336, 336, 3, 1, .groups = 14},
    {197, 1, 384, 1536, 1, 1, .curve = ACT_GELU},
    {197, 1, 1536, 384, 1, 1},
};

static double best_time_ms(const struct conv_chain *chain) {
    double best = INFINITY;
    for (int run = 0; run < RUNS; run++) {
        struct timespec start, end;
        clock_gettime(CLOCK_MONOTONIC, &start);
        conv_run(chain);
        clock_gettime(CLOCK_MONOTONIC, &end);
        best = fmin(best, (double)(end.tv_sec - start.tv_sec) * 1e3 +
                              (double)(end.tv_nsec - start.tv_nsec) / 1e6);
    }
    return best;
}

static size_t taps_in(const struct conv_shape *shape) {
    return shape->out_channels * shape_depth(shape);
}

static void append(struct conv_chain *chain, struct conv_shape shape, enum conv_method method) {
    struct conv_weights weights = {random_floats(taps_in(&shape)),
                                   random_floats(shape.out_channels)};
    void *memory = guarded(conv_filter_bytes(tier_best(), &shape, method), KERNEL_ALIGNMENT);
    chain->filters[chain->length++] =
        conv_filter_pack(memory, tier_best(), &shape, method, &weights);
}

static void time_method(const struct layer *layer, struct conv_shape shape, enum conv_method method,
                        int threads) {
    size_t pixels = (size_t)layer->height * layer->width;
    struct conv_chain chain = {.input = random_floats(pixels * layer->in),
                               .batch = 1,
                               .height = layer->height,
                               .width = layer->width,
                               .output = floats(pixels * layer->out),
                               .band_bytes = 1 << 30,
                               .team = team_of(threads)};
    if (layer->form == POOL_AFTER_STEM)
        append(&chain,
               (struct conv_shape){1, layer->in, shape.y, shape.x, .activation = shape.activation},
               CONV_DIRECT);
    append(&chain, shape, method);
    chain.scratch = guarded(conv_scratch_bytes(&chain), KERNEL_ALIGNMENT);
    double ms = best_time_ms(&chain);
    double flops = 2.0 * (double)(pixels * taps_in(&shape)) / layer->stride / layer->stride;
    printf(" | %s %.3f (%.1f) %.0f", conv_method_name(method), ms,
           conv_estimate(tier_best(), &shape, method, layer->height, layer->width) / 1e6,
           flops / ms / 1e6);
    release_blocks(0);
}

void time_layers(int threads) {
    printf("\nThe best of %d runs on %d thread(s), in %s: milliseconds, (the estimate, in millions "
           "of cycles), and GFLOP/s counted as if direct\n",
           RUNS, threads, tier_name(tier_best()));
    for (const struct layer *layer = layers; layer < layers + LENGTH(layers); layer++) {
        struct conv_axis axis = {layer->size, layer->stride, 1, layer->size / 2};
        struct conv_shape shape = {
            layer->in,
            layer->out,
            axis,
            axis,
            .depthwise = layer->form == DEPTHWISE,
            .groups = layer->groups,
            .activation = {layer->curve ? layer->curve : ACT_CLAMP, 0, INFINITY},
            .pool = layer->form == POOL || layer->form == POOL_AFTER_STEM};
        printf("%3dx%-3d %4d to %4d, %dx%d/%d", layer->height, layer->width, layer->in, layer->out,
               layer->size, layer->size, layer->stride);
        for (enum conv_method method = 0; method < CONV_METHOD_COUNT; method++)
            if (conv_method_suits(&shape, method)) time_method(layer, shape, method, threads);
        putchar('\n');
    }
}
