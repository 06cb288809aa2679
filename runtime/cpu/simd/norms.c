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
    if (is_along) sums = vec_splat(vec_total(sums));
    vec share = 1.0F / sums;
    FOR_EACH_VECTOR(is_along, line, {
        float *at = line.to + i * line.to_step;
        vec_store_upto(at, (i < line.last ? vec_load_upto(at, lanes) : weights) * share, lanes);
    });
}

/* Of each lane, about a mean that rounding has left a little off. */
struct spread {
    vec mean, drift, squares; /* the last two are sums of distances from the first */
};

INLINE vec line_sum(bool is_along, struct line line) {
    vec sum = vec_splat(0);
    FOR_EACH_VECTOR(is_along, line, sum += line_load(line, i, lanes));
    return sum;
}

INLINE struct spread line_spread(bool is_along, struct line line, vec mean) {
    struct spread spread = {mean};
    FOR_EACH_VECTOR(is_along, line, {
        vec distance = vec_first_or(line_load(line, i, lanes) - mean, lanes, vec_splat(0));
        spread.drift += distance;
        spread.squares = vec_fma(distance, distance, spread.squares);
    });
    return spread;
}

/* Also corrects the mean, which matters where the values are nearly equal. */
INLINE vec norm_factor(const struct axis_norm *call, struct spread *spread) {
    float length = (float)call->shape[call->axis];
    vec squares = spread->squares;
    if (call->kind == NORM_LAYER) {
        spread->mean += spread->drift / length;
        squares = vec_max(vec_splat(0), squares - spread->drift * (spread->drift / length));
    }
    if (call->kind != NORM_L2) squares = squares / length + call->epsilon;
    vec root = vec_roots(squares);
    if (call->kind == NORM_L2) root = vec_max(vec_splat(call->epsilon), root);
    return 1.0F / root;
}

INLINE void line_scale(bool is_along, const struct axis_norm *call, struct line line, vec mean,
                       vec factor) {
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

INLINE void norm_lanes(const struct axis_norm *call, struct line line) {
    if (call->kind == NORM_SOFTMAX) {
        take_softmax(false, line);
        return;
    }
    vec mean = vec_splat(0);
    if (call->kind == NORM_LAYER) mean = line_sum(false, line) / (float)call->shape[call->axis];
    struct spread spread = line_spread(false, line, mean);
    vec factor = norm_factor(call, &spread);
    line_scale(false, call, line, spread.mean, factor);
}

/* Up to LANES lines go through each step together, with one lane for the totals of each. */
INLINE void norm_lines(const struct axis_norm *call, struct line first, struct loop lines) {
#define FOR_EACH_LINE(k, line)                                                                     \
    line = first;                                                                                  \
    for (size_t k = 0; (k) < lines.length;                                                         \
         (k)++, (line).from += lines.strides[1], (line).to += lines.strides[0])
    vec sums[LANES], squares[LANES], means = vec_splat(0);
    struct line line;
    for (size_t k = lines.length; k < LANES; k++) sums[k] = squares[k] = means;
    if (call->kind == NORM_LAYER) {
        FOR_EACH_LINE(k, line) sums[k] = line_sum(true, line);
        means = vec_totals(sums) / (float)call->shape[call->axis];
    }
    FOR_EACH_LINE(k, line) {
        struct spread own = line_spread(true, line, vec_splat(means[k]));
        sums[k] = own.drift;
        squares[k] = own.squares;
    }
    struct spread spread = {means, vec_totals(sums), vec_totals(squares)};
    vec factors = norm_factor(call, &spread);
    FOR_EACH_LINE(k, line)
    line_scale(true, call, line, vec_splat(spread.mean[k]), vec_splat(factors[k]));
}

static void norm_along(const struct axis_norm *call, struct loop columns, const float *from,
                       float *to) {
    ptrdiff_t step = call->kind == NORM_SOFTMAX ? 1 : LANES;
    for (ptrdiff_t x = 0; x < (ptrdiff_t)columns.length; x += step) {
        struct line line = line_along(from + x * columns.strides[1], call->shape[call->axis],
                                      to + x * columns.strides[0]);
        struct loop lines = columns;
        lines.length = min_size(step, columns.length - x);
        if (call->kind == NORM_SOFTMAX)
            take_softmax(true, line);
        else
            norm_lines(call, line, lines);
    }
}

static void norm_across(const struct axis_norm *call, struct loop columns, const float *from,
                        float *to) {
    ptrdiff_t step = columns.strides[0] == 1 && columns.strides[1] == 1 ? LANES : 1;
    for (ptrdiff_t x = 0; x < (ptrdiff_t)columns.length; x += step)
        norm_lanes(call, (struct line){
                             from + x * columns.strides[1], to + x * columns.strides[0],
                             call->input_strides[call->axis], call->output_strides[call->axis],
                             call->shape[call->axis] - 1, (int)min_size(step, columns.length - x)});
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
        norm_lanes(call, (struct line){lines, lines, LANES, LANES, length - 1, LANES});
        for (ptrdiff_t i = 0; i < length; i += LANES)
            transpose_lanes(lines + i * LANES, LANES, (int)(length - i), count,
                            to + x * to_step + i, to_step);
    }
}

void TIERED(axis_norm_block)(const void *plan, const struct loop_block *block) {
    const struct axis_norm call = *(const struct axis_norm *)plan;
    bool is_along = call.input_strides[call.axis] == 1 && call.output_strides[call.axis] == 1;
    bool is_short = call.shape[call.axis] <= (call.kind == NORM_SOFTMAX ? SHORT_LINE : LANES / 2);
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
