/* The kernels that treat each element of a strided tensor alone. Floats between a target's
 * elements must stay NaN. */
#include "runtime/cpu/copy.h"
#include "runtime/cpu/elementwise.h"
#include "runtime/cpu/pixels.h"
#include "tests/kernels/operators.h"
#include "tests/kernels/reference.h"

#include <math.h>
#include <stdio.h>

void check_copy(void) {
    struct shape shape = random_lengths();
    struct layout from = random_layout(&shape, true), to = random_layout(&shape, false);
    float *source = random_floats(from.span), *expected = floats(to.span);
    for (size_t i = 0; i < shape_count(&shape); i++)
        expected[layout_offset(&to, &shape, i)] = source[layout_offset(&from, &shape, i)];
    FOR_EACH_TIER(tier) {
        float *target = floats(to.span);
        copy_floats(tier, shape.rank, shape.lengths, source, from.strides, target, to.strides,
                    team_of(random_between(1, 3)));
        if (!judge(tier, "copy", relative_error(target, expected, to.span), 0))
            printf("%zu floats in %d axes\n", shape_count(&shape), shape.rank);
    }
}

static double combined(enum arithmetic arithmetic, const double x[3]) {
    const double results[ARITHMETIC_COUNT] = {x[0],
                                              x[0] + x[1],
                                              x[0] - x[1],
                                              x[0] * x[1],
                                              x[0] / x[1],
                                              x[0] > 0 ? x[0] : x[0] * x[1],
                                              x[0] * x[1] + x[2]};
    return results[arithmetic];
}

void check_elementwise(void) {
    struct shape shape = random_lengths();
    struct layout to = random_layout(&shape, false), from[3];
    struct elementwise call = {.arithmetic = random_between(0, ARITHMETIC_COUNT - 1),
                               .activation = random_activation(),
                               .rank = shape.rank,
                               .shape = shape.lengths,
                               .output_strides = to.strides};
    int inputs =
        2 - (call.arithmetic == ARITHMETIC_NONE) + (call.arithmetic == ARITHMETIC_MULTIPLY_ADD);
    for (int i = 0; i < inputs; i++) {
        from[i] = random_between(0, 1) ? to : random_layout(&shape, true);
        float *values = random_floats(from[i].span);
        if (random_between(0, 9) == 0) values[0] = NAN;
        call.inputs[i] = values;
        call.input_strides[i] = from[i].strides;
    }
    float *expected = floats(to.span);
    for (size_t at = 0; at < shape_count(&shape); at++) {
        double x[3] = {0};
        for (int i = 0; i < inputs; i++) x[i] = call.inputs[i][layout_offset(&from[i], &shape, at)];
        expected[layout_offset(&to, &shape, at)] =
            (float)reference_activation(call.activation, combined(call.arithmetic, x));
    }
    FOR_EACH_TIER(tier) {
        call.tier = tier;
        call.output = floats(to.span);
        call.team = team_of(random_between(1, 3));
        elementwise_run(&call);
        if (!judge(tier, "elementwise", relative_error(call.output, expected, to.span), 1e-6))
            printf("arithmetic %d of %zu floats\n", call.arithmetic, shape_count(&shape));
    }
}

void check_pixels(void) {
    struct pixel_conversion call = {.batch = random_between(1, 2),
                                    .pixels = random_between(1, random_between(0, 3) ? 100 : 9000),
                                    .channels = random_between(1, PIXELS_MAX_CHANNELS),
                                    .reverses = random_between(0, 1),
                                    .to_planes = random_between(0, 1),
                                    .divisor = 255,
                                    .mean = {0.1F, 0.2F, 0.3F, 0.4F},
                                    .deviation = {0.5F, 0.6F, 0.7F, 0.8F},
                                    .team = team_of(random_between(1, 3))};
    size_t channels = call.channels, item_floats = call.pixels * channels,
           count = call.batch * item_floats;
    uint8_t *bytes = guarded(count, 1);
    float *expected = floats(count);
    for (size_t i = 0; i < count; i++) {
        size_t channel = call.reverses ? channels - 1 - i % channels : i % channels;
        size_t pixel = i % item_floats / channels;
        size_t at = call.to_planes ? channel * call.pixels + pixel : pixel * channels + channel;
        bytes[i] = (uint8_t)random_between(0, 255);
        expected[i - i % item_floats + at] =
            ((float)bytes[i] / 255 - call.mean[channel]) / call.deviation[channel];
    }
    call.input = bytes;
    call.output = floats(count);
    pixels_convert(&call);
    if (!judge(TIER_PORTABLE, "pixels", relative_error(call.output, expected, count), 0))
        printf("%zu pixels of %zu channels\n", call.pixels, channels);
}
