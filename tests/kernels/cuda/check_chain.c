/* Chains of convolutions, with every method, layout and epilogue. */
#include "runtime/cpu/counting.h"
#include "runtime/cpu/shape.h"
#include "tests/kernels/cuda/checker.h"
#include "tests/kernels/layers.h"
#include "tests/kernels/reference.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* The emulator's time goes by the products that the tensor cores make, padding included. */
enum { MAX_LAYERS = 3, MAX_PADDED_PRODUCTS = 12 << 20 };

enum input_form { DENSE, PLANAR, WITH_GAPS, MISALIGNED, FORM_COUNT };

static struct problem {
    struct gpu_chain chain;
    struct conv_weights weights[MAX_LAYERS];
    int heights[MAX_LAYERS + 1], widths[MAX_LAYERS + 1];
    float *input, *residual; /* dense, on the host */
    enum input_form form;
} p;

static void describe(void) {
    static const char *const methods[] = {"gather", "depthwise", "tiled"};
    printf("%dx%dx%dx%d in form %d, for %d multiprocessors\n", p.chain.batch, p.heights[0],
           p.widths[0], p.chain.filters->shape.in_channels, p.form, checker.multiprocessors);
    for (int i = 0; i < p.chain.length; i++) {
        printf("  %d parts,", p.chain.filters[i].factors);
        print_layer(methods[p.chain.filters[i].method], &p.chain.filters[i].shape);
    }
}

static size_t item_floats(int layer) {
    const struct gpu_filter *filters = p.chain.filters;
    int channels = layer ? filters[layer - 1].shape.out_channels : filters->shape.in_channels;
    return (size_t)p.heights[layer] * p.widths[layer] * channels;
}

static void begin_problem(int batch, int height, int width) {
    p = (struct problem){
        {.batch = batch, .height = height, .width = width}, .heights = {height}, .widths = {width}};
    checker.describe = describe;
}

static void add_layer(struct conv_shape shape, enum gpu_method method, enum gpu_factors factors) {
    int i = p.chain.length++;
    p.chain.filters[i] = (struct gpu_filter){shape, method, factors};
    p.heights[i + 1] = reference_side(&shape.y, shape.pool, p.heights[i]);
    p.widths[i + 1] = reference_side(&shape.x, shape.pool, p.widths[i]);
}

/* 0 if a layer has no output. */
static size_t padded_products(void) {
    size_t products = 0;
    for (int i = 0; i < p.chain.length; i++) {
        const struct conv_shape *shape = &p.chain.filters[i].shape;
        size_t height = (size_t)p.heights[i + 1] << shape->pool;
        size_t width = (size_t)p.widths[i + 1] << shape->pool;
        if (!height || !width) return 0;
        bool is_tiled = p.chain.filters[i].method == GPU_TILED;
        size_t pixels = is_tiled ? round_up(height, 8) * round_up(width, 16) : height * width;
        size_t inputs = shape->depthwise ? 1 : round_up(shape->in_channels, is_tiled ? 16 : 4);
        products += round_up(pixels * p.chain.batch, 16) * round_up(shape->out_channels, 64) *
                    round_up(inputs * shape->y.size * shape->x.size, 16);
    }
    return products;
}

static struct conv_shape shape_for(enum gpu_method method, bool is_stem, int channels,
                                   bool is_last) {
    for (;;) {
        struct conv_shape shape = random_shape(channels, is_last);
        if (shape.activation.kind == ACT_CLAMP && random_between(0, 2) == 0)
            shape.activation = (struct conv_activation){ACT_CLAMP, -0.5F, 0.75F};
        if (method == GPU_TILED && random_between(0, 3) == 0)
            shape.x.padding = random_between(0, 2);
        if (method == GPU_GATHER && random_between(0, 15) == 0) {
            struct conv_axis *axis = random_between(0, 1) ? &shape.y : &shape.x;
            axis->size = random_between(17, 64);
            axis->padding = random_between(axis_reach(axis) / 2, axis_reach(axis) - 1);
        }
        if (checker.kernels->method_suits(&shape, method) &&
            (!is_stem || checker.kernels->may_be_stem(&shape)))
            return shape;
    }
}

