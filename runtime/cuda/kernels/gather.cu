// Any convolution with one group, on tensor cores, between dense channels-last maps.
//
// Each lane gathers its own pixels from global memory and narrows them in registers, so there is no
// tile and small maps waste nothing. A warp computes 16 * TILES pixels of one panel. SPLIT is 1, or
// WARPS for a layer with too few pixels to fill the GPU: the block's warps then share their pixels
// and divide the sum.
//
// A step of the sum takes four quads, one for each lane % 4, in the order [dy][dx][quad].
#include "runtime/cuda/kernels/epilogue.cuh"
#include "runtime/cuda/kernels/factors.cuh"

namespace {

// One lane's walk through the windows of its COUNT pixels, which lie 8 apart.
template <int COUNT, int SPLIT> struct window_reader {
    int top[COUNT], left[COUNT];
    unsigned corner[COUNT];   // in quads; it wraps below zero in the padding
    int quad, dy = 0, dx = 0; // dy and dx are in pixels, so dilated
    float4 values[COUNT];

    // With pooling, four pixels in a row are one 2x2 square.
    __device__ window_reader(const gather_arguments &p, int first_pixel, int first_quad)
        : quad(first_quad) {
        const int pool = p.epilogue.pool;
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            const unsigned pixel = min(first_pixel + 8 * i, p.pixels - 1);
            const unsigned stored = pixel >> 2 * pool;
            const unsigned line = stored / p.x.out_length, item = line / p.y.out_length;
            const int y = (line - item * p.y.out_length) << pool | (pixel >> 1 & pool);
            const int x = (stored - line * p.x.out_length) << pool | (pixel & pool);
            top[i] = y * p.y.stride - p.y.padding;
            left[i] = x * p.x.stride - p.x.padding;
            corner[i] = ((item * p.y.in_length + top[i]) * p.x.in_length + left[i]) * p.quads;
        }
    }

    // Past the last tap it gives zeros.
    __device__ void read_next(const gather_arguments &p) {
        for (; quad >= p.quads; quad -= p.quads) {
            dx += p.x.dilation;
            if (dx == p.x.size * p.x.dilation) dx = 0, dy += p.y.dilation;
        }
        const int height = dy < p.y.size * p.y.dilation ? p.y.in_length : 0;
        const unsigned offset = (static_cast<unsigned>(dy) * p.x.in_length + dx) * p.quads + quad;
        const auto *input = reinterpret_cast<const float4 *>(p.input);
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            values[i] = is_within(top[i] + dy, height) && is_within(left[i] + dx, p.x.in_length)
                            ? __ldg(input + (corner[i] + offset))
                            : make_float4(0, 0, 0, 0);
        quad += QUAD * SPLIT;
    }
};

template <int PARTS, int TILES>
__device__ inline void make_fragments(unsigned (&a)[TILES][PARTS][4],
                                      const float4 (&values)[2 * TILES]) {
#pragma unroll
    for (int i = 0; i < 2 * TILES; i++) {
        const split_pair front = split<PARTS>(values[i].x, values[i].y);
        const split_pair back = split<PARTS>(values[i].z, values[i].w);
#pragma unroll
        for (int part = 0; part < PARTS; part++) {
            a[i / 2][part][i % 2] = part ? front.low : front.high;
            a[i / 2][part][i % 2 + 2] = part ? back.low : back.high;
        }
    }
}

// Pixels and weights are both fetched a step before their use, so the weights end with padding.
template <int PARTS, int TILES, int SPLIT>
__device__ inline void sum_share(const gather_arguments &p, float (&sums)[TILES][8][4], int first,
                                 int panel, int share) {
    constexpr int STEP = 4 * PARTS * WARP; // of uint4, as [pair][part][lane]
    const int lane = threadIdx.x % WARP;
    const int steps = (p.y.size * p.x.size * p.quads + 3) / 4;
    window_reader<2 * TILES, SPLIT> reader(p, first + lane / 4, QUAD * share + lane % 4);
    const uint4 *weights = static_cast<const uint4 *>(p.weights) +
                           (static_cast<size_t>(panel) * steps + share) * STEP + lane;
    uint4 ahead[4][PARTS];
#pragma unroll
    for (int i = 0; i < 4 * PARTS; i++) ahead[i / PARTS][i % PARTS] = __ldg(weights + WARP * i);
    reader.read_next(p);

#pragma unroll 1
    for (int step = share; step < steps; step += SPLIT) {
        unsigned a[TILES][PARTS][4];
        make_fragments<PARTS, TILES>(a, reader.values);
        reader.read_next(p);
        weights += SPLIT * STEP;
#pragma unroll
        for (int pair = 0; pair < 4; pair++) {
            uint4 b[PARTS];
#pragma unroll
            for (int part = 0; part < PARTS; part++) {
                b[part] = ahead[pair][part];
                ahead[pair][part] = __ldg(weights + (pair * PARTS + part) * WARP);
            }
            multiply_pair<PARTS>(sums, pair, a, b);
        }
    }
}

