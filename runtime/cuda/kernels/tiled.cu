// A 3x3 convolution of stride 1, on tensor cores, from a blocked map to a blocked or a dense one.
//
// A block computes 16 x (4 * ROWS) pixels of one panel, and each of its four warps takes ROWS rows.
// The input comes through shared memory, 16 channels at a time, in two buffers. Weights come
// straight from global memory, packed in the order that the lanes use them.
//
// With STEM the input has one channel, and a first 3x3 layer is computed into those buffers.
#include "runtime/cuda/kernels/epilogue.cuh"
#include "runtime/cuda/kernels/factors.cuh"

namespace {

constexpr int THREADS = TILE_WARPS * WARP;
constexpr int PATCH_WIDTH = TILE_WIDTH + 2;

struct tile_place {
    int item, panel;
    int y, x;      // of the first output, before pooling
    int top, left; // of the patch of input
};

// 16 channels of the input under a tile. A group is 8 channels of one part, or 16 bytes.
template <int PARTS, int ROWS> struct patch {
    static constexpr int HEIGHT = TILE_WARPS * ROWS + 2, PIXELS = HEIGHT * PATCH_WIDTH;
    static constexpr int GROUPS = 2 * PARTS;
    // Padded so that a pixel's groups fall in different banks.
    static constexpr int PLANE = (PIXELS + 7) / 8 * 8 + 8 / GROUPS;
    uint4 groups[GROUPS][PLANE];
};

__device__ inline bool is_on_input(const tiled_arguments &p, int y, int x) {
    return is_within(y, p.y.in_length) && is_within(x, p.x.in_length);
}

template <int PARTS, int ROWS>
__device__ inline void copy_patch(const tiled_arguments &p, const tile_place &at, int block,
                                  patch<PARTS, ROWS> &to) {
    constexpr int GROUPS = patch<PARTS, ROWS>::GROUPS;
    const size_t plane = static_cast<size_t>(at.item) * p.blocks_in + block;
    const uint4 *map =
        static_cast<const uint4 *>(p.input) + plane * p.y.in_length * p.x.in_length * GROUPS;
#pragma unroll 1
    for (int i = threadIdx.x; i < patch<PARTS, ROWS>::PIXELS * GROUPS; i += THREADS) {
        const int group = i % GROUPS, pixel = i / GROUPS;
        const int y = at.top + pixel / PATCH_WIDTH, x = at.left + pixel % PATCH_WIDTH;
        const bool inside = is_on_input(p, y, x);
        copy_async(&to.groups[group][pixel],
                   map + (inside ? (y * p.x.in_length + x) * GROUPS + group : 0), inside);
    }
}

// What the stem reads, in shared memory.
template <int ROWS> struct stem_inputs {
    static constexpr int HEIGHT = TILE_WARPS * ROWS + 4, WIDTH = PATCH_WIDTH + 2;
    static constexpr int BIAS = 9, SCALE = 10, SHIFT = 11;
    float4 terms[STEM_CHANNELS / 8 * STEM_TERMS * 2];
    float gray[HEIGHT * WIDTH];

    __device__ void load(const tiled_arguments &p, const tile_place &at) {
        const float *image = static_cast<const float *>(p.input) +
                             static_cast<size_t>(at.item) * p.y.in_length * p.x.in_length;
        for (int i = threadIdx.x; i < HEIGHT * WIDTH; i += THREADS) {
            const int y = at.top - 1 + i / WIDTH, x = at.left - 1 + i % WIDTH;
            gray[i] = is_on_input(p, y, x) ? __ldg(image + y * p.x.in_length + x) : 0;
        }
        for (int i = threadIdx.x; i < p.blocks_in * 2 * STEM_TERMS * 2; i += THREADS)
            terms[i] = load_quad(p.stem + QUAD * i);
        __syncthreads();
    }

    __device__ void read_term(int group, int term, float (&to)[8]) const {
        const float4 a = terms[(group * STEM_TERMS + term) * 2];
        const float4 b = terms[(group * STEM_TERMS + term) * 2 + 1];
        to[0] = a.x, to[1] = a.y, to[2] = a.z, to[3] = a.w;
        to[4] = b.x, to[5] = b.y, to[6] = b.z, to[7] = b.w;
    }

    // Eight channels of three pixels in a row, so that each tap is read once for the three.
    __device__ void compute(const tiled_arguments &p, int group, int row, int column,
                            float (&v)[3][8]) const {
        float w[8];
        read_term(group, BIAS, w);
#pragma unroll
        for (int i = 0; i < 24; i++) v[i / 8][i % 8] = w[i % 8];
#pragma unroll
        for (int tap = 0; tap < 9; tap++) {
            read_term(group, tap, w);
            const float *from = &gray[(row + tap / 3) * WIDTH + column + tap % 3];
#pragma unroll
            for (int i = 0; i < 24; i++) v[i / 8][i % 8] += from[i / 8] * w[i % 8];
        }
#pragma unroll
        for (int i = 0; i < 24; i++) v[i / 8][i % 8] = larger(v[i / 8][i % 8], p.stem_least);
        if (p.stem_is_plain) return;
        read_term(group, SCALE, w);
#pragma unroll
        for (int i = 0; i < 24; i++)
            v[i / 8][i % 8] = smaller(v[i / 8][i % 8], p.stem_most) * w[i % 8];
        read_term(group, SHIFT, w);
#pragma unroll
        for (int i = 0; i < 24; i++) v[i / 8][i % 8] += w[i % 8];
    }
};

template <int PARTS, int ROWS>
__device__ inline void compute_patch(const tiled_arguments &p, const tile_place &at, int block,
                                     const stem_inputs<ROWS> &stem, patch<PARTS, ROWS> &to) {
    constexpr int TRIPLES = patch<PARTS, ROWS>::PIXELS / 3;
#pragma unroll 1
    for (int i = threadIdx.x; i < 2 * TRIPLES; i += THREADS) {
        const int group = i / TRIPLES, pixel = i % TRIPLES * 3;
        const int row = pixel / PATCH_WIDTH, column = pixel % PATCH_WIDTH;
        float v[3][8];
        stem.compute(p, 2 * block + group, row, column, v);
#pragma unroll
        for (int j = 0; j < 3; j++) {
            // The second layer pads with zeros.
            const bool inside = is_on_input(p, at.top + row, at.left + column + j);
#pragma unroll
            for (int c = 0; c < 8; c++) v[j][c] = inside ? v[j][c] : 0;
            store_parts<PARTS>(&to.groups[group][pixel + j], 2 * patch<PARTS, ROWS>::PLANE, v[j]);
        }
    }
}

// A step is one tap of 16 output channels. Its weights are fetched AHEAD steps before their use, so
// they end with padding.
template <int PARTS> struct weight_reader {
    static constexpr int STEPS = 9 * 4, AHEAD = 4 / PARTS; // the first in a block of channels
    const uint4 *next;
    uint4 ahead[AHEAD][PARTS];

    __device__ weight_reader(const tiled_arguments &p, int panel)
        : next(static_cast<const uint4 *>(p.weights) +
               static_cast<size_t>(panel) * p.blocks_in * STEPS * PARTS * WARP +
               threadIdx.x % WARP) {
#pragma unroll
        for (int i = 0; i < AHEAD * PARTS; i++)
            ahead[i / PARTS][i % PARTS] = __ldg(next + WARP * i);
        next += AHEAD * PARTS * WARP;
    }

    __device__ void take(int step, uint4 (&b)[PARTS]) {
#pragma unroll
        for (int part = 0; part < PARTS; part++) {
            b[part] = ahead[step % AHEAD][part];
            ahead[step % AHEAD][part] = __ldg(next + (step * PARTS + part) * WARP);
        }
        if (step == STEPS - 1) next += STEPS * PARTS * WARP;
    }
};

template <int PARTS, int ROWS>
__device__ inline void sum_patch(float (&sums)[ROWS][8][4], const patch<PARTS, ROWS> &from,
                                 weight_reader<PARTS> &weights) {
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
#pragma unroll
    for (int dx = 0; dx < 3; dx++) {
        unsigned a[ROWS + 2][PARTS][4]; // each row serves all three dy
#pragma unroll
        for (int i = 0; i < (ROWS + 2) * PARTS; i++) {
            const int row = i / PARTS, part = i % PARTS;
            const int pixel = (warp * ROWS + row) * PATCH_WIDTH + dx + lane % 16;
            load_matrices(a[row][part], &from.groups[2 * part + lane / 16][pixel]);
        }
#pragma unroll
        for (int i = 0; i < 3 * 4; i++) {
            const int dy = i / 4, pair = i % 4;
            uint4 b[PARTS];
            weights.take(dx * 3 * 4 + i, b);
            multiply_pair<PARTS>(sums, pair, a + dy, b);
        }
    }
}

// Leaves each 2x2 maximum where the sum of the even row's left half was. Neighbouring pixels lie
// four lanes apart: the even one takes a square from the left half, and the odd one from the right.
template <int ROWS> __device__ inline void pool_squares(float (&sums)[ROWS][8][4]) {
    const bool is_odd = threadIdx.x / 4 % 2;
#pragma unroll
    for (int i = 0; i < ROWS / 2 * 16; i++) {
        float *upper = sums[i / 16 * 2][i / 2 % 8] + i % 2;
        const float *lower = sums[i / 16 * 2 + 1][i / 2 % 8] + i % 2;
        const float left = larger(upper[0], lower[0]), right = larger(upper[2], lower[2]);
        upper[0] =
            larger(is_odd ? right : left, __shfl_xor_sync(ALL_LANES, is_odd ? left : right, 4));
    }
}

// Eight adjacent channels of one pixel, which are sum[0] and sum[1] of four 8-column tiles.
template <int PARTS, bool PLAIN, bool DENSE>
__device__ inline void store_pixel(const tiled_arguments &p, const float (*tiles)[4], int side,
                                   const float4 (&bias)[2], int item, int y, int x, int channel) {
    const int pixel = (item * p.y.out_length + y) * p.x.out_length + x;
    float v[8];
#pragma unroll
    for (int i = 0; i < 2; i++) {
        const float *front = tiles[2 * i] + 2 * side, *back = tiles[2 * i + 1] + 2 * side;
        const float4 quad =
            finish<PLAIN, DENSE>(p.epilogue, make_float4(front[0], front[1], back[0], back[1]),
                                 bias[i], pixel, channel + QUAD * i);
        v[4 * i] = quad.x, v[4 * i + 1] = quad.y, v[4 * i + 2] = quad.z, v[4 * i + 3] = quad.w;
    }
    if (PLAIN ? DENSE : !p.blocked_output) return;
    const int blocks = (p.epilogue.channels + DEPTH_STEP - 1) / DEPTH_STEP;
    const int place =
        ((item * blocks + channel / DEPTH_STEP) * p.y.out_length + y) * p.x.out_length + x;
    store_parts<PARTS>(
        static_cast<uint4 *>(p.blocked_output) + (place * 2 * PARTS + channel / 8 % 2), 2, v);
}

// The packing gives a lane eight adjacent channels in each half of the panel.
template <int PARTS, bool PLAIN, bool DENSE, int ROWS>
__device__ inline void store_sums(const tiled_arguments &p, const tile_place at,
                                  const float (&sums)[ROWS][8][4]) {
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, g = lane / 4;
    const int pool = p.epilogue.pool;
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const int channel = at.panel * PANEL + half * 32 + lane % 4 * 8;
        if (channel / DEPTH_STEP * DEPTH_STEP >= p.epilogue.channels) continue;
        const float4 bias[2] = {load_quad(p.epilogue.bias + channel),
                                load_quad(p.epilogue.bias + channel + QUAD)};
#pragma unroll
        for (int i = 0; i < 2 * ROWS; i++) {
            const int row = i / 2, side = i % 2;
            if (pool && (side || row % 2)) continue;
            const int y = (at.y + warp * ROWS + row) >> pool;
            const int x = (at.x + g + 8 * (pool ? g % 2 : side)) >> pool;
            if (y < p.y.out_length && x < p.x.out_length)
                store_pixel<PARTS, PLAIN, DENSE>(p, sums[row] + half * 4, side, bias, at.item, y, x,
                                                 channel);
        }
    }
}

