/* The operators of runtime/cpu/norms.h and reduction.h, each against its definition. */
#include "runtime/cpu/norms.h"
#include "runtime/cpu/reduction.h"
#include "tests/kernels/operators.h"
#include "tests/kernels/reference.h"

#include <math.h>
#include <stdio.h>

static void norm_line(const struct axis_norm *call, const float *from, float *to) {
    int64_t length = call->shape[call->axis], step = call->input_strides[call->axis];
    double mean = 0, squares = 0, largest = -INFINITY, weights = 0;
    for (int64_t i = 0; i < length; i++) {
        if (call->kind == NORM_LAYER) mean += (double)from[i * step] / (double)length;
        if (from[i * step] > largest) largest = from[i * step];
    }
    for (int64_t i = 0; i < length; i++) {
        squares += pow(from[i * step] - mean, 2);
        weights += exp(from[i * step] - largest);
    }
    double divisor = call->kind == NORM_L2 ? fmax(sqrt(squares), call->epsilon)
                                           : sqrt(squares / (double)length + call->epsilon);
    for (int64_t i = 0; i < length; i++) {
        double x = from[i * step];
        x = call->kind == NORM_SOFTMAX ? exp(x - largest) / weights : (x - mean) / divisor;
        if (call->scale) x = x * call->scale[i] + call->shift[i];
        to[i * call->output_strides[call->axis]] = (float)x;
    }
}

void check_axis_norm(void) {
    static const char *const names[NORM_COUNT] = {"softmax", "layer norm", "RMS norm", "L2 norm"};
    struct shape shape = {0};
    while (!shape.rank) shape = random_lengths();
    struct layout to = random_layout(&shape, false);
    struct layout from = random_between(0, 2) ? to : random_layout(&shape, true);
    struct axis_norm call = {.kind = random_between(0, NORM_COUNT - 1),
                             .epsilon = 0.1F,
                             .rank = shape.rank,
                             .axis = random_between(0, shape.rank - 1),
                             .shape = shape.lengths,
                             .input_strides = from.strides,
                             .output_strides = to.strides};
    if (shape.lengths[call.axis] > 1000) shape.lengths[call.axis] = 1000;
    float *input = random_floats(from.span), *expected = floats(to.span);
    int exponent = call.kind == NORM_SOFTMAX ? random_between(0, 9) : 0;
    for (size_t i = 0; i < from.span; i++) input[i] = ldexpf(input[i], exponent);
    call.input = input;
    if (call.kind != NORM_SOFTMAX && random_between(0, 1)) {
        call.scale = random_floats(shape.lengths[call.axis]);
        call.shift = random_floats(shape.lengths[call.axis]);
    }
    struct shape lines = shape;
    lines.lengths[call.axis] = 1;
    for (size_t i = 0; i < shape_count(&lines); i++)
        norm_line(&call, input + layout_offset(&from, &lines, i),
                  expected + layout_offset(&to, &lines, i));
    FOR_EACH_TIER(tier) {
        call.tier = tier;
        call.output = floats(to.span);
        call.team = team_of(random_between(1, 3));
        axis_norm_run(&call);
        if (!judge(tier, names[call.kind], relative_error(call.output, expected, to.span), 1e-5))
            printf("axis %d of %d, %zu floats\n", call.axis, shape.rank, shape_count(&shape));
    }
}

void check_softmax_row(void) {
    int64_t length = random_channels();
    const int64_t stride = 1;
    float *logits = random_floats(length), *expected = floats(length);
    int exponent = random_between(0, 9);
    for (int i = 0; i < length; i++) logits[i] = ldexpf(logits[i], exponent);
    if (random_between(0, 3) == 0)
        logits[random_between(0, (int)length - 1)] = random_between(0, 1) ? NAN : -INFINITY;
    norm_line(&(struct axis_norm){.shape = &length, &stride, &stride}, logits, expected);
    FOR_EACH_TIER(tier) {
        float *shares = floats(length);
        softmax_row(tier, logits, (int)length, shares);
        if (!judge(tier, "softmax", relative_error(shares, expected, length), 1e-6))
            printf("%d floats\n", (int)length);
    }
}

