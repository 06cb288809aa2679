#include "runtime/cpu/copy.h"

#include "runtime/cpu/map_table.h"

enum {
    TRANSPOSED_COLUMNS = 128, /* so that a block's lines stay in the first cache */
    SMALL_BLOCK_FLOATS = 256,
};

/* If the source's floats are adjacent along an outer loop, makes that the second. */
static bool prepare_transposition(struct loop_nest *nest) {
    struct loop *loops = nest->loops;
    if (loops[0].strides[0] != 1 || loops[0].strides[1] == 1 || loops[0].strides[1] == 0)
        return false;
    for (int i = 1; i < nest->count; i++) {
        if (loops[i].strides[1] != 1) continue;
        struct loop adjacent = loops[i];
        for (; i > 1; i--) loops[i] = loops[i - 1];
        loops[1] = adjacent;
        return true;
    }
    return false;
}

void copy_floats(enum tier tier, int rank, const int64_t shape[], const float *from,
                 const int64_t from_strides[], float *to, const int64_t to_strides[],
                 struct team team) {
    const struct map_kernels *kernels = map_kernels(tier);
    struct loop_nest nest =
        loop_nest_of(rank, shape, (const int64_t *[MAX_OPERANDS]){to_strides, from_strides});
    struct copy_plan plan = {from, to};
    if (prepare_transposition(&nest)) {
        loop_nest_share(&nest, TRANSPOSED_COLUMNS, 1, team, kernels->transpose, &plan);
        return;
    }
    /* A block of a few short rows, such as a patch's pixels, would cost more to find than to copy.
     */
    if (nest.loops[0].length * nest.loops[1].length <= SMALL_BLOCK_FLOATS)
        loop_nest_prefer_longer(&nest, 1);
    loop_nest_share(&nest, TASK_FLOATS, 1, team, kernels->copy, &plan);
}