template <int ROWS> __device__ inline tile_place place_of_block(const tiled_arguments &p) {
    const unsigned panels = (p.epilogue.channels + PANEL - 1) / PANEL;
    const int item = blockIdx.z, panel = blockIdx.x % panels;
    const int y = blockIdx.y * TILE_WARPS * ROWS, x = blockIdx.x / panels * TILE_WIDTH;
    return {item, panel, y, x, y - p.y.padding, x - p.x.padding};
}

// The host never pools with ROWS 1.
template <int PARTS, int ROWS, bool STEM> __device__ inline void tiled(const tiled_arguments &p) {
    __shared__ patch<PARTS, ROWS> patches[2];
    __shared__ stem_inputs<ROWS> stem;
    __shared__ tile_place saved; // for the epilogue, since the loop has no register to spare
    const tile_place at = place_of_block<ROWS>(p);
    if (threadIdx.x == 0) saved = at;
    auto fetch = [&](int block) {
        if constexpr (STEM)
            compute_patch(p, at, block, stem, patches[block % 2]);
        else
            copy_patch(p, at, block, patches[block % 2]);
    };
    if constexpr (STEM) stem.load(p, at);

    weight_reader<PARTS> weights(p, at.panel);
    float sums[ROWS][8][4] = {};
    fetch(0);
#pragma unroll 1
    for (int block = 0; block < p.blocks_in; block++) {
        wait_for_copies();
        __syncthreads();
        if (block + 1 < p.blocks_in) fetch(block + 1);
        sum_patch(sums, patches[block % 2], weights);
    }

    if (p.epilogue.pool) pool_squares(sums);
    if (!p.epilogue.is_plain)
        store_sums<PARTS, false, false>(p, saved, sums);
    else if (p.blocked_output)
        store_sums<PARTS, true, false>(p, saved, sums);
    else
        store_sums<PARTS, true, true>(p, saved, sums);
}

} // namespace

#define DEFINE_TILED(file, name, PARTS, ROWS, STEM)                                                \
    KERNEL(file, name, THREADS, (ROWS) == 4 ? 2 : 3) {                                             \
        tiled<PARTS, ROWS, STEM>(p);                                                               \
    }
TILED_KERNELS(DEFINE_TILED)
