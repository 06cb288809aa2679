/* One block of a strided copy. */
#include "runtime/cpu/simd/lanes.h"
#include "runtime/cpu/simd/map_methods.h"

void TIERED(copy_block)(const void *plan, const struct loop_block *block) {
    const struct copy_plan *copy = plan;
    const struct loop columns = block->columns, rows = block->rows;
    float *target = copy->to + block->offsets[0];
    const float *source = copy->from + block->offsets[1];
    ptrdiff_t length = (ptrdiff_t)columns.length;
    for (ptrdiff_t y = 0; y < (ptrdiff_t)rows.length; y++) {
        float *to = target + y * rows.strides[0];
        const float *from = source + y * rows.strides[1];
        if (columns.strides[0] == 1 && columns.strides[1] == 1) {
            vec_copy_run(from, length, to);
        } else if (columns.strides[0] == 1 && columns.strides[1] == 0) {
            vec value = vec_splat(*from);
            for (ptrdiff_t x = 0; x < length; x += LANES)
                vec_store_upto(to + x, value, (int)(length - x));
        } else {
            for (ptrdiff_t x = 0; x < length; x++)
                to[x * columns.strides[0]] = from[x * columns.strides[1]];
        }
    }
}

enum { MAX_PLANES = 3, THIRD = 11 /* the inverse of 3, modulo any count of lanes */ };

/* From a few planes to their pixels, whose vectors are gathered one plane at a time. */
INLINE void interleave(int planes, const float *from, ptrdiff_t plane_step, int pixels, float *to) {
    const ivec own = {EACH_LANE(OWN_LANE, 0)};
    for (int first = 0; first < pixels; first += LANES) {
        int left = min_int(pixels - first, LANES);
        vec lines[MAX_PLANES] = {0};
        UNROLL
        for (int k = 0; k < planes; k++)
            lines[k] = vec_load_upto(from + k * plane_step + first, left);
        /* Of three planes, no two of one's pixels end in the same lane, so each is permuted once.
         */
        UNROLL
        for (int k = 0; k < MAX_PLANES; k++)
            if (planes == 3) lines[k] = vec_permute(lines[k], (own - k) * THIRD & (LANES - 1));
        UNROLL
        for (int v = 0; v < planes; v++, to += LANES) {
            ivec at = own + v * LANES;
            vec mixed = vec_splat(0);
            UNROLL
            for (int k = 0; k < planes; k++) {
                vec placed = planes == 3 ? lines[k] : vec_permute(lines[k], at / planes);
                mixed = k ? vec_choose(at % planes == k, placed, mixed) : placed;
            }
            if (left * planes > v * LANES) vec_store_upto(to, mixed, left * planes - v * LANES);
        }
    }
}

static void transpose_squares(const float *source, ptrdiff_t from_step, int width, int height,
                              float *target, ptrdiff_t to_step) {
    for (int y = 0; y < height; y += LANES)
        for (int x = 0; x < width; x += LANES) {
            const float *from = source + x * from_step + y;
            float *to = target + y * to_step + x;
            if (x + LANES <= width && y + LANES <= height)
                transpose_lanes(from, from_step, LANES, LANES, to, to_step);
            else
                transpose_lanes(from, from_step, width - x, height - y, to, to_step);
        }
}

/* The target's floats are adjacent along a row, and the source's along a column. */
void TIERED(transpose_block)(const void *plan, const struct loop_block *block) {
    const struct copy_plan *copy = plan;
    float *target = copy->to + block->offsets[0];
    const float *source = copy->from + block->offsets[1];
    ptrdiff_t from_step = block->columns.strides[1], to_step = block->rows.strides[0];
    int height = (int)block->rows.length, width = (int)block->columns.length;
    int planes = to_step == width ? width : 0;
    if (planes == 2)
        interleave(2, source, from_step, height, target);
    else if (planes == 3)
        interleave(3, source, from_step, height, target);
    else
        transpose_squares(source, from_step, width, height, target, to_step);
}
