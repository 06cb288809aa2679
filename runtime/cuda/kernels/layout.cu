// Copies a float32 map of any strides into a layout that the convolutions read.
#include "runtime/cuda/kernels/factors.cuh"

namespace {

// `pixel` counts through all items.
template <int COUNT>
__device__ inline void read_channels(const layout_arguments &p, int pixel, int channel,
                                     float (&values)[COUNT]) {
    const int line = pixel / p.width;
    const float *from = p.input + line / p.height * p.item_stride + line % p.height * p.row_stride +
                        pixel % p.width * p.column_stride;
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        values[i] = channel + i < p.channels ? __ldg(from + (channel + i) * p.channel_stride) : 0;
}

// A thread takes 8 channels of a pixel, in the order of the output.
template <int PARTS> __device__ inline void to_blocked(const layout_arguments &p) {
    const unsigned area = p.height * p.width, blocks = p.padded_channels / DEPTH_STEP;
    const unsigned place = thread_number() / 2, half = thread_number() % 2, plane = place / area;
    if (plane >= p.items * blocks) return;
    float values[8];
    read_channels(p, plane / blocks * area + place % area, plane % blocks * DEPTH_STEP + half * 8,
                  values);
    store_parts<PARTS>(static_cast<uint4 *>(p.output) + (place * 2 * PARTS + half), 2, values);
}

} // namespace

// To one channel, or to whole quads. A thread takes a quad, and neighbouring threads take what is
// adjacent in the input.
KERNEL(layout, to_dense, BLOCK_THREADS) {
    const unsigned pixels = p.items * p.height * p.width;
    const unsigned quads = (p.padded_channels + QUAD - 1) / QUAD, number = thread_number();
    if (number >= pixels * quads) return;
    const bool is_planar = p.channel_stride != 1;
    const unsigned pixel = is_planar ? number % pixels : number / quads;
    const unsigned quad = is_planar ? number / pixels : number % quads;
    float v[QUAD];
    read_channels(p, pixel, quad * QUAD, v);
    if (p.padded_channels == 1)
        static_cast<float *>(p.output)[pixel] = v[0];
    else
        static_cast<float4 *>(p.output)[pixel * quads + quad] = make_float4(v[0], v[1], v[2], v[3]);
}

KERNEL(layout, to_blocked_f16, BLOCK_THREADS) {
    to_blocked<1>(p);
}

KERNEL(layout, to_blocked_bf16, BLOCK_THREADS) {
    to_blocked<2>(p);
}
