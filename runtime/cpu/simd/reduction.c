/* One block of runtime/cpu/reduction.h. */
#include "runtime/cpu/simd/lanes.h"
#include "runtime/cpu/simd/map_methods.h"

#include <math.h>

/* Sums are taken a span at a time, so that a long line loses few digits. */
enum { SPAN = 64, WAYS = 4 };

INLINE vec nothing_of(enum reduction_kind kind) {
    return vec_splat(kind == REDUCE_MAXIMUM ? -INFINITY : 0);
}

INLINE vec merged(enum reduction_kind kind, vec kept, vec next) {
    if (kind != REDUCE_MAXIMUM) return kept + next;
    /* NOLINTNEXTLINE(misc-redundant-expression): true of NaN */
    return (vec)((ivec)vec_max(kept, next) | (kept != kept));
}

INLINE vec with_term(enum reduction_kind kind, vec kept, vec term) {
    if (kind == REDUCE_L2) return vec_fma(term, term, kept);
    return merged(kind, kept, term);
}

/* Lane by lane, of `count` vectors that are `step` apart. */
INLINE vec reduce_vectors(enum reduction_kind kind, const float *from, ptrdiff_t step,
                          int64_t count, int lanes) {
    vec total = nothing_of(kind);
    int64_t at = 0;
    while (at + WAYS <= count) {
        vec ways[WAYS] = {nothing_of(kind), nothing_of(kind), nothing_of(kind), nothing_of(kind)};
        for (int64_t end = at + SPAN < count ? at + SPAN : count; at + WAYS <= end; at += WAYS) {
            UNROLL
            for (int i = 0; i < WAYS; i++)
                ways[i] = with_term(kind, ways[i], vec_load_upto(from + (at + i) * step, lanes));
        }
        total =
            merged(kind, total,
                   merged(kind, merged(kind, ways[0], ways[1]), merged(kind, ways[2], ways[3])));
    }
    for (; at < count; at++) total = with_term(kind, total, vec_load_upto(from + at * step, lanes));
    return total;
}

/* Into the first lane. */
INLINE vec reduce_adjacent(enum reduction_kind kind, const float *from, int64_t length) {
    vec total = reduce_vectors(kind, from, LANES, length / LANES, LANES);
    int rest = (int)(length % LANES);
    if (rest)
        total = with_term(
            kind, total,
            vec_first_or(vec_load_part(from + length - rest, rest), rest, nothing_of(kind)));
#define MERGE_OPPOSITE(d) total = merged(kind, total, PICK_LANES(total, total, OPPOSITE_LANE, d))
    FOR_EACH_DISTANCE(MERGE_OPPOSITE);
    return total;
}

INLINE void reduce_block(enum reduction_kind kind, const struct reduction *call,
                         const struct loop_block *block) {
    const struct loop columns = block->columns, rows = block->rows;
    ptrdiff_t together =
        call->step != 1 && columns.strides[0] == 1 && columns.strides[1] == 1 ? LANES : 1;
    for (ptrdiff_t y = 0; y < (ptrdiff_t)rows.length; y++)
        for (ptrdiff_t x = 0; x < (ptrdiff_t)columns.length; x += together) {
            const float *from =
                call->input + block->offsets[1] + y * rows.strides[1] + x * columns.strides[1];
            float *to =
                call->output + block->offsets[0] + y * rows.strides[0] + x * columns.strides[0];
            int lanes = (int)min_size(together, columns.length - x);
            vec total;
            if (call->step == 1)
                total = reduce_adjacent(kind, from, call->length);
            else
                total = reduce_vectors(kind, from, call->step, call->length, lanes);
            if (call->kind == REDUCE_MEAN) total /= (float)call->length;
            for (int i = 0; kind == REDUCE_L2 && i < lanes; i++) total[i] = sqrtf(total[i]);
            vec_store_upto(to, total, lanes);
        }
}

void TIERED(reduction_block)(const void *plan, const struct loop_block *block) {
    const struct reduction call = *(const struct reduction *)plan;
    if (call.kind == REDUCE_MAXIMUM)
        reduce_block(REDUCE_MAXIMUM, &call, block);
    else if (call.kind == REDUCE_L2)
        reduce_block(REDUCE_L2, &call, block);
    else
        reduce_block(REDUCE_SUM, &call, block);
}
