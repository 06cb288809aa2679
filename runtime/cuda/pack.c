/* On tensor cores, weights are [panel][step][pair][part][lane][tile of the pair][4 of the depth].
 * A lane's 16 bytes are its B fragments for two tiles of 8 columns, and lane / 4 is its column.
 * Output channels are dealt to columns so that a lane ends with adjacent ones, and stores vectors.
 */
#include "runtime/cuda/pack.h"

#include "proto/core/float16.h"
#include "runtime/cpu/counting.h"
#include "runtime/cpu/shape.h"
#include "runtime/cuda/kernels/arguments.h"

enum {
    STEP_VALUES = PANEL * DEPTH_STEP, /* of one part */
    PAIR_VALUES = STEP_VALUES / 4,
    GATHER_PADDING_STEPS = 8, /* the largest SPLIT */
    TILED_PADDING_STEPS = 1,
};

bool pack_method_suits(const struct conv_shape *shape, enum gpu_method method) {
    if (needs_cpu_kernels(shape)) return false;
    if (shape->depthwise || method == GPU_DEPTHWISE)
        return shape->depthwise && method == GPU_DEPTHWISE;
    return method == GPU_GATHER || (is_plain_three(&shape->y) && is_plain_three(&shape->x));
}

bool pack_may_be_stem(const struct conv_shape *shape) {
    return pack_method_suits(shape, GPU_TILED) && shape->in_channels == 1 &&
           shape->out_channels <= STEM_CHANNELS && shape->y.padding == 1 && shape->x.padding == 1 &&
           shape->activation.kind <= ACT_CLAMP && !shape->adds && !shape->pool;
}

static size_t taps_of(const struct conv_shape *shape) {
    return (size_t)shape->y.size * shape->x.size;
}

size_t pack_steps(const struct gpu_filter *filter) {
    size_t multiple = filter->method == GPU_TILED ? DEPTH_STEP : QUAD;
    return divide_up(taps_of(&filter->shape) * round_up(filter->shape.in_channels, multiple),
                     DEPTH_STEP);
}

static size_t weight_bytes(const struct gpu_filter *filter) {
    const struct conv_shape *shape = &filter->shape;
    if (filter->method == GPU_DEPTHWISE)
        return taps_of(shape) * round_up(shape->out_channels, QUAD) * sizeof(float);
    size_t steps = divide_up(shape->out_channels, PANEL) * pack_steps(filter) +
                   (filter->method == GPU_TILED ? TILED_PADDING_STEPS : GATHER_PADDING_STEPS);
    return steps * filter->factors * STEP_VALUES * sizeof(uint16_t);
}

struct pack_layout pack_layout_of(const struct gpu_filter *filter) {
    size_t vector = round_up(filter->shape.out_channels, PANEL) * sizeof(float);
    size_t weights = (3 + (pack_may_be_stem(&filter->shape) ? STEM_TERMS : 0)) * vector;
    return (struct pack_layout){vector, 2 * vector, 3 * vector, weights,
                                weights + weight_bytes(filter)};
}

size_t pack_bytes(const struct gpu_filter *filter) {
    return pack_layout_of(filter).end;
}

/* Where one weight goes. Its lane is column * 4 + quarter. */
struct slot {
    size_t step;
    int pair, column, quarter, tile, element;
};

/* A lane loads one quad of the input, and ends with 4 adjacent channels in each pair. */
static struct slot gather_slot(const struct conv_shape *shape, int out, int in, int tap) {
    size_t depth = tap * round_up(shape->in_channels, QUAD) + in;
    return (struct slot){.step = depth / DEPTH_STEP,
                         .pair = out / 16 % 4,
                         .column = out / 4 % 4 * 2 + out % 2,
                         .quarter = (int)(depth / QUAD % 4),
                         .tile = out / 2 % 2,
                         .element = in % QUAD};
}

/* Steps are [block][dx][dy]. The input is in ldmatrix's order, and a lane ends with 8 adjacent
 * channels in each half of the panel. */
