// One round of SuperPoint's non-maximum suppression, as in model/heads/suppress.c: blank all that
// is near an earlier peak, and add the window maxima of the rest. The grid's z is the item.
//
// A small radius takes one kernel, on tiles in shared memory. Any other takes four, which each make
// one pass along one axis through global memory.
#include "runtime/cuda/kernels/common.cuh"

namespace {

constexpr float BLANK = -1;

__device__ inline size_t item_start(const suppress_arguments &p) {
    return static_cast<size_t>(blockIdx.z) * p.height * p.width;
}

__device__ inline bool is_on_map(const suppress_arguments &p, int y, int x) {
    return is_within(y, p.height) && is_within(x, p.width);
}

__device__ inline void record(const suppress_arguments &p, int y, int x, bool is_peak) {
    const unsigned pixel = y * p.width + x;
    if (p.after) p.after[item_start(p) + pixel] = is_peak;
    if (p.after || !is_peak) return;
    if (min(y, x) < p.border || y >= p.height - p.border || x >= p.width - p.border) return;
    const float score = p.scores[item_start(p) + pixel];
    if (score > p.threshold)
        p.keys[item_start(p) + atomicAdd(&p.found[blockIdx.z], 1)] =
            static_cast<unsigned long long>(__float_as_uint(score)) << 32 | ~pixel;
}

// The loops below go along a line of `count` values, `stride` apart.
__device__ inline bool any_of(const unsigned char *line, int count, int stride) {
    unsigned char any = 0;
    for (int i = 0; i < count; i++) any |= line[i * stride];
    return any;
}

// Never BLANK, so a blanked pixel is no peak.
__device__ inline float best_of(const float *line, int count, int stride) {
    float best = 0;
    for (int i = 0; i < count; i++) best = fmaxf(best, line[i * stride]);
    return best;
}

// Calls work(row, column) for all of a tile, and then waits for the block.
template <int HEIGHT, int WIDTH, class Work> __device__ inline void for_tile(Work work) {
    for (int i = threadIdx.x; i < HEIGHT * WIDTH; i += BLOCK_THREADS) work(i / WIDTH, i % WIDTH);
    __syncthreads();
}

template <int RADIUS> __device__ inline void suppress_tile(const suppress_arguments &p) {
    constexpr int SIDE = SUPPRESS_TILE, NEAR = SIDE + 2 * RADIUS, FAR = SIDE + 4 * RADIUS;
    constexpr int WINDOW = 2 * RADIUS + 1;
    __shared__ unsigned char kept[FAR][FAR], peak_in_row[FAR][NEAR];
    __shared__ float rest[NEAR][NEAR], best_in_row[NEAR][SIDE];
    const int across = (p.width + SIDE - 1) / SIDE;
    const int top = blockIdx.x / across * SIDE, left = blockIdx.x % across * SIDE;
    const size_t start = item_start(p);

    if (p.before) {
        for_tile<FAR, FAR>([&](int row, int column) {
            const int y = top - 2 * RADIUS + row, x = left - 2 * RADIUS + column;
            kept[row][column] = is_on_map(p, y, x) && p.before[start + y * p.width + x];
        });
        for_tile<FAR, NEAR>([&](int row, int column) {
            peak_in_row[row][column] = any_of(&kept[row][column], WINDOW, 1);
        });
    }
    for_tile<NEAR, NEAR>([&](int row, int column) {
        const int y = top - RADIUS + row, x = left - RADIUS + column;
        const bool is_near = p.before && any_of(&peak_in_row[row][column], WINDOW, NEAR);
        rest[row][column] =
            !is_near && is_on_map(p, y, x) ? p.scores[start + y * p.width + x] : BLANK;
    });
    for_tile<NEAR, SIDE>([&](int row, int column) {
        best_in_row[row][column] = best_of(&rest[row][column], WINDOW, 1);
    });
    for_tile<SIDE, SIDE>([&](int row, int column) {
        if (!is_on_map(p, top + row, left + column)) return;
        const float best = best_of(&best_in_row[row][column], WINDOW, SIDE);
        record(p, top + row, left + column,
               rest[row + RADIUS][column + RADIUS] == best ||
                   (p.before && kept[row + 2 * RADIUS][column + 2 * RADIUS]));
    });
}

// A thread's pixel, and the parts of its row and column that lie in its window.
struct cross {
    int y, x;
    size_t own, row_start, column_start;
    int row_count, column_count;

    __device__ explicit cross(const suppress_arguments &p)
        : y(thread_number() / p.width), x(thread_number() % p.width),
          own(item_start(p) + thread_number()) {
        const int to_left = min(x, p.radius), above = min(y, p.radius);
        row_start = own - to_left;
        row_count = to_left + 1 + min(p.width - 1 - x, p.radius);
        column_start = own - above * p.width;
        column_count = above + 1 + min(p.height - 1 - y, p.radius);
    }
};

} // namespace

#define DEFINE_SUPPRESS(file, name, RADIUS)                                                        \
    KERNEL(file, name, BLOCK_THREADS) {                                                            \
        suppress_tile<RADIUS>(p);                                                                  \
    }
SUPPRESS_KERNELS(DEFINE_SUPPRESS)

// The first round leaves out these two, and its `rest` is the scores.
KERNEL(suppress, spread_along_rows, BLOCK_THREADS) {
    const cross at(p);
    if (at.y < p.height) p.peak_in_row[at.own] = any_of(p.before + at.row_start, at.row_count, 1);
}

KERNEL(suppress, blank_near_peaks, BLOCK_THREADS) {
    const cross at(p);
    if (at.y >= p.height) return;
    const bool is_near = any_of(p.peak_in_row + at.column_start, at.column_count, p.width);
    p.rest[at.own] = is_near ? BLANK : p.scores[at.own];
}

KERNEL(suppress, maximize_along_rows, BLOCK_THREADS) {
    const cross at(p);
    if (at.y < p.height) p.best_in_row[at.own] = best_of(p.rest + at.row_start, at.row_count, 1);
}

KERNEL(suppress, mark_peaks, BLOCK_THREADS) {
    const cross at(p);
    if (at.y >= p.height) return;
    const float best = best_of(p.best_in_row + at.column_start, at.column_count, p.width);
    record(p, at.y, at.x, p.rest[at.own] == best || (p.before && p.before[at.own]));
}