// Leaves the total with share 0.
template <int TILES, int SPLIT>
__device__ inline void join_shares(float (&sums)[TILES][8][4], int share) {
    __shared__ float partial[SPLIT - 1][TILES * 32][WARP];
    const int lane = threadIdx.x % WARP;
#pragma unroll
    for (int i = 0; i < TILES * 32; i++)
        if (share) partial[share - 1][i][lane] = sums[i / 32][i / 4 % 8][i % 4];
    __syncthreads();
    if (share) return;
    for (int other = 0; other < SPLIT - 1; other++) {
#pragma unroll
        for (int i = 0; i < TILES * 32; i++)
            sums[i / 32][i / 4 % 8][i % 4] += partial[other][i][lane];
    }
}

// A square's pixels lie 4 lanes apart.
template <int TILES> __device__ inline void pool_squares(float (&sums)[TILES][8][4]) {
#pragma unroll
    for (int i = 0; i < TILES * 32; i++) {
        float &sum = sums[i / 32][i / 4 % 8][i % 4];
        sum = larger(sum, __shfl_xor_sync(ALL_LANES, sum, 4));
        sum = larger(sum, __shfl_xor_sync(ALL_LANES, sum, 8));
    }
}

// The packing gives a lane four adjacent channels of each 16.
template <bool PLAIN, int TILES>
__device__ inline void store_sums(const gather_arguments &p, const float (&sums)[TILES][8][4],
                                  int first, int panel) {
    const int lane = threadIdx.x % WARP, pool = p.epilogue.pool;
    if (pool && lane / 4 % 4) return;
#pragma unroll
    for (int pair = 0; pair < 4; pair++) {
        const int channel = panel * PANEL + pair * 16 + lane % 4 * QUAD;
        if (channel >= p.epilogue.channels) continue;
        const float4 bias = load_quad(p.epilogue.bias + channel);
#pragma unroll
        for (int i = 0; i < 2 * TILES; i++) {
            const int pixel = first + 8 * i + lane / 4;
            if (pixel >= p.pixels) continue;
            const float *front = sums[i / 2][2 * pair] + i % 2 * 2;
            const float *back = sums[i / 2][2 * pair + 1] + i % 2 * 2;
            finish<PLAIN, true>(p.epilogue, make_float4(front[0], front[1], back[0], back[1]), bias,
                                pixel >> 2 * pool, channel);
        }
    }
}

template <int PARTS, int TILES, int WARPS, int SPLIT>
__device__ inline void gather(const gather_arguments &p) {
    const int warp = threadIdx.x / WARP, share = warp % SPLIT;
    const int panels = (p.epilogue.channels + PANEL - 1) / PANEL, panel = blockIdx.x % panels;
    const int first =
        (blockIdx.x / panels * (WARPS / SPLIT) + warp / SPLIT) * GATHER_PIXELS * TILES;
    if (first >= p.pixels) return;

    float sums[TILES][8][4] = {};
    sum_share<PARTS, TILES, SPLIT>(p, sums, first, panel, share);
    if constexpr (SPLIT > 1) join_shares<TILES, SPLIT>(sums, share);
    if (share) return;
    if (p.epilogue.pool) pool_squares(sums);
    if (p.epilogue.is_plain)
        store_sums<true>(p, sums, first, panel);
    else
        store_sums<false>(p, sums, first, panel);
}

} // namespace

#define DEFINE_GATHER(file, name, PARTS, TILES, WARPS, SPLIT)                                      \
    KERNEL(file, name, (WARPS)*WARP) {                                                             \
        gather<PARTS, TILES, WARPS, SPLIT>(p);                                                     \
    }
GATHER_KERNELS(DEFINE_GATHER)
