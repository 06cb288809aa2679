/* Chains of convolutions: their values, and that nothing but the weights and the item decides their
 * bits. */
#include "tests/kernels/harness.h"
#include "tests/kernels/reference.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MAX_LAYERS = 4, MAX_PRODUCTS = 6 << 20 };

/* Of the largest output, for a chain whose least exact method is that one. */
static const double tolerances[CONV_METHOD_COUNT] = {1e-5, 1e-5, 1e-5, 1e-4, 2e-4};

struct problem {
    int length, batch;
    struct conv_shape shapes[MAX_LAYERS];
    enum conv_method methods[MAX_LAYERS];
    struct conv_weights weights[MAX_LAYERS];
    int heights[MAX_LAYERS + 1], widths[MAX_LAYERS + 1];
    const float *input, *residual;
};

static size_t floats_before(const struct problem *p, int layer) {
    int channels = layer ? p->shapes[layer - 1].out_channels : p->shapes->in_channels;
    return (size_t)p->heights[layer] * p->widths[layer] * channels;
}

static size_t depth_of(const struct conv_shape *shape) {
    return (size_t)shape->y.size * shape->x.size * (shape->depthwise ? 1 : shape->in_channels);
}

static struct conv_activation random_activation(void) {
    if (random_between(0, 2) == 0)
        return (struct conv_activation){random_between(0, ACT_COUNT - 1), 0.25F, 1.5F};
    return (struct conv_activation){random_between(ACT_NONE, ACT_CLAMP), 0, INFINITY};
}

static struct conv_axis random_axis(void) {
    struct conv_axis axis = {random_between(1, 7), random_between(1, 3), 1};
    if (random_between(0, 2) == 0) axis.dilation = random_between(2, 3);
    axis.padding = random_between(0, (axis.size - 1) * axis.dilation);
    return axis;
}

static struct conv_shape random_shape(int in_channels, bool is_last) {
    for (;;) {
        struct conv_shape shape = {in_channels, random_channels(),
                                   .activation = random_activation()};
        int kind = random_between(0, 7);
        shape.y = kind == 0   ? (struct conv_axis){1, random_between(1, 2), 1, 0}
                  : kind <= 2 ? random_axis()
                              : (struct conv_axis){3, 1, 1, random_between(1, 7) % 3};
        shape.x = kind == 1 ? random_axis() : shape.y;
        shape.depthwise = random_between(0, 5) == 0;
        if (shape.depthwise) shape.out_channels = in_channels;
        shape.adds = is_last && random_between(0, 2) == 0;
        shape.scales = random_between(0, 2) == 0;
        shape.pool = random_between(0, 3) == 0;
        if (conv_supported(&shape)) return shape;
    }
}

static bool choose_layers(struct problem *p) {
    int form = random_between(0, 3); /* wide, tall or neither */
    *p = (struct problem){.length = random_between(1, MAX_LAYERS), .batch = random_between(1, 3)};
    p->heights[0] = random_between(1, form == 0 ? 6 : form == 1 ? 150 : 24);
    p->widths[0] = random_between(1, form == 0 ? 150 : form == 1 ? 8 : 24);
    int channels = random_between(0, 2) ? random_channels() : random_between(1, 3);
    size_t products = 0;
    for (int i = 0; i < p->length; i++) {
        struct conv_shape shape = p->shapes[i] = random_shape(channels, i + 1 == p->length);
        do p->methods[i] = random_between(0, CONV_METHOD_COUNT - 1);
        while (!conv_method_suits(&shape, p->methods[i]));
        if (channels <= 3 && !shape.depthwise && random_between(0, 1)) p->methods[i] = CONV_DIRECT;
        p->heights[i + 1] = reference_side(&shape.y, shape.pool, p->heights[i]);
        p->widths[i + 1] = reference_side(&shape.x, shape.pool, p->widths[i]);
        if (!floats_before(p, i + 1)) return false;
        products += floats_before(p, i + 1) * depth_of(&shape) * (shape.pool ? 4 : 1);
        channels = shape.out_channels;
    }
    return products * p->batch <= MAX_PRODUCTS;
}

/* Scaled so that values stay near one from layer to layer. */
static struct conv_weights random_weights(const struct conv_shape *shape) {
    size_t outputs = shape->out_channels;
    size_t depth = depth_of(shape);
    float *taps = random_floats(outputs * depth);
    for (size_t i = 0; i < outputs * depth; i++) taps[i] *= sqrtf(6 / (float)depth);
    return (struct conv_weights){taps, random_floats(outputs), random_floats(outputs),
                                 random_floats(outputs)};
}

static const float *expected_output(const struct problem *p) {
    const float *input = p->input;
    for (int i = 0; i < p->length; i++) {
        size_t count = floats_before(p, i + 1);
        float *output = floats(count * p->batch);
        for (int item = 0; item < p->batch; item++)
            reference_conv(&p->shapes[i], &p->weights[i], input + item * floats_before(p, i),
                           p->heights[i], p->widths[i],
                           p->shapes[i].adds ? p->residual + item * count : NULL,
                           output + item * count);
        input = output;
    }
    return input;
}

static struct conv_chain chain_for(const struct problem *p, enum tier tier) {
    struct conv_chain chain = {.length = p->length,
                               .input = p->input,
                               .batch = p->batch,
                               .height = p->heights[0],
                               .width = p->widths[0],
                               .residual = p->residual,
                               .band_bytes = 1 << 30,
                               .team = team_of(random_between(1, 3))};
    for (int i = 0; i < p->length; i++)
        chain.filters[i] = conv_filter_pack(
            guarded(conv_filter_bytes(tier, &p->shapes[i], p->methods[i]), KERNEL_ALIGNMENT), tier,
            &p->shapes[i], p->methods[i], &p->weights[i]);
    return chain;
}