static void norm_group(const struct group_norm *call, int item, int group, float *output) {
    size_t width = call->channels / call->groups, count = call->pixels * width;
    double mean = 0, variance = 0;
    for (int pass = 0; pass < 3; pass++)
        for (size_t i = 0; i < count; i++) {
            size_t pixel = item * call->pixels + i / width, channel = group * width + i % width;
            double x = call->input[pixel * call->input_stride + channel];
            if (pass == 0) mean += x / (double)count;
            if (pass == 1) variance += (x - mean) * (x - mean) / (double)count;
            if (pass < 2) continue;
            x = (x - mean) / sqrt(variance + call->epsilon) * call->scale[channel] +
                call->shift[channel];
            output[pixel * call->output_stride + channel] =
                (float)reference_activation(call->activation, x);
        }
}

void check_group_norm(void) {
    struct group_norm call = {.batch = random_between(1, 2),
                              .groups = random_between(1, 20),
                              .pixels = random_between(1, 300),
                              .epsilon = 0.1F,
                              .activation = random_activation()};
    call.channels = call.groups * random_between(1, 4);
    call.input_stride = call.channels + random_gap();
    call.output_stride = call.channels + random_gap();
    size_t pixels = call.batch * call.pixels, span = pixels * call.output_stride;
    float *input = random_floats(pixels * call.input_stride), *expected = floats(span);
    for (size_t i = 0; i < pixels * call.input_stride; i++) input[i] += 5;
    call.input = input;
    call.scale = random_floats(call.channels);
    call.shift = random_floats(call.channels);
    for (int i = 0; i < call.batch * call.groups; i++)
        norm_group(&call, i / call.groups, i % call.groups, expected);
    FOR_EACH_TIER(tier) {
        call.tier = tier;
        call.output = floats(span);
        call.team = team_of(random_between(1, 3));
        call.scratch = guarded(group_norm_scratch_bytes(&call), sizeof(float));
        group_norm_run(&call);
        if (!judge(tier, "group norm", relative_error(call.output, expected, span), 2e-5))
            printf("%zu pixels of %d channels in %d groups\n", call.pixels, call.channels,
                   call.groups);
    }
}

static float reduced(const struct reduction *call, const float *from) {
    double sum = 0, largest = -INFINITY;
    for (int64_t i = 0; i < call->length; i++) {
        double x = from[i * call->step];
        sum += call->kind == REDUCE_L2 ? x * x : x;
        if (x > largest || isnan(x)) largest = x;
    }
    const double results[REDUCE_COUNT] = {sum, sum / (double)call->length, sqrt(sum), largest};
    return (float)results[call->kind];
}

void check_reduction(void) {
    struct shape shape = {0};
    while (!shape.rank) shape = random_lengths();
    struct layout from = random_layout(&shape, true);
    int axis = random_between(0, shape.rank - 1);
    struct reduction call = {.kind = random_between(0, REDUCE_COUNT - 1),
                             shape.lengths[axis],
                             from.strides[axis],
                             shape.rank,
                             shape.lengths,
                             from.strides};
    shape.lengths[axis] = 1;
    struct layout to = random_layout(&shape, false);
    float *input = random_floats(from.span), *expected = floats(to.span);
    for (size_t i = 0; call.kind <= REDUCE_MEAN && i < from.span; i++)
        input[i] += 1; /* so that nothing cancels */
    if (random_between(0, 3) == 0) input[random_between(0, (int)from.span - 1)] = NAN;
    for (size_t i = 0; i < shape_count(&shape); i++)
        expected[layout_offset(&to, &shape, i)] =
            reduced(&call, input + layout_offset(&from, &shape, i));
    call.input = input;
    call.output_strides = to.strides;
    FOR_EACH_TIER(tier) {
        call.tier = tier;
        call.output = floats(to.span);
        call.team = team_of(random_between(1, 3));
        reduction_run(&call);
        if (!judge(tier, "reduction", relative_error(call.output, expected, to.span), 1e-5))
            printf("kind %d of %d floats, %d apart\n", call.kind, (int)call.length, (int)call.step);
    }
}
