// Each descriptor's two nearest in another set, as runtime/cpu/nearest.h has them. A block takes
// NEAREST_ROWS rows of one set through the whole of the other, a square at a time, and each thread
// keeps 4x4 of the square's sums. The grid's z is the direction, so no two blocks share a result.
#include "runtime/cuda/kernels/common.cuh"

namespace {

constexpr int SPAN = 4, ACROSS = 16, DOWN = BLOCK_THREADS / ACROSS, COLUMNS = SPAN * ACROSS,
              DEPTH = 16;
static_assert(NEAREST_ROWS == SPAN * DOWN && NEAREST_ROWS == COLUMNS);

// The odd length spreads a row's values over the banks.
using Slice = float[DEPTH][COLUMNS + 1];

__device__ inline void load_slice(const float *set, int count, int width, int first, int depth,
                                  Slice &slice) {
    for (int i = static_cast<int>(threadIdx.x); i < DEPTH * COLUMNS; i += BLOCK_THREADS) {
        const int row = first + i / DEPTH, k = depth + i % DEPTH;
        slice[i % DEPTH][i / DEPTH] =
            row < count && k < width ? __ldg(set + static_cast<size_t>(row) * width + k) : 0;
    }
}

__device__ inline void merge(nearest_two &into, nearest_two other) {
    const bool wins =
        other.best > into.best || (other.best == into.best && other.index < into.index);
    const nearest_two winner = wins ? other : into;
    into = {winner.best, fmaxf(winner.second, wins ? into.best : other.best), winner.index};
}

} // namespace

KERNEL(nearest, find_nearest, BLOCK_THREADS, 2) {
    __shared__ Slice own_slice, other_slice;
    __shared__ nearest_two shares[NEAREST_ROWS][ACROSS];
    const int own = static_cast<int>(blockIdx.z),
              first_row = static_cast<int>(blockIdx.x) * NEAREST_ROWS;
    const int rows = p.counts[own], columns = p.counts[1 - own];
    if (first_row >= rows) return;
    const int thread = static_cast<int>(threadIdx.x), down = thread / ACROSS,
              across = thread % ACROSS;
    nearest_two found[SPAN];
#pragma unroll
    for (int y = 0; y < SPAN; y++) found[y] = {p.lowest, p.lowest, 0};

    for (int first_column = 0; first_column < columns; first_column += COLUMNS) {
        float sums[SPAN][SPAN] = {};
        for (int depth = 0; depth < p.width; depth += DEPTH) {
            __syncthreads();
            load_slice(p.sets[own], rows, p.width, first_row, depth, own_slice);
            load_slice(p.sets[1 - own], columns, p.width, first_column, depth, other_slice);
            __syncthreads();
#pragma unroll
            for (int k = 0; k < DEPTH; k++)
#pragma unroll
                for (int i = 0; i < SPAN * SPAN; i++)
                    sums[i / SPAN][i % SPAN] += own_slice[k][down + i / SPAN * DOWN] *
                                                other_slice[k][across + i % SPAN * ACROSS];
        }
#pragma unroll
        for (int i = 0; i < SPAN * SPAN; i++) {
            const int column = first_column + across + i % SPAN * ACROSS;
            if (column < columns)
                merge(found[i / SPAN], {sums[i / SPAN][i % SPAN], p.lowest, column});
        }
    }

#pragma unroll
    for (int y = 0; y < SPAN; y++) shares[down + y * DOWN][across] = found[y];
    __syncthreads();
    if (thread >= NEAREST_ROWS || first_row + thread >= rows) return;
    nearest_two all = shares[thread][0];
    for (int i = 1; i < ACROSS; i++) merge(all, shares[thread][i]);
    p.found[own][first_row + thread] = all;
}
