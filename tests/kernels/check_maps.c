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
    call.input_stride = call.channels + random_gap();
    call.output_stride = call.channels + random_gap();
    return call;
}

static size_t input_floats(const struct map_call *call) {
    return (size_t)call->batch * call->height * call->width * call->input_stride;
}

static size_t output_floats(const struct map_call *call) {
    return (size_t)call->batch * call->out_height * call->out_width * call->output_stride;
}

#define FOR_EACH_OUTPUT(at, call)                                                                  \
    for (size_t at = 0; (at) < output_floats(call); (at)++)                                        \
        if ((at) % (call)->output_stride < (size_t)(call)->channels)

static struct index output_index(const struct map_call *call, size_t at) {
    int pixel = (int)(at / call->output_stride);
    int row = pixel / call->out_width;
    return (struct index){row / call->out_height, row % call->out_height, pixel % call->out_width,
                          (int)(at % call->output_stride)};
}

static float input_at(const struct map_call *call, struct index of, int y, int x) {
    return call
        ->input[((of.item * call->height + y) * call->width + x) * call->input_stride + of.channel];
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

/* With ceil_mode, one more window may begin inside the input. */
static struct conv_axis random_window(int side, int *outputs) {
    *outputs = random_between(1, side + 2);
    if (random_between(0, 5) == 0) return (struct conv_axis){0};
    for (;;) {
        struct conv_axis axis = {random_between(1, 9),
                                 random_between(0, 1) ? 1 : random_between(2, 4), 1};
        axis.padding = random_between(0, axis.size / 2);
        *outputs = reference_side(&axis, false, side);
        if (*outputs < 1) continue;
        if (axis.stride > 1 && *outputs * axis.stride < side + axis.padding)
            *outputs += random_between(0, 1);
        return axis;
    }
}

static bool is_in_window(const struct conv_axis *axis, int at, int position, int side,
                         int outputs) {
    if (!axis->size)
        return (at + 1) * outputs > position * side && at * outputs < (position + 1) * side;
    int tap = at + axis->padding - position * axis->stride;
    return tap >= 0 && tap < axis->size;
}

static float pooled(const struct pool *pool, struct index of) {
    const struct map_call *call = &pool->call;
    double best = -INFINITY, sum = 0, terms = 0;
    for (int y = -pool->y.padding; y < call->height + pool->y.padding; y++) {
        if (!is_in_window(&pool->y, y, of.y, call->height, call->out_height)) continue;
        for (int x = -pool->x.padding; x < call->width + pool->x.padding; x++) {
            if (!is_in_window(&pool->x, x, of.x, call->width, call->out_width)) continue;
            bool is_inside = y >= 0 && y < call->height && x >= 0 && x < call->width;
            terms += is_inside || pool->kind == POOL_PADDED_AVERAGE;
            if (!is_inside) continue;
            float value = input_at(call, of, y, x);
            sum += value;
            if (value > best || isnan(value)) best = value;
        }
    }
    return (float)(pool->kind == POOL_MAXIMUM ? best : sum / terms);
}

void check_pool(void) {
    struct pool pool = {random_call(), .kind = random_between(POOL_MAXIMUM, POOL_PADDED_AVERAGE)};
    struct map_call *call = &pool.call;
    pool.y = random_window(call->height, &call->out_height);
    pool.x = random_window(call->width, &call->out_width);
    float *input = random_floats(input_floats(call));
    input[random_between(0, (int)input_floats(call) - 1)] = NAN;
    call->input = input;
    float *expected = floats(output_floats(call));
    FOR_EACH_OUTPUT(i, call) expected[i] = pooled(&pool, output_index(call, i));
    FOR_EACH_TIER(tier) {
        prepare(call, tier);
        pool_run(&pool);
        if (pool.kind == POOL_MAXIMUM)
            expect(call, "max-pool", expected, 0);
        else
            expect(call, "average pool", expected, 1e-6);
    }
}

static double source_of(double step, double shift, int position, int length) {
    return fmin(fmax(step * (position + shift) - shift, 0), length - 1);
}

static float interpolated(const struct upsample *upsample, struct index of) {
    const struct map_call *call = &upsample->call;
    if (upsample->is_nearest)
        return input_at(
            call, of,
            (int)fminf(upsample->step_y * ((float)of.y + upsample->shift), (float)call->height - 1),
            (int)fminf(upsample->step_x * ((float)of.x + upsample->shift), (float)call->width - 1));
    double y = source_of(upsample->step_y, upsample->shift, of.y, call->height);
    double x = source_of(upsample->step_x, upsample->shift, of.x, call->width);
    double sum = 0;
    for (int row = (int)y; row < y + 1; row++)
        for (int column = (int)x; column < x + 1; column++)
            sum += (1 - fabs(y - row)) * (1 - fabs(x - column)) * input_at(call, of, row, column);
    return (float)sum;
}

void check_upsample(void) {
    struct upsample upsample = {random_call(), .shift = random_between(0, 1) ? 0.5F : 0,
                                .is_nearest = random_between(0, 1)};
    struct map_call *call = &upsample.call;
    call->out_height = random_between(1, 2 * call->height);
    call->out_width = random_between(1, 3 * call->width);
    upsample.step_y = (float)call->height / (float)call->out_height;
    upsample.step_x = (float)call->width / (float)call->out_width;
    call->input = random_floats(input_floats(call));
    float *expected = floats(output_floats(call));
    FOR_EACH_OUTPUT(i, call) expected[i] = interpolated(&upsample, output_index(call, i));
    FOR_EACH_TIER(tier) {
        prepare(call, tier);
        upsample_run(&upsample);
        expect(call, "upsample", expected, 1e-5);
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
