/* Weighted sums of lines, four vectors at a time, and transposition in squares 16 bytes wide. The
 * last block of either overlaps the one before it. What is smaller than a block is done singly. */
#include "runtime/cpu/simd/bytes.h"
#include "runtime/cpu/simd/methods.h"
#include "runtime/cpu/simd/square.h"

enum { VECTORS = 4, BLOCK = VECTORS * LANES, HALF = 1 << (RESAMPLE_FRACTION_BITS - 1) };

/* Where the block that would start at `start` does start. length is at least one block. */
INLINE size_t within(size_t start, size_t block, size_t length) {
    return start + block <= length ? start : length - block;
}

INLINE void blend_byte_block(const struct footprint *footprint, const uint8_t *from, size_t step,
                             uint8_t *to) {
    ivec sums[VECTORS] = {{0}};
    for (int i = 0; i < footprint->count; i++, from += step) {
        UNROLL
        for (size_t v = 0; v < VECTORS; v++)
            sums[v] += ivec_load_bytes(from + v * LANES) * footprint->weights[i].fixed;
    }
    UNROLL
    for (size_t v = 0; v < VECTORS; v++) sums[v] = (sums[v] + HALF) >> RESAMPLE_FRACTION_BITS;
    ivec_store_bytes(to, sums);
}

static void blend_bytes(const struct footprint *footprint, const uint8_t *from, size_t samples,
                        uint8_t *to) {
    for (size_t start = 0; samples >= BLOCK && start < samples; start += BLOCK) {
        size_t at = within(start, BLOCK, samples);
        blend_byte_block(footprint, from + at, samples, to + at);
    }
    for (size_t at = 0; samples < BLOCK && at < samples; at++) {
        int32_t sum = HALF;
        for (int i = 0; i < footprint->count; i++)
            sum += from[i * samples + at] * footprint->weights[i].fixed;
        sum >>= RESAMPLE_FRACTION_BITS;
        to[at] = (uint8_t)(sum < 0 ? 0 : sum > 255 ? 255 : sum);
    }
}

static void blend_floats(const struct footprint *footprint, const float *from, size_t samples,
                         float *to) {
    for (size_t at = 0; at < samples; at += LANES) {
        int count = samples - at < LANES ? (int)(samples - at) : LANES;
        vec sum = vec_splat(0);
        for (int i = 0; i < footprint->count; i++)
            sum = vec_scale_add(footprint->weights[i].real,
                                vec_load_upto(from + i * samples + at, count), sum);
        vec_store_upto(to + at, sum, count);
    }
}

static void blend_lines(const struct resample_pass *pass, size_t samples, const void *source,
                        void *target) {
    for (size_t line = 0; line < pass->target_length; line++) {
        const struct footprint *footprint = footprint_at(pass, line);
        size_t from = footprint->first * samples;
        size_t to = line * samples;
        if (pass->floats)
            blend_floats(footprint, (const float *)source + from, samples, (float *)target + to);
        else
            blend_bytes(footprint, (const uint8_t *)source + from, samples, (uint8_t *)target + to);
    }
}

INLINE void transpose_samples(size_t bytes, size_t rows, size_t columns, const char *from,
                              char *to) {
    size_t side = sizeof(line16) / bytes;
    if (rows < side || columns < side) {
        for (size_t y = 0; y < rows; y++)
            for (size_t x = 0; x < columns; x++)
                memcpy(to + (x * rows + y) * bytes, from + (y * columns + x) * bytes, bytes);
        return;
    }
    for (size_t top = 0; top < rows; top += side)
        for (size_t left = 0; left < columns; left += side) {
            size_t y = within(top, side, rows);
            size_t x = within(left, side, columns);
            transpose_square(bytes, from + (y * columns + x) * bytes, columns * bytes,
                             to + (x * rows + y) * bytes, rows * bytes);
        }
}

static void transpose(bool floats, size_t rows, size_t columns, const void *source, void *target) {
    if (floats)
        transpose_samples(sizeof(float), rows, columns, source, target);
    else
        transpose_samples(1, rows, columns, source, target);
}

const struct resample_kernels TIERED(resample) = {blend_lines, transpose};
