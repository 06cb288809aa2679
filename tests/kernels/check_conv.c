/* Chains of convolutions: their values, and that nothing but the weights and the item decides their
 * bits. */
#include "runtime/cpu/shape.h"
#include "tests/kernels/harness.h"
#include "tests/kernels/layers.h"
#include "tests/kernels/reference.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MAX_LAYERS = 4, MAX_PRODUCTS = 6 << 20 };

/* Of the largest output, for a chain whose least exact method is that one. */
static const double tolerances[CONV_METHOD_COUNT] = {1e-5, 1e-5, 1e-5, 1e-5, 1e-4, 2e-4};

struct problem {
    int length, batch;
    struct conv_shape shapes[MAX_LAYERS];
    enum conv_method methods[MAX_LAYERS];
    struct conv_weights weights[MAX_LAYERS];
    int heights[MAX_LAYERS + 1], widths[MAX_LAYERS + 1];
    const float *input, *residual, *gate;
};

static size_t floats_before(const struct problem *p, int layer) {
    int channels = layer ? p->shapes[layer - 1].out_channels : p->shapes->in_channels;
    return (size_t)p->heights[layer] * p->widths[layer] * channels;
}

static bool choose_layers(struct problem *p) {
    int form = random_between(0, 3); /* wide, tall or neither */
    *p = (struct problem){.length = random_between(1, MAX_LAYERS), .batch = random_between(1, 3)};
    p->heights[0] = random_between(1, form == 0 ? 6 : form == 1 ? 150 : 24);
    p->widths[0] = random_between(1, form == 0 ? 150 : form == 1 ? 8 : 24);
    int channels = random_between(0, 2) ? random_channels() : random_between(1, 3);
    size_t products = 0;
    for (int i = 0; i < p->length; i++) {
        struct conv_shape shape = p->shapes[i] =
            random_cpu_shape(channels, i == 0, i + 1 == p->length);
        do p->methods[i] = random_between(0, CONV_METHOD_COUNT - 1);
        while (!conv_method_suits(&shape, p->methods[i]));
        bool is_wide = shape.out_channels >= 32 && conv_method_suits(&shape, CONV_STRASSEN);
        if (is_wide && random_between(0, 2) == 0) p->methods[i] = CONV_STRASSEN;
        if (channels <= 3 && !shape.depthwise && random_between(0, 1)) p->methods[i] = CONV_DIRECT;
        p->heights[i + 1] = reference_side(&shape.y, shape.pool, p->heights[i]);
        p->widths[i + 1] = reference_side(&shape.x, shape.pool, p->widths[i]);
        if (!floats_before(p, i + 1)) return false;
        products += floats_before(p, i + 1) * shape_depth(&shape) * (shape.pool ? 4 : 1);
        channels = shape.out_channels;
    }
    return products * p->batch <= MAX_PRODUCTS;
}

static const float *gated_input(const struct problem *p) {
    size_t count = floats_before(p, 0), channels = p->shapes->in_channels;
    float *gated = floats(count * p->batch);
    for (size_t i = 0; i < count * p->batch; i++)
        gated[i] = p->input[i] * p->gate[i / count * channels + i % channels];
    return gated;
}