static struct slot tiled_slot(int out, int in, int tap) {
    return (struct slot){.step = ((size_t)in / DEPTH_STEP * 3 + tap % 3) * 3 + tap / 3,
                         .pair = out / 32 % 2 * 2 + out / 4 % 2,
                         .column = out / 8 % 4 * 2 + out % 2,
                         .quarter = in / 2 % 4,
                         .tile = out / 2 % 2,
                         .element = in / 8 % 2 * 2 + in % 2};
}

static void put_weight(uint16_t *panel, enum gpu_factors parts, struct slot slot, float weight) {
    int in_pair = ((slot.column * 4 + slot.quarter) * 2 + slot.tile) * 4 + slot.element;
    uint16_t *to = panel + (slot.step * 4 + slot.pair) * parts * PAIR_VALUES + in_pair;
    if (parts == GPU_FLOAT16) {
        *to = narrow_float16(weight);
        return;
    }
    *to = narrow_bfloat16(weight);
    uint32_t bits = (uint32_t)*to << 16;
    float high;
    memcpy(&high, &bits, sizeof high);
    to[PAIR_VALUES] = narrow_bfloat16(weight - high);
}

static void pack_panels(const struct gpu_filter *filter, const struct conv_weights *weights,
                        uint16_t *panels) {
    const struct conv_shape *shape = &filter->shape;
    size_t panel_values = pack_steps(filter) * filter->factors * STEP_VALUES;
    int taps = (int)taps_of(shape);
    const float *from = weights->taps;
    for (int out = 0; out < shape->out_channels; out++) {
        /* kernels/epilogue.cuh says why. */
        float sign = shape->pool && shape->scales && weights->scale[out] < 0 ? -1.F : 1.F;
        for (int in = 0; in < shape->in_channels; in++)
            for (int tap = 0; tap < taps; tap++)
                put_weight(panels + out / PANEL * panel_values, filter->factors,
                           filter->method == GPU_TILED ? tiled_slot(out, in, tap)
                                                       : gather_slot(shape, out, in, tap),
                           sign * *from++);
    }
}

static void pack_depthwise(const struct conv_shape *shape, const float *taps, float *to) {
    size_t pitch = round_up(shape->out_channels, QUAD);
    for (int channel = 0; channel < shape->out_channels; channel++)
        for (size_t tap = 0; tap < taps_of(shape); tap++) to[tap * pitch + channel] = *taps++;
}

static void pack_stem(const struct conv_shape *shape, const struct conv_weights *weights,
                      float (*groups)[STEM_TERMS][8]) {
    for (int out = 0; out < shape->out_channels; out++) {
        float terms[STEM_TERMS] = {[9] = weights->bias[out],
                                   shape->scales ? weights->scale[out] : 1,
                                   shape->scales ? weights->shift[out] : 0};
        memcpy(terms, weights->taps + (size_t)out * 9, 9 * sizeof(float));
        for (int term = 0; term < STEM_TERMS; term++) groups[out / 8][term][out % 8] = terms[term];
    }
}

void pack_filter(const struct gpu_filter *filter, const struct conv_weights *weights,
                 void *packed) {
    const struct conv_shape *shape = &filter->shape;
    struct pack_layout layout = pack_layout_of(filter);
    size_t vector_bytes = shape->out_channels * sizeof(float);
    char *start = memset(packed, 0, layout.end);
    memcpy(start, weights->bias, vector_bytes);
    if (shape->scales) {
        memcpy(start + layout.scale, weights->scale, vector_bytes);
        memcpy(start + layout.shift, weights->shift, vector_bytes);
    }
    if (pack_may_be_stem(shape)) pack_stem(shape, weights, (void *)(start + layout.stem));
    if (filter->method == GPU_DEPTHWISE)
        pack_depthwise(shape, weights->taps, (void *)(start + layout.weights));
    else
        pack_panels(filter, weights, (void *)(start + layout.weights));
}
