// The keypoints head, but for suppression: the pixels' scores, the best peaks in order, and their
// descriptors, as in model/heads/keypoints.c. The grid's z is the item.
#include "runtime/cuda/kernels/common.cuh"

namespace {

using peak_key = unsigned long long;

__device__ inline float warp_sum(float value) {
    for (int step = WARP / 2; step; step /= 2) value += __shfl_xor_sync(ALL_LANES, value, step);
    return value;
}

__device__ inline float warp_max(float value) {
    for (int step = WARP / 2; step; step /= 2)
        value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, step));
    return value;
}

// The CPU's gives 0 below this, which decides what a threshold of 0 lets through.
__device__ inline float exponential(float x) {
    return x < -87.68F ? 0 : expf(x);
}

// A bound that exactly `wanted` of the keys reach, or all of them if there are no more than that.
// The whole block finds it, a byte at a time.
__device__ inline peak_key bound_of_best(const peak_key *keys, int count, int wanted) {
    __shared__ int histogram[256], missing;
    __shared__ bool is_settled;
    __shared__ peak_key bound;
    if (wanted == 0) return ~0ULL;
    if (wanted >= count) return 0;
    const int own = threadIdx.x;
    __syncthreads(); // an earlier call's bound may still be read
    if (own == 0) bound = 0, missing = wanted;
    for (int shift = 56;; shift -= 8) {
        if (own < 256) histogram[own] = 0;
        __syncthreads();
        const peak_key prefix = bound;
        const int needed = missing;
        for (int i = own; i < count; i += CHOOSE_THREADS)
            if ((keys[i] ^ prefix) >> shift < 256) atomicAdd(&histogram[keys[i] >> shift & 255], 1);
        __syncthreads();
        if (own < 256) {
            int above = 0;
            for (int digit = own + 1; digit < 256; digit++) above += histogram[digit];
            if (above < needed && above + histogram[own] >= needed) {
                bound = prefix | static_cast<peak_key>(own) << shift;
                missing = needed - above;
                is_settled = above + histogram[own] == needed;
            }
        }
        __syncthreads();
        if (is_settled) return bound;
    }
}

// A bitonic sort, best first, with a key for each thread.
__device__ inline void sort_keys(peak_key (&keys)[CHOOSE_THREADS]) {
    const int own = threadIdx.x;
    for (int run = 2; run <= CHOOSE_THREADS; run *= 2) {
        for (int gap = run / 2; gap; gap /= 2) {
            const peak_key mine = keys[own], other = keys[own ^ gap];
            __syncthreads();
            keys[own] = (mine > other) == (!(own & gap) == !(own & run)) ? mine : other;
            __syncthreads();
        }
    }
}

// In double precision, since a float would move the weights of a wide map's last cells.
__device__ inline double cell_coordinate(float pixel, int cells, bool magic_leap) {
    if (magic_leap) return (pixel - 3.5) * (cells - 1) / (8.0 * cells - 4.5);
    return (pixel + 0.5) / double{CELL_SIDE} - 0.5;
}

// The divisor of torch.nn.functional.normalize, for the vector whose values `at` gives.
template <class Values> __device__ inline float length_of(int depth, Values at) {
    float square = 0;
    for (int i = threadIdx.x % WARP; i < depth; i += WARP) square += at(i) * at(i);
    return fmaxf(sqrtf(warp_sum(square)), 1e-12F);
}

// The bilinear blend of the unit vectors around a point. A warp makes it together.
struct blend {
    const float *cells[4] = {}; // NULL outside the map
    float weights[4] = {};

    __device__ void surround(const keypoints_arguments &p, const float *point) {
        const double x = cell_coordinate(point[0], p.columns, p.magic_leap);
        const double y = cell_coordinate(point[1], p.rows, p.magic_leap);
        const int left = static_cast<int>(floor(x)), top = static_cast<int>(floor(y));
        const float right = static_cast<float>(x - left), down = static_cast<float>(y - top);
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const int row = top + i / 2, column = left + i % 2;
            if (!is_within(row, p.rows) || !is_within(column, p.columns)) continue;
            const size_t line = static_cast<size_t>(blockIdx.z) * p.rows + row;
            const float *cell = cells[i] = p.map + (line * p.columns + column) * p.depth;
            weights[i] = (i % 2 ? right : 1 - right) * (i / 2 ? down : 1 - down) /
                         length_of(p.depth, [&](int channel) { return __ldg(cell + channel); });
        }
    }

    __device__ float operator()(int channel) const {
        float sum = 0;
#pragma unroll
        for (int i = 0; i < 4; i++)
            if (cells[i]) sum += weights[i] * __ldg(cells[i] + channel);
        return sum;
    }
};

} // namespace