static const float *expected_output(const struct problem *p) {
    const float *input = p->gate ? gated_input(p) : p->input;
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
    struct conv_chain chain = {
        .length = p->length,
        .input = p->input,
        .batch = p->batch,
        .height = p->heights[0],
        .width = p->widths[0],
        .residual = p->residual,
        .gate = p->gate,
        .band_bytes = 1 << 30,
        .team = team_of(random_between(0, 7) ? random_between(1, 3) : random_between(4, 12))};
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
    for (int i = 0; i < p->length; i++) print_layer(conv_method_name(p->methods[i]), &p->shapes[i]);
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

/* A copy with NaN between its pixels. */
static float *spread(const float *values, size_t pixels, size_t channels, size_t *stride) {
    *stride = channels + random_between(0, 20);
    float *wide = floats((pixels - 1) * *stride + channels);
    for (size_t i = 0; values && i < pixels; i++)
        memcpy(wide + i * *stride, values + i * channels, channels * sizeof *wide);
    return wide;
}

static bool strided_maps_differ(const struct problem *p, struct conv_chain chain,
                                const float *whole) {
    size_t pixels = (size_t)p->batch * p->heights[p->length] * p->widths[p->length];
    size_t channels = p->shapes[p->length - 1].out_channels;
    chain.input = spread(p->input, (size_t)p->batch * p->heights[0] * p->widths[0],
                         p->shapes->in_channels, &chain.input_stride);
    if (p->residual) chain.residual = spread(p->residual, pixels, channels, &chain.residual_stride);
    chain.output = spread(NULL, pixels, channels, &chain.output_stride);
    chain.scratch = guarded(conv_scratch_bytes(&chain), KERNEL_ALIGNMENT);
    conv_run(&chain);
    for (size_t i = 0; i < pixels; i++) {
        const float *pixel = chain.output + i * chain.output_stride;
        if (differ(pixel, whole + i * channels, channels)) return true;
        for (size_t c = channels; i + 1 < pixels && c < chain.output_stride; c++)
            if (!isnan(pixel[c])) return true;
    }
    return false;
}

static bool planes_differ(const struct problem *p, struct conv_chain chain, const float *whole) {
    size_t count = floats_before(p, 0), channels = p->shapes->in_channels;
    float *planes = floats(count * p->batch);
    for (size_t i = 0; i < count * p->batch; i++)
        planes[i / count * count + i % channels * (count / channels) + i % count / channels] =
            p->input[i];
    chain.input = planes;
    chain.has_planes = true;
    return differ(run(p, chain), whole, floats_before(p, p->length) * p->batch);
}

static double error_of_means(const struct problem *p, const float *means, const float *output) {
    size_t pixels = (size_t)p->heights[p->length] * p->widths[p->length];
    size_t channels = p->shapes[p->length - 1].out_channels, count = p->batch * channels;
    float *expected = floats(count);
    for (size_t i = 0; i < count; i++) {
        double sum = 0;
        for (size_t pixel = 0; pixel < pixels; pixel++)
            sum += output[(i / channels * pixels + pixel) * channels + i % channels];
        expected[i] = (float)(sum / (double)pixels);
    }
    return relative_error(means, expected, count);
}

static void check_bits(const struct problem *p, enum tier tier, struct conv_chain chain,
                       const float *whole) {
    size_t count = floats_before(p, p->length);
    size_t channels = p->shapes[p->length - 1].out_channels;
    const float *means = chain.means;
    if (means) expect(p, tier, "means", error_of_means(p, means, whole), 1e-5);
    if (means) chain.means = floats(p->batch * channels);
    chain.band_bytes = (size_t)1 << random_between(4, 17);
    expect(p, tier, "bits in bands", differ(run(p, chain), whole, count * p->batch), 0);
    if (conv_reads_planes(chain.filters[0]))
        expect(p, tier, "bits from planes", planes_differ(p, chain, whole), 0);
    expect(p, tier, "bits with strides", strided_maps_differ(p, chain, whole), 0);
    if (means) expect(p, tier, "bits of means", differ(chain.means, means, p->batch * channels), 0);

    size_t last = p->batch - 1;
    chain.input += last * floats_before(p, 0);
    if (chain.residual) chain.residual += last * count;
    if (chain.gate) chain.gate += last * p->shapes->in_channels;
    chain.batch = chain.team.threads = 1;
    chain.band_bytes = 1 << 30;
    expect(p, tier, "bits alone", differ(run(p, chain), whole + last * count, count), 0);
    if (means)
        expect(p, tier, "bits of means", differ(chain.means, means + last * channels, channels), 0);
    chain.means = NULL;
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
    if (p.shapes->gated) p.gate = random_floats((size_t)p.batch * p.shapes->in_channels);
    const float *expected = expected_output(&p);
    FOR_EACH_TIER(tier) {
        int mark = mark_blocks();
        struct conv_chain chain = chain_for(&p, tier);
        if (random_between(0, 1))
            chain.means = floats((size_t)p.batch * p.shapes[p.length - 1].out_channels);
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
