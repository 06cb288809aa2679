#include "runtime/cpu/norms.h"

#include "runtime/cpu/counting.h"
#include "runtime/cpu/map_table.h"

#include <math.h>
#include <string.h>

void axis_norm_run(const struct axis_norm *call) {
    int64_t others[MAX_LOOPS];
    memcpy(others, call->shape, call->rank * sizeof *others);
    others[call->axis] = 1;
    struct loop_nest nest =
        loop_nest_of(call->rank, others,
                     (const int64_t *[MAX_OPERANDS]){call->output_strides, call->input_strides});
    size_t length = call->shape[call->axis];
    /* Such as a few heads, which would leave most of a vector's lanes idle. */
    if (call->input_strides[call->axis] == 1 && nest.loops[0].length < CACHE_LINE_FLOATS)
        loop_nest_prefer_longer(&nest, 0);
    loop_nest_share(&nest, columns_for_lines(length), length, call->team,
                    map_kernels(call->tier)->axis_norm, call);
}

void softmax_row(enum tier tier, const float *logits, int length, float *shares) {
    map_kernels(tier)->softmax(logits, length, shares);
}

static size_t spans_of(const struct group_norm *call) {
    return divide_up(call->pixels, MOMENT_SPAN);
}

/* Two floats for each channel of each span, and of each item. */
size_t group_norm_scratch_bytes(const struct group_norm *call) {
    return (spans_of(call) + 1) * call->batch * call->channels * 2 * sizeof(float);
}

/* Merges a group's spans, and gives each of its channels one scale and shift that do it all. */
static void fit_group(const struct group_norm *call, const float *moments, int first, float *scale,
                      float *shift) {
    int end = first + call->channels / call->groups;
    double origin = moments[first], sum = 0, squares = 0;
    for (size_t at = 0; at < call->pixels; at += MOMENT_SPAN) {
        double pixels = (double)min_size(call->pixels - at, MOMENT_SPAN);
        for (int i = first; i < end; i++) {
            double distance = moments[i] - origin;
            sum += pixels * distance;
            squares += pixels * distance * distance + moments[call->channels + i];
        }
        moments += 2 * (size_t)call->channels;
    }
    double count = (double)call->pixels * (end - first), mean = sum / count;
    double factor = 1 / sqrt(squares / count - mean * mean + call->epsilon);
    for (int i = first; i < end; i++) {
        scale[i] = (float)(call->scale[i] * factor);
        shift[i] = (float)(call->shift[i] - (origin + mean) * scale[i]);
    }
}

void group_norm_run(const struct group_norm *call) {
    int64_t channels = call->channels, pixels = (int64_t)call->pixels;
    size_t spans = spans_of(call), tasks = spans * call->batch;
    struct team team = team_for_floats(call->team, call->pixels * channels * call->batch);
    team_share(team, tasks, map_kernels(call->tier)->moments, call, NULL, 0);

    const float *moments = call->scratch;
    float *scale = (float *)call->scratch + tasks * 2 * channels;
    float *shift = scale + call->batch * channels;
    for (int item = 0; item < call->batch; item++, moments += spans * 2 * channels)
        for (int first = 0; first < channels; first += call->channels / call->groups)
            fit_group(call, moments, first, scale + item * channels, shift + item * channels);

    int64_t from = (int64_t)call->input_stride, to = (int64_t)call->output_stride;
    const int64_t by_channel[] = {channels, 0, 1};
    elementwise_run(&(struct elementwise){
        .tier = call->tier,
        .arithmetic = ARITHMETIC_MULTIPLY_ADD,
        .activation = call->activation,
        .rank = 3,
        .shape = (const int64_t[]){call->batch, pixels, channels},
        .inputs = {call->input, scale, shift},
        .input_strides = {(const int64_t[]){pixels * from, from, 1}, by_channel, by_channel},
        .output = call->output,
        .output_strides = (const int64_t[]){pixels * to, to, 1},
        .team = team});
}
