/* One block of runtime/cpu/elementwise.h. */
#include "runtime/cpu/simd/activations.h"
#include "runtime/cpu/simd/map_methods.h"

enum { INPUTS = MAX_OPERANDS - 1 };

INLINE vec combine(enum arithmetic arithmetic, const vec x[INPUTS]) {
    switch (arithmetic) {
    case ARITHMETIC_ADD: return x[0] + x[1];
    case ARITHMETIC_SUBTRACT: return x[0] - x[1];
    case ARITHMETIC_MULTIPLY: return x[0] * x[1];
    case ARITHMETIC_DIVIDE: return x[0] / x[1];
    case ARITHMETIC_PRELU: return vec_choose(x[0] > 0.0F, x[0], x[0] * x[1]);
    case ARITHMETIC_MULTIPLY_ADD: return x[0] * x[1] + x[2];
    default: return x[0];
    }
}

/* An input that is the same all along a row is read from one vector, which the step 0 stays on. */
struct operands {
    const float *from[INPUTS];
    ptrdiff_t steps[INPUTS];
    vec low, high;
};

INLINE void combine_vector(enum arithmetic arithmetic, int inputs, struct operands *operands,
                           int lanes, float *to) {
    vec x[INPUTS] = {0};
    UNROLL
    for (int i = 0; i < inputs; i++) {
        x[i] = vec_load_upto(operands->from[i], lanes);
        operands->from[i] += lanes < LANES ? 0 : operands->steps[i];
    }
    vec_store_upto(to, vec_min(operands->high, vec_max(operands->low, combine(arithmetic, x))),
                   lanes);
}

INLINE void combine_rows(enum arithmetic arithmetic, int inputs, const struct elementwise *call,
                         const struct loop_block *block) {
    const struct loop columns = block->columns, rows = block->rows;
    bool clamps = call->activation.kind == ACT_CLAMP;
    struct operands operands = {.low = vec_splat(clamps ? call->activation.a : -INFINITY),
                                .high = vec_splat(clamps ? call->activation.b : INFINITY)};
    const float *first[INPUTS];
    for (int i = 0; i < inputs; i++) first[i] = call->inputs[i] + block->offsets[1 + i];
    float *output = call->output + block->offsets[0], repeated[INPUTS][LANES];
    for (ptrdiff_t y = 0; y < (ptrdiff_t)rows.length; y++) {
        UNROLL
        for (int i = 0; i < inputs; i++) {
            operands.from[i] = first[i] + y * rows.strides[1 + i];
            operands.steps[i] = columns.strides[1 + i] * LANES;
            if (operands.steps[i]) continue;
            vec_store(repeated[i], vec_splat(*operands.from[i]));
            operands.from[i] = repeated[i];
        }
        float *to = output + y * rows.strides[0];
        size_t left = columns.length;
        for (; left >= LANES; left -= LANES, to += LANES)
            combine_vector(arithmetic, inputs, &operands, LANES, to);
        if (left) combine_vector(arithmetic, inputs, &operands, (int)left, to);
    }
}

static void run_rows(const struct elementwise *call, const struct loop_block *block) {
#define CASE(arithmetic, inputs)                                                                   \
    case arithmetic: combine_rows(arithmetic, inputs, call, block); break
    switch (call->arithmetic) {
        CASE(ARITHMETIC_NONE, 1);
        CASE(ARITHMETIC_ADD, 2);
        CASE(ARITHMETIC_SUBTRACT, 2);
        CASE(ARITHMETIC_MULTIPLY, 2);
        CASE(ARITHMETIC_DIVIDE, 2);
        CASE(ARITHMETIC_PRELU, 2);
        CASE(ARITHMETIC_MULTIPLY_ADD, 3);
    default: break;
    }
    if (call->activation.kind <= ACT_CLAMP) return;
    size_t length = block->columns.length, rows = block->rows.length;
    size_t together = block->rows.strides[0] == (ptrdiff_t)length ? rows : 1;
    for (size_t y = 0; y < rows; y += together) {
        float *row = call->output + block->offsets[0] + (ptrdiff_t)y * block->rows.strides[0];
        TIERED(activate)(call->activation, row, row, together * length);
    }
}

void TIERED(elementwise_block)(const void *plan, const struct loop_block *block) {
    const ptrdiff_t *strides = block->columns.strides;
    bool is_adjacent = strides[0] == 1;
    for (int i = 1; i < MAX_OPERANDS; i++) is_adjacent &= strides[i] == 0 || strides[i] == 1;
    if (is_adjacent) {
        run_rows(plan, block);
        return;
    }
    /* Each element is then a row of its own. */
    struct loop_block row = *block;
    row.rows = block->columns;
    row.columns = (struct loop){1, {1, 1, 1, 1}};
    for (size_t y = 0; y < block->rows.length; y++) {
        run_rows(plan, &row);
        for (int i = 0; i < MAX_OPERANDS; i++) row.offsets[i] += block->rows.strides[i];
    }
}
