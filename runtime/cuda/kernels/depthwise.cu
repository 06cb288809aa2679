// A depthwise convolution in plain float32, between dense channels-last maps. A thread computes
// four channels of one pixel. Memory is the limit, and the caches serve the overlap of windows.
#include "runtime/cuda/kernels/epilogue.cuh"

KERNEL(depthwise, depthwise, BLOCK_THREADS, 5) {
    const int pixel = thread_number() / p.quads, channel = thread_number() % p.quads * QUAD;
    if (pixel >= p.pixels) return;
    const int line = pixel / p.x.out_length, item = line / p.y.out_length;
    const int top = line % p.y.out_length * p.y.stride - p.y.padding;
    const int left = pixel % p.x.out_length * p.x.stride - p.x.padding;
    const size_t pitch = static_cast<size_t>(p.quads) * QUAD;

    float4 sums = make_float4(0, 0, 0, 0);
    for (int dy = 0; dy < p.y.size; dy++) {
        const int y = top + dy * p.y.dilation;
        if (!is_within(y, p.y.in_length)) continue;
        for (int dx = 0; dx < p.x.size; dx++) {
            const int x = left + dx * p.x.dilation;
            if (!is_within(x, p.x.in_length)) continue;
            const int source = (item * p.y.in_length + y) * p.x.in_length + x;
            const float4 v = load_quad(p.input + source * pitch + channel);
            const float4 w = load_quad(p.weights + (dy * p.x.size + dx) * pitch + channel);
            sums = make_float4(sums.x + v.x * w.x, sums.y + v.y * w.y, sums.z + v.z * w.z,
                               sums.w + v.w * w.w);
        }
    }
    const float4 bias = load_quad(p.epilogue.bias + channel);
    if (p.epilogue.is_plain)
        finish<true, true>(p.epilogue, sums, bias, pixel, channel);
    else
        finish<false, true>(p.epilogue, sums, bias, pixel, channel);
}
