/* The operators of runtime/cpu/norms.h. */
#include "runtime/cpu/simd/activations.h"
#include "runtime/cpu/simd/lanes.h"
#include "runtime/cpu/simd/map_methods.h"

enum { SHORT_LINE = 2 * LANES };

/* Vectors that together hold the axis. Either they lie along it, and the last has only `lanes`; or
 * they lie across it, and each of their first `lanes` is a line of its own. */
struct line {
    const float *from;
    float *to;
    ptrdiff_t from_step, to_step, last; /* the index of the last vector */
    int lanes;
};

/* Runs the statements for each vector, as `i` with `lanes`. All but the last know them to be whole.
 */
#define FOR_EACH_VECTOR(is_along, line, ...)                                                       \
    do {                                                                                           \
        ptrdiff_t i = 0;                                                                           \
        for (int lanes = (is_along) ? LANES : (line).lanes; i < (line).last; i++) {                \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        int lanes = (line).lanes;                                                                  \
        __VA_ARGS__;                                                                               \
    } while (0)

INLINE vec line_load(struct line line, ptrdiff_t i, int lanes) {
    return vec_load_upto(line.from + i * line.from_step, lanes);
}

INLINE vec line_total(bool is_along, vec sums) {
    return is_along ? vec_splat(vec_total(sums)) : sums;
}

INLINE void take_softmax(bool is_along, struct line line) {
    const vec lowest = vec_splat(-INFINITY);
    vec largest = lowest, sums = vec_splat(0);
    FOR_EACH_VECTOR(is_along, line,
                    largest =
                        vec_max(largest, vec_first_or(line_load(line, i, lanes), lanes, lowest)));
    if (is_along) largest = vec_splat(vec_largest(largest));
    /* The last vector stays in a register: a load would wait long for a store of part of one. */
    vec weights;
    FOR_EACH_VECTOR(is_along, line, {
        weights = vec_exp(vec_first_or(line_load(line, i, lanes) - largest, lanes, lowest));
        if (i < line.last) vec_store_upto(line.to + i * line.to_step, weights, lanes);
        sums += weights;
    });
    vec share = 1.0F / line_total(is_along, sums);
    FOR_EACH_VECTOR(is_along, line, {
        float *at = line.to + i * line.to_step;
        vec_store_upto(at, (i < line.last ? vec_load_upto(at, lanes) : weights) * share, lanes);
    });
}

INLINE float norm_factor(const struct axis_norm *call, float squares, float length) {
    if (call->kind != NORM_L2) return 1 / sqrtf(squares / length + call->epsilon);
    float norm = sqrtf(squares);
    return 1 / (norm < call->epsilon ? call->epsilon : norm);
}

INLINE void normalise(bool is_along, const struct axis_norm *call, struct line line) {
    const vec zero = vec_splat(0);
    float length = (float)call->shape[call->axis];
    vec mean = zero, drift = zero, squares = zero, factor = zero;
    if (call->kind == NORM_LAYER) {
        FOR_EACH_VECTOR(is_along, line, mean += line_load(line, i, lanes));
        mean = line_total(is_along, mean) / length;
    }
    FOR_EACH_VECTOR(is_along, line, {
        vec distance = vec_first_or(line_load(line, i, lanes) - mean, lanes, zero);
        drift += distance;
        squares = vec_fma(distance, distance, squares);
    });
    squares = line_total(is_along, squares);
    /* What rounding took from the mean, which matters where the values are nearly equal. */
    if (call->kind == NORM_LAYER) {
        drift = line_total(is_along, drift);
        mean += drift / length;
        squares = vec_max(zero, squares - drift * (drift / length));
    }
    if (is_along) factor = vec_splat(norm_factor(call, squares[0], length));
    for (int i = 0; !is_along && i < LANES; i++) factor[i] = norm_factor(call, squares[i], length);
    const float *scale = call->scale, *shift = call->shift;
    FOR_EACH_VECTOR(is_along, line, {
        vec x = (line_load(line, i, lanes) - mean) * factor;
        if (scale && is_along)
            x = vec_fma(x, vec_load_upto(scale + i * LANES, lanes),
                        vec_load_upto(shift + i * LANES, lanes));
        else if (scale)
            x = vec_scale_add(scale[i], x, vec_splat(shift[i]));
        vec_store_upto(line.to + i * line.to_step, x, lanes);
    });
}

INLINE struct line line_along(const float *from, int64_t length, float *to) {
    return (struct line){
        from, to, LANES, LANES, (length - 1) / LANES, (int)((length - 1) % LANES) + 1};
}

void TIERED(softmax)(const float *logits, int length, float *shares) {
    take_softmax(true, line_along(logits, length, shares));
}

INLINE void norm_line(bool is_along, const struct axis_norm *call, struct line line) {
    if (call->kind == NORM_SOFTMAX)
        take_softmax(is_along, line);
    else
        normalise(is_along, call, line);
}

static void norm_along(const struct axis_norm *call, struct loop columns, const float *from,
                       float *to) {
    for (ptrdiff_t x = 0; x < (ptrdiff_t)columns.length; x++)
        norm_line(true, call,
                  line_along(from + x * columns.strides[1], call->shape[call->axis],
                             to + x * columns.strides[0]));
}

static void norm_across(const struct axis_norm *call, struct loop columns, const float *from,
                        float *to) {
    ptrdiff_t step = columns.strides[0] == 1 && columns.strides[1] == 1 ? LANES : 1;
    for (ptrdiff_t x = 0; x < (ptrdiff_t)columns.length; x += step)
        norm_line(false, call,
                  (struct line){from + x * columns.strides[1], to + x * columns.strides[0],
                                call->input_strides[call->axis], call->output_strides[call->axis],
                                call->shape[call->axis] - 1,
                                (int)min_size(step, columns.length - x)});
}

/* Short lines are quicker to transpose than to sum across their lanes. */
static void norm_transposed(const struct axis_norm *call, struct loop columns, const float *from,
                            float *to) {
    ptrdiff_t length = call->shape[call->axis], from_step = columns.strides[1],
              to_step = columns.strides[0];
    _Alignas(vec) float lines[SHORT_LINE * LANES];
    for (ptrdiff_t x = 0; x < (ptrdiff_t)columns.length; x += LANES) {
        int count = (int)min_size(LANES, columns.length - x);
        for (ptrdiff_t i = 0; i < length; i += LANES) {
            vec square[LANES];
            load_transposed(from + x * from_step + i, from_step, count, (int)(length - i), square);
            UNROLL_16
            for (int k = 0; k < LANES; k++) vec_store(lines + (i + k) * LANES, square[k]);
        }
        norm_line(false, call, (struct line){lines, lines, LANES, LANES, length - 1, LANES});
        for (ptrdiff_t i = 0; i < length; i += LANES)
            transpose_lanes(lines + i * LANES, LANES, (int)(length - i), count,
                            to + x * to_step + i, to_step);
    }
}

void TIERED(axis_norm_block)(const void *plan, const struct loop_block *block) {
    const struct axis_norm call = *(const struct axis_norm *)plan;
    bool is_along = call.input_strides[call.axis] == 1 && call.output_strides[call.axis] == 1;
    bool is_short = call.shape[call.axis] <= SHORT_LINE;
    for (ptrdiff_t y = 0; y < (ptrdiff_t)block->rows.length; y++)
        (!is_along  ? norm_across
         : is_short ? norm_transposed
                    : norm_along)(&call, block->columns,
                                  call.input + block->offsets[1] + y * block->rows.strides[1],
                                  call.output + block->offsets[0] + y * block->rows.strides[0]);
}

/* Each channel's mean, and then its sum of squared distances from that. Four pixels at a time have
 * sums of their own, so that none waits for the last. */
void TIERED(moments_task)(const void *plan, size_t task, float *scratch) {
    (void)scratch;
    const struct group_norm *call = plan;
    size_t spans = divide_up(call->pixels, MOMENT_SPAN), first = task % spans * MOMENT_SPAN;
    size_t pixels = min_size(call->pixels - first, MOMENT_SPAN), stride = call->input_stride;
    const float *input = call->input + (task / spans * call->pixels + first) * stride;
    float *moments = (float *)call->scratch + task * 2 * call->channels;
    for (int channel = 0; channel < call->channels; channel += LANES) {
        int lanes = call->channels - channel;
        vec mean = vec_splat(0);
        UNROLL
        for (int pass = 0; pass < 2; pass++) {
            vec sums[4] = {0};
            for (size_t at = 0; at < pixels; at += 4) {
                UNROLL
                for (size_t i = 0; i < 4; i++) {
                    if (at + i >= pixels) break;
                    vec x = vec_load_upto(input + (at + i) * stride + channel, lanes) - mean;
                    if (pass)
                        sums[i] = vec_fma(x, x, sums[i]);
                    else
                        sums[i] += x;
                }
            }
            vec total = (sums[0] + sums[1]) + (sums[2] + sums[3]);
            mean = total / (float)pixels;
            vec_store_upto(moments + (pass ? call->channels : 0) + channel, pass ? total : mean,
                           lanes);
        }
    }
}