/* A chain starts with one of these, on a card of such a size that each variant has its turn. */
static const struct opening {
    enum gpu_method method;
    bool has_stem;
    int multiprocessors, side; /* the latter's most */
} openings[] = {
    {GPU_GATHER, false, 0, 20}, {GPU_GATHER, false, 2, 16}, {GPU_GATHER, false, 999, 10},
    {GPU_TILED, false, 0, 34},  {GPU_TILED, false, 1, 20},  {GPU_TILED, false, 999, 20},
    {GPU_TILED, true, 0, 34},   {GPU_TILED, true, 999, 20}, {GPU_DEPTHWISE, false, 999, 20},
};

static void choose_layers(const struct opening *opening, enum gpu_factors factors) {
    begin_problem(random_between(1, 3), random_between(1, opening->side),
                  random_between(1, opening->side));
    int length = random_between(1 + opening->has_stem, MAX_LAYERS);
    int channels = opening->has_stem ? 1 : random_between(0, 3) ? random_channels() : 3;
    enum gpu_method method = opening->method;
    for (int i = 0; i < length; i++) {
        bool is_free = i > opening->has_stem && random_between(0, 2) == 0;
        if (is_free) method = random_between(0, GPU_METHOD_COUNT - 1);
        if (is_free) factors = random_between(GPU_FLOAT16, GPU_TWO_BFLOAT16);
        bool is_stem = opening->has_stem && i == 0;
        struct conv_shape shape = shape_for(method, is_stem, channels, i + 1 == length);
        add_layer(shape, is_stem && random_between(0, 1) ? GPU_GATHER : method, factors);
        channels = shape.out_channels;
    }
}

static void place_input(void) {
    const int64_t channels = p.chain.filters->shape.in_channels;
    const int64_t height = p.chain.height, width = p.chain.width;
    const int64_t pixel = channels + (p.form == WITH_GAPS),
                  row = (width + (p.form == WITH_GAPS)) * pixel;
    const int64_t last[] = {height * row, 1, row, pixel};
    const int64_t planar[] = {height * row, height * width, width, 1};
    const int64_t *strides =
        memcpy(p.chain.input_strides, p.form == PLANAR ? planar : last, sizeof last);
    size_t skipped = p.form == MISALIGNED, count = skipped + p.chain.batch * strides[0];
    float *laid_out = floats(count);
    for (int64_t i = 0; i < p.chain.batch * (int64_t)item_floats(0); i++) {
        int64_t line = i / channels / width;
        laid_out[skipped + line / height * strides[0] + i % channels * strides[1] +
                 line % height * strides[2] + i / channels % width * strides[3]] = p.input[i];
    }
    p.chain.input = (float *)device_buffer(laid_out, count * sizeof(float), 16) + skipped;
}

static void place_filters(void) {
    for (int i = 0; i < p.chain.length; i++) {
        struct gpu_filter *filter = &p.chain.filters[i];
        size_t bytes = checker.kernels->filter_bytes(filter);
        void *packed = guarded(bytes, 16);
        checker.kernels->filter_pack(filter, &p.weights[i], packed);
        filter->packed = device_buffer(packed, bytes, 16);
    }
}

static void launch_chain(void) {
    p.chain.scratch = device_buffer(NULL, checker.kernels->chain_scratch_bytes(&p.chain), 16);
    expect_ok(checker.kernels->convolve(checker.stream, &p.chain, &checker.error));
}

static const float *run_problem(void) {
    size_t bytes = p.chain.batch * item_floats(p.chain.length) * sizeof(float);
    place_input();
    place_filters();
    if (p.residual) p.chain.residual = device_buffer(p.residual, bytes, 16);
    p.chain.output = device_buffer(NULL, bytes, 16);
    launch_chain();
    return device_read(p.chain.output, bytes);
}

static const float *expected_output(void) {
    const float *input = p.input;
    for (int i = 0; i < p.chain.length; i++) {
        const struct conv_shape *shape = &p.chain.filters[i].shape;
        size_t count = item_floats(i + 1);
        float *output = floats(count * p.chain.batch);
        for (int item = 0; item < p.chain.batch; item++)
            reference_conv(shape, &p.weights[i], input + item * item_floats(i), p.heights[i],
                           p.widths[i], shape->adds ? p.residual + item * count : NULL,
                           output + item * count);
        input = output;
    }
    return input;
}

