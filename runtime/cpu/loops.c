#include "runtime/cpu/loops.h"

#include "runtime/cpu/counting.h"

#include <stdbool.h>

static bool continues(const struct loop *inner, const struct loop *outer) {
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (outer->strides[i] != inner->strides[i] * (ptrdiff_t)inner->length) return false;
    return true;
}

struct loop_nest loop_nest_of(int rank, const int64_t shape[],
                              const int64_t *const strides[MAX_OPERANDS]) {
    struct loop sorted[MAX_LOOPS];
    int count = 0;
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (shape[axis] == 1) continue;
        struct loop loop = {(size_t)shape[axis]};
        for (int i = 0; i < MAX_OPERANDS; i++) loop.strides[i] = strides[i] ? strides[i][axis] : 0;
        int at = count++;
        for (; at > 0 && sorted[at - 1].strides[0] > loop.strides[0]; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = loop;
    }
    struct loop_nest nest = {0};
    for (int i = 0; i < count; i++) {
        if (i > 0 && continues(&nest.loops[nest.count - 1], &sorted[i]))
            nest.loops[nest.count - 1].length *= sorted[i].length;
        else
            nest.loops[nest.count++] = sorted[i];
    }
    for (int i = nest.count; i < MAX_LOOPS; i++) nest.loops[i] = (struct loop){1, {1, 1, 1, 1}};
    return nest;
}

void loop_nest_prefer_longer(struct loop_nest *nest, int index) {
    struct loop *loops = nest->loops + index, inner = loops[0];
    if (loops[1].length <= inner.length) return;
    loops[0] = loops[1];
    loops[1] = inner;
}

struct division {
    const struct loop_nest *nest;
    size_t steps[MAX_LOOPS], counts[MAX_LOOPS]; /* of blocks along each loop */
    size_t blocks, task_blocks;
    loop_block_fn *run;
    const void *plan;
};

static void run_blocks(const void *plan, size_t task, float *scratch) {
    (void)scratch;
    const struct division *division = plan;
    const struct loop *loops = division->nest->loops;
    size_t first = task * division->task_blocks;
    size_t end = min_size(first + division->task_blocks, division->blocks);
    size_t starts[MAX_LOOPS] = {0};
    for (size_t rest = first, i = 0; rest; rest /= division->counts[i++])
        starts[i] = rest % division->counts[i] * division->steps[i];
    struct loop_block block = {loops[0], loops[1]};
    for (size_t index = first; index < end; index++) {
        for (int k = 0; k < MAX_OPERANDS; k++) block.offsets[k] = 0;
        for (int i = 0; i < division->nest->count; i++)
            for (int k = 0; k < MAX_OPERANDS; k++)
                block.offsets[k] += (ptrdiff_t)starts[i] * loops[i].strides[k];
        block.columns.length = min_size(division->steps[0], loops[0].length - starts[0]);
        block.rows.length = min_size(division->steps[1], loops[1].length - starts[1]);
        division->run(division->plan, &block);
        for (int i = 0; i < MAX_LOOPS && (starts[i] += division->steps[i]) >= loops[i].length; i++)
            starts[i] = 0;
    }
}

void loop_nest_share(const struct loop_nest *nest, size_t most_columns, size_t weight,
                     struct team team, loop_block_fn *run, const void *plan) {
    struct division division = {nest, .blocks = 1, .run = run, .plan = plan};
    size_t floats = weight;
    for (int i = 0; i < MAX_LOOPS; i++) floats *= nest->loops[i].length;
    if (!floats) return;
    size_t columns = min_size(nest->loops[0].length, most_columns);
    size_t rows = divide_up(TASK_FLOATS, columns * weight);
    /* Whole squares suit a transposition. */
    if (rows > CACHE_LINE_FLOATS) rows = round_up(rows, CACHE_LINE_FLOATS);
    rows = min_size(rows, nest->loops[1].length);
    for (int i = 0; i < MAX_LOOPS; i++) {
        division.steps[i] = i == 0 ? columns : i == 1 ? rows : 1;
        division.counts[i] = divide_up(nest->loops[i].length, division.steps[i]);
        division.blocks *= division.counts[i];
    }
    division.task_blocks = divide_up(TASK_FLOATS, columns * rows * weight);
    team_share(team_for_floats(team, floats), divide_up(division.blocks, division.task_blocks),
               run_blocks, &division, NULL, 0);
}
