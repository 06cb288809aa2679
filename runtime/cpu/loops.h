/* The loops that visit every element of some strided tensors of one shape. Private to runtime/cpu.
 */
#ifndef SACCADE_RUNTIME_CPU_LOOPS_H
#define SACCADE_RUNTIME_CPU_LOOPS_H

#include "runtime/cpu/counting.h"
#include "runtime/cpu/team.h"

enum { MAX_LOOPS = 8, MAX_OPERANDS = 4 }; /* the output is the first operand */

struct loop {
    size_t length;
    ptrdiff_t strides[MAX_OPERANDS];
};

/* Innermost first. Those past the count have the length 1. */
struct loop_nest {
    struct loop loops[MAX_LOOPS];
    int count;
};

/* In the order of the output's memory, and as few as can be. An operand's strides may be NULL. */
struct loop_nest loop_nest_of(int rank, const int64_t shape[],
                              const int64_t *const strides[MAX_OPERANDS]);

/* Exchanges a loop with the next one out, if that is longer. */
void loop_nest_prefer_longer(struct loop_nest *nest, int index);

/* A part of the two innermost loops. Its columns follow the first. */
struct loop_block {
    struct loop columns, rows;
    ptrdiff_t offsets[MAX_OPERANDS];
};

typedef void loop_block_fn(const void *plan, const struct loop_block *block);

/* Calls run for every block. Each has at most most_columns, and enough rows to be worth a call.
 * An element stands for `weight` floats of work. */
void loop_nest_share(const struct loop_nest *nest, size_t most_columns, size_t weight,
                     struct team team, loop_block_fn *run, const void *plan);

/* The team, or one thread of it if that many floats are done before a second would have begun. */
static inline struct team team_for_floats(struct team team, size_t floats) {
    if (floats < 1 << 14) team.threads = 1;
    return team;
}

enum { TASK_FLOATS = 1 << 12 }; /* about what one task of a simple kernel should write */

/* For most_columns, where each element stands for a line of that length. */
static inline size_t columns_for_lines(size_t length) {
    return round_up(divide_up(TASK_FLOATS, length), CACHE_LINE_FLOATS);
}

#endif