// A warp takes a cell's softmax, and unfolds it into pixels.
KERNEL(keypoints, score_pixels, BLOCK_THREADS) {
    const int cell = thread_number() / WARP, lane = threadIdx.x % WARP;
    if (thread_number() == 0) p.found[blockIdx.z] = 0;
    if (cell >= p.rows * p.columns) return;
    const size_t line = static_cast<size_t>(blockIdx.z) * p.rows + cell / p.columns;
    const int column = cell % p.columns, width = p.columns * CELL_SIDE;
    const float *logits = p.logits + (line * p.columns + column) * CELL_CLASSES;
    float upper = logits[lane], lower = logits[WARP + lane];
    const float none = logits[2 * WARP], most = warp_max(fmaxf(fmaxf(upper, lower), none));
    upper = exponential(upper - most), lower = exponential(lower - most);
    const float total = warp_sum(upper + lower) + exponential(none - most);

    // One NaN makes them all so, and would hide the neighbouring cells' peaks.
    const bool is_number = total == total;
    float *to = p.pixel_scores + (line * CELL_SIDE + lane / CELL_SIDE) * width +
                column * CELL_SIDE + lane % CELL_SIDE;
    to[0] = is_number ? upper / total : 0;
    to[WARP / CELL_SIDE * width] = is_number ? lower / total : 0;
}

// A block takes 1,024 ranks. It finds the keys at both their ends, and sorts those in between.
KERNEL(keypoints, choose_peaks, CHOOSE_THREADS) {
    __shared__ peak_key chosen[CHOOSE_THREADS];
    __shared__ int taken;
    const int own = threadIdx.x, width = p.columns * CELL_SIDE, found = p.found[blockIdx.z];
    const int first = blockIdx.x * CHOOSE_THREADS, ranks = min(p.count - first, +CHOOSE_THREADS);
    const peak_key *keys = p.keys + static_cast<size_t>(blockIdx.z) * p.rows * CELL_SIDE * width;
    chosen[own] = 0;
    if (first < found) {
        if (own == 0) taken = 0;
        const peak_key ceiling = bound_of_best(keys, found, first);
        const peak_key least = bound_of_best(keys, found, first + ranks);
        __syncthreads();
        for (int i = own; i < found; i += CHOOSE_THREADS)
            if (keys[i] >= least && keys[i] < ceiling) chosen[atomicAdd(&taken, 1)] = keys[i];
        __syncthreads();
        sort_keys(chosen);
    }
    if (own >= ranks) return;
    const unsigned pixel = chosen[own] ? ~static_cast<unsigned>(chosen[own]) : 0;
    const size_t row = static_cast<size_t>(blockIdx.z) * p.count + first + own;
    reinterpret_cast<float2 *>(p.points)[row] = make_float2(pixel % width, pixel / width);
    p.scores[row] = __uint_as_float(chosen[own] >> 32);
}

// A warp takes a point. It reads the four cells three times, from the cache, to suit any depth.
KERNEL(keypoints, sample_descriptors, BLOCK_THREADS) {
    const int rank = blockIdx.x * (BLOCK_THREADS / WARP) + threadIdx.x / WARP;
    if (rank >= p.count) return;
    const size_t row = static_cast<size_t>(blockIdx.z) * p.count + rank;
    blend sampled;
    if (rank < p.found[blockIdx.z]) sampled.surround(p, p.points + 2 * row);
    const float scale = 1 / length_of(p.depth, sampled);
    for (int i = threadIdx.x % WARP; i < p.depth; i += WARP) {
        const float value = sampled(i) * scale;
        if (p.halves)
            static_cast<unsigned short *>(p.descriptors)[row * p.depth + i] = narrow<1>(value, 0);
        else
            static_cast<float *>(p.descriptors)[row * p.depth + i] = value;
    }
}