static void fill_problem(void) {
    for (int i = 0; i < p.chain.length; i++)
        p.weights[i] = random_weights(&p.chain.filters[i].shape);
    p.input = random_floats(p.chain.batch * item_floats(0));
    if (p.chain.filters[p.chain.length - 1].shape.adds)
        p.residual = random_floats(p.chain.batch * item_floats(p.chain.length));
}

static void compare_with_reference(void) {
    bool has_float16 = false;
    for (int i = 0; i < p.chain.length; i++)
        has_float16 |= p.chain.filters[i].factors == GPU_FLOAT16;
    expect_within(has_float16 ? "chains in float16" : "chains in two bfloat16s",
                  relative_error(run_problem(), expected_output(),
                                 p.chain.batch * item_floats(p.chain.length)),
                  has_float16 ? 1e-2 : 2e-4);
}

#define LISTED(file, name, ...) KERNEL_##name,
static const enum kernel variants[] = {GATHER_KERNELS(LISTED) TILED_KERNELS(LISTED)
                                           KERNEL_depthwise};
static bool is_launched[KERNEL_COUNT];

static bool note_launch(enum kernel kernel, struct grid grid, const void *arguments) {
    (void)grid, (void)arguments;
    is_launched[kernel] = true;
    return false;
}

static bool would_launch(enum kernel variant) {
    is_launched[variant] = false;
    checker.on_launch = note_launch;
    expect_ok(checker.kernels->convolve(checker.stream, &p.chain, &checker.error));
    checker.on_launch = NULL;
    return is_launched[variant];
}

static void choose_chain_with(enum kernel variant) {
    for (int tries = 0; tries < 100000; tries++) {
        const struct opening *opening = &openings[random_between(0, LENGTH(openings) - 1)];
        checker.multiprocessors = opening->multiprocessors;
        choose_layers(opening, random_between(GPU_FLOAT16, GPU_TWO_BFLOAT16));
        size_t products = padded_products();
        if (products && products <= MAX_PADDED_PRODUCTS && would_launch(variant)) return;
    }
    expect_ok(FAIL(&checker.error, ST_INTERNAL, "no shape chooses kernel %d", variant));
}

void check_gpu_chain(int number) {
    choose_chain_with(variants[number % LENGTH(variants)]);
    p.form = random_between(0, 1) ? DENSE : random_between(0, FORM_COUNT - 1);
    fill_problem();
    if (random_between(0, 3) == 0)
        p.input[random_between(0, p.chain.batch * (int)item_floats(0) - 1)] = NAN;
    compare_with_reference();

    /* Its output means nothing, but it must stay inside its buffers. */
    p.chain.is_timing = random_between(0, 7) == 0;
    if (p.chain.is_timing) launch_chain();
}

/* A layer that only applies its activation, to values of every magnitude. */
void check_gpu_activation(int number) {
    enum { COUNT = 100 };
    static const float one = 1, zero = 0;
    struct conv_shape shape = {1,
                               1,
                               {1, 1, 1, 0},
                               {1, 1, 1, 0},
                               .depthwise = true,
                               .activation = {number % ACT_COUNT, -0.5F, 2}};
    begin_problem(1, 1, COUNT);
    add_layer(shape, GPU_DEPTHWISE, GPU_TWO_BFLOAT16);
    p.weights[0] = (struct conv_weights){&one, &zero};
    p.input = random_floats(COUNT);
    for (int i = 0; i < COUNT; i++)
        p.input[i] = ldexpf(p.input[i], random_between(-20, 20) / (1 + i % 4));
    p.input[random_between(0, COUNT - 1)] = NAN;
    const float *found = run_problem(), *expected = expected_output();
    double worst = 0;
    for (int i = 0; i < COUNT; i++) worst = fmax(worst, relative_error(found + i, expected + i, 1));
    expect_within("activations", worst, 1e-6);
}

/* More items than one launch takes, from planes, with a residual. */
void check_gpu_slices(void) {
    struct conv_shape shape = {3, 3, {1, 1, 1, 0}, {1, 1, 1, 0}, .depthwise = true, .adds = true};
    begin_problem(LAUNCH_MAX_ITEMS + 2, 1, 2);
    add_layer(shape, GPU_DEPTHWISE, GPU_TWO_BFLOAT16);
    p.form = PLANAR;
    fill_problem();
    compare_with_reference();
}
