/* The operators of runtime/cpu/maps.h and resample.h, each against its definition. */
#include "runtime/cpu/maps.h"
#include "runtime/cpu/resample.h"
#include "tests/kernels/operators.h"
#include "tests/kernels/reference.h"

#include <math.h>
#include <stdio.h>

struct index {
    int item, y, x, channel;
};

static struct map_call random_call(void) {
    struct map_call call = {.batch = random_between(1, 2), .team = team_of(random_between(1, 3))};
    call.channels = random_between(0, 2) ? random_channels() / 2 + 1 : 1;
    call.height = call.out_height = random_between(1, 12);
    call.width = call.out_width = random_between(1, 40);
    return call;
}

static size_t input_floats(const struct map_call *call) {
    return (size_t)call->batch * call->height * call->width * call->channels;
}

static size_t output_floats(const struct map_call *call) {
    return (size_t)call->batch * call->out_height * call->out_width * call->channels;
}

static struct index output_index(const struct map_call *call, size_t at) {
    int pixel = (int)(at / call->channels);
    int row = pixel / call->out_width;
    return (struct index){row / call->out_height, row % call->out_height, pixel % call->out_width,
                          (int)(at % call->channels)};
}

static float input_at(const struct map_call *call, struct index of, int y, int x) {
    return call
        ->input[((of.item * call->height + y) * call->width + x) * call->channels + of.channel];
}

static void prepare(struct map_call *call, enum tier tier) {
    call->tier = tier;
    call->output = floats(output_floats(call));
    call->scratch = guarded(map_scratch_bytes(call), KERNEL_ALIGNMENT);
}

static void expect(const struct map_call *call, const char *subject, const float *expected,
                   double tolerance) {
    double error = relative_error(call->output, expected, output_floats(call));
    if (!judge(call->tier, subject, error, tolerance))
        printf("%dx%dx%dx%d to %dx%d\n", call->batch, call->height, call->width, call->channels,
               call->out_height, call->out_width);
}

static struct conv_axis random_window(int side) {
    for (;;) {
        struct conv_axis axis = {random_between(1, 9),
                                 random_between(0, 1) ? 1 : random_between(2, 4), 1};
        axis.padding = random_between(0, axis.size / 2);
        if (reference_side(&axis, false, side) > 0) return axis;
    }
}

static float window_maximum(const struct max_pool *pool, struct index of) {
    float best = -INFINITY;
    for (int i = 0; i < pool->y.size * pool->x.size; i++) {
        int y = of.y * pool->y.stride - pool->y.padding + i / pool->x.size;
        int x = of.x * pool->x.stride - pool->x.padding + i % pool->x.size;
        if (y < 0 || y >= pool->call.height || x < 0 || x >= pool->call.width) continue;
        float value = input_at(&pool->call, of, y, x);
        if (value > best || isnan(value)) best = value;
    }
    return best;
}

void check_max_pool(void) {
    struct max_pool pool = {random_call()};
    struct map_call *call = &pool.call;
    pool.y = random_window(call->height);
    pool.x = random_window(call->width);
    call->out_height = reference_side(&pool.y, false, call->height);
    call->out_width = reference_side(&pool.x, false, call->width);
    float *input = random_floats(input_floats(call));
    input[random_between(0, (int)input_floats(call) - 1)] = NAN;
    call->input = input;
    float *expected = floats(output_floats(call));
    for (size_t i = 0; i < output_floats(call); i++)
        expected[i] = window_maximum(&pool, output_index(call, i));
    FOR_EACH_TIER(tier) {
        prepare(call, tier);
        max_pool_run(&pool);
        expect(call, "max-pool", expected, 0);
    }
}

static double source_of(double step, double shift, int position, int length) {
    return fmin(fmax(step * (position + shift) - shift, 0), length - 1);
}

static float interpolated(const struct upsample *upsample, struct index of) {
    const struct map_call *call = &upsample->call;
    double y = source_of(upsample->step_y, upsample->shift, of.y, call->height);
    double x = source_of(upsample->step_x, upsample->shift, of.x, call->width);
    double sum = 0;
    for (int row = (int)y; row < y + 1; row++)
        for (int column = (int)x; column < x + 1; column++)
            sum += (1 - fabs(y - row)) * (1 - fabs(x - column)) * input_at(call, of, row, column);
    return (float)sum;
}

void check_upsample(void) {
    struct upsample upsample = {random_call(), .shift = random_between(0, 1) ? 0.5F : 0};
    struct map_call *call = &upsample.call;
    call->out_height = random_between(1, 2 * call->height);
    call->out_width = random_between(1, 3 * call->width);
    upsample.step_y = (float)call->height / (float)call->out_height;
    upsample.step_x = (float)call->width / (float)call->out_width;
    call->input = random_floats(input_floats(call));
    float *expected = floats(output_floats(call));
    for (size_t i = 0; i < output_floats(call); i++)
        expected[i] = interpolated(&upsample, output_index(call, i));
    FOR_EACH_TIER(tier) {
        prepare(call, tier);
        upsample_bilinear(&upsample);
        expect(call, "upsample", expected, 1e-5);
    }
}

void check_softmax(void) {
    struct map_call call = {
        .batch = 1, .channels = random_channels(), .out_height = 1, .out_width = 3};
    size_t count = output_floats(&call), length = call.channels;
    float *logits = random_floats(count), *expected = floats(count);
    int exponent = random_between(0, 9);
    for (size_t i = 0; i < count; i++) logits[i] = ldexpf(logits[i], exponent);
    for (size_t i = 0; i < count; i++) {
        double sum = 0;
        for (size_t j = 0; j < length; j++)
            sum += exp((double)logits[i - i % length + j] - logits[i]);
        expected[i] = (float)(1 / sum);
    }
    FOR_EACH_TIER(tier) {
        prepare(&call, tier);
        softmax_rows(tier, logits, call.out_width, call.channels, call.output);
        expect(&call, "softmax", expected, 1e-6);
    }
}

/* tests/unit has the thorough test. This one reaches a tier that only an emulator runs. */
void check_resample(void) {
    size_t samples = random_between(1, 200);
    struct footprint *footprint = guarded(sizeof *footprint + 2 * sizeof *footprint->weights, 4);
    *footprint = (struct footprint){0, 2};
    footprint->weights[0].fixed = 1 << RESAMPLE_FRACTION_BITS;
    footprint->weights[1].fixed = (random_between(0, 1) ? 1 : -1) * (1 << RESAMPLE_FRACTION_BITS);
    struct resample_pass pass = {false, 2, 1, samples, 1, (char *)footprint};
    uint8_t *source = guarded(2 * samples, 1), *target = guarded(samples, 1);
    for (size_t i = 0; i < 2 * samples; i++) source[i] = (uint8_t)random_between(0, 255);
    FOR_EACH_TIER(tier) {
        int wrong = 0;
        resample_height(tier, &pass, source, target);
        for (size_t i = 0; i < samples; i++) {
            double sum = source[i] + copysign(source[samples + i], footprint->weights[1].fixed);
            wrong += target[i] != fmin(fmax(sum, 0), 255);
        }
        if (!judge(tier, "resample", wrong, 0)) printf("%zu samples\n", samples);
    }
}