static const float *run(const struct problem *p, struct conv_chain chain) {
    chain.output = floats(floats_before(p, p->length) * chain.batch);
    chain.scratch = guarded(conv_scratch_bytes(&chain), KERNEL_ALIGNMENT);
    conv_run(&chain);
    return chain.output;
}

static void expect(const struct problem *p, enum tier tier, const char *subject, double error,
                   double tolerance) {
    if (judge(tier, subject, error, tolerance)) return;
    printf("%dx%dx%dx%d\n", p->batch, p->heights[0], p->widths[0], p->shapes->in_channels);
    for (int i = 0; i < p->length; i++) {
        const struct conv_shape *s = &p->shapes[i];
        printf("  %s to %d, %dx%d, stride %dx%d, dilation %dx%d, padding %dx%d, curve %d%s%s%s\n",
               conv_method_name(p->methods[i]), s->out_channels, s->y.size, s->x.size, s->y.stride,
               s->x.stride, s->y.dilation, s->x.dilation, s->y.padding, s->x.padding,
               s->activation.kind, s->adds ? ", adds" : "", s->scales ? ", scales" : "",
               s->pool ? ", pool" : "");
    }
}

static bool differ(const float *a, const float *b, size_t count) {
    return memcmp((const char *)a, b, count * sizeof *a) != 0;
}

static bool wanted_pixels_differ(const struct problem *p, struct conv_chain chain,
                                 const float *whole) {
    size_t pixels = (size_t)p->heights[p->length] * p->widths[p->length];
    size_t channels = p->shapes[p->length - 1].out_channels;
    uint8_t *wanted = guarded(pixels, 1);
    int rarity = 1 << random_between(0, 6);
    for (size_t i = 0; i < pixels; i++) wanted[i] = random_between(0, rarity) == 0;
    chain.wanted = wanted;
    const float *sparse = run(p, chain);
    for (size_t i = 0; i < pixels; i++)
        if (wanted[i] && differ(sparse + i * channels, whole + i * channels, channels)) return true;
    return false;
}

static void check_bits(const struct problem *p, enum tier tier, struct conv_chain chain,
                       const float *whole) {
    size_t count = floats_before(p, p->length);
    chain.band_bytes = (size_t)1 << random_between(4, 17);
    expect(p, tier, "bits in bands", differ(run(p, chain), whole, count * p->batch), 0);

    size_t last = p->batch - 1;
    chain.input += last * floats_before(p, 0);
    if (chain.residual) chain.residual += last * count;
    chain.batch = chain.team.threads = 1;
    chain.band_bytes = 1 << 30;
    expect(p, tier, "bits alone", differ(run(p, chain), whole + last * count, count), 0);
    chain.team.threads = random_between(1, 3);
    expect(p, tier, "bits where wanted", wanted_pixels_differ(p, chain, whole + last * count), 0);
}

void check_chain(void) {
    struct problem p;
    while (!choose_layers(&p)) continue;
    enum conv_method least_exact = CONV_DIRECT;
    for (int i = 0; i < p.length; i++) {
        p.weights[i] = random_weights(&p.shapes[i]);
        if (p.methods[i] > least_exact) least_exact = p.methods[i];
    }
    size_t count = floats_before(&p, p.length) * p.batch;
    p.input = random_floats(floats_before(&p, 0) * p.batch);
    if (p.shapes[p.length - 1].adds) p.residual = random_floats(count);
    const float *expected = expected_output(&p);
    FOR_EACH_TIER(tier) {
        int mark = mark_blocks();
        struct conv_chain chain = chain_for(&p, tier);
        const float *whole = run(&p, chain);
        expect(&p, tier, conv_method_name(least_exact), relative_error(whole, expected, count),
               tolerances[least_exact]);
        check_bits(&p, tier, chain, whole);
        release_blocks(mark);
    }
}

/* A layer that only applies its activation, to values of every magnitude. */
void check_activation(void) {
    enum { COUNT = 100 };
    static const float one = 1, zero = 0;
    struct problem p = {1, 1, .heights = {1, 1}, .widths = {COUNT, COUNT}};
    p.shapes[0] = (struct conv_shape){1, 1, {1, 1, 1, 0}, {1, 1, 1, 0}};
    p.shapes->activation = (struct conv_activation){random_between(0, ACT_COUNT - 1), -0.5F, 2};
    p.weights[0] = (struct conv_weights){&one, &zero};
    float *input = random_floats(COUNT);
    for (int i = 0; i < COUNT; i++)
        input[i] = ldexpf(input[i], random_between(-20, 20) / (1 + i % 4));
    input[random_between(0, COUNT - 1)] = NAN;
    p.input = input;
    FOR_EACH_TIER(tier) {
        const float *found = run(&p, chain_for(&p, tier));
        double worst = 0;
        for (int i = 0; i < COUNT; i++) {
            double expected = reference_activation(p.shapes->activation, input[i]);
            double scale = fmax(fabs(expected), fmin(fabsf(input[i]), 1));
            worst = !isnan(found[i]) != !isnan(expected)
                        ? INFINITY
                        : fmax(worst, fabs(found[i] - expected) / scale);
        }
        expect(&p, tier, "activations", worst, 1e-6);
    }
}
