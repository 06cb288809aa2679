// What follows a convolution's sums, for four adjacent channels of one pixel.
//
// A layer that pools does so first, on its sums, which leaves a quarter of the work. That is exact,
// since all that follows is monotonic. Where a negative scale reverses the order, the weights were
// negated when they were packed, and the pooled sum is negated back here.
#pragma once

#include "runtime/cuda/kernels/common.cuh"

__device__ inline float4 load_quad(const float *from) {
    return __ldg(reinterpret_cast<const float4 *>(from));
}

__device__ inline float clamp(float x, float least, float most) {
    return smaller(larger(x, least), most);
}

__device__ inline float hard_sigmoid(float x) {
    return clamp(x + 3, 0, 6) * (1.F / 6);
}

__device__ inline float sigmoid(float x) {
    return __fdividef(1, 1 + expf(-x));
}

__device__ inline float activate(conv_activation with, float x) {
    constexpr float ROOT_HALF = 0.70710678F, ROOT_8_OVER_PI = 1.59576912F;
    switch (with.kind) {
    case ACT_CLAMP: return clamp(x, with.a, with.b);
    case ACT_LEAKY_RELU: return x > 0 ? x : with.a * x;
    case ACT_ELU: return x > 0 ? with.b * x : with.a * expm1f(x);
    case ACT_HARDSIGMOID: return hard_sigmoid(x);
    case ACT_HARDSWISH: return x * hard_sigmoid(x);
    case ACT_SIGMOID: return sigmoid(x);
    case ACT_SILU: return x * sigmoid(x);
    case ACT_TANH: return tanhf(x);
    case ACT_GELU: return 0.5F * x * (1 + erff(x * ROOT_HALF));
    case ACT_GELU_TANH: return x * sigmoid(ROOT_8_OVER_PI * (x + 0.044715F * x * x * x));
    default: return x;
    }
}

// Any layer. It is called, since a copy for each of a thread's 32 quads would fill the instruction
// cache.
static __device__ __noinline__ float4 finish_any(const epilogue &e, float4 sums, float4 bias,
                                                 int pixel, int channel) {
    const size_t place = static_cast<size_t>(pixel) * e.channels + channel;
    const int count = e.channels - channel;
    const float4 scale = e.scale ? load_quad(e.scale + channel) : make_float4(1, 1, 1, 1);
    const float4 shift = e.scale ? load_quad(e.shift + channel) : make_float4(0, 0, 0, 0);
    auto one = [&](int i, float sum, float own_bias, float own_scale, float own_shift) {
        float x = (e.pool && own_scale < 0 ? -sum : sum) + own_bias;
        if (e.residual && i < count) x += __ldg(e.residual + place + i);
        return activate(e.activation, x) * own_scale + own_shift;
    };
    const float4 v = make_float4(
        one(0, sums.x, bias.x, scale.x, shift.x), one(1, sums.y, bias.y, scale.y, shift.y),
        one(2, sums.z, bias.z, scale.z, shift.z), one(3, sums.w, bias.w, scale.w, shift.w));
    if (!e.output || count <= 0) return v;
    float *to = e.output + place;
    if (e.channels % QUAD == 0) {
        *reinterpret_cast<float4 *>(to) = v;
        return v;
    }
    to[0] = v.x;
    if (count > 1) to[1] = v.y;
    if (count > 2) to[2] = v.z;
    if (count > 3) to[3] = v.w;
    return v;
}

// Finishes the channels from `channel` on, and stores them if the output is dense. `pixel` counts
// through all items. PLAIN says that e.is_plain, and DENSE that there is e.output.
template <bool PLAIN, bool DENSE>
__device__ inline float4 finish(const epilogue &e, float4 sums, float4 bias, int pixel,
                                int channel) {
    if (!PLAIN) return finish_any(e, sums, bias, pixel, channel);
    const size_t place = static_cast<size_t>(pixel) * e.channels + channel;
    float4 v = make_float4(sums.x + bias.x, sums.y + bias.y, sums.z + bias.z, sums.w + bias.w);
    if (DENSE && channel >= e.channels) return v;
    if (DENSE && e.residual) {
        const float4 r = load_quad(e.residual + place);
        v = make_float4(v.x + r.x, v.y + r.y, v.z + r.z, v.w + r.w);
    }
    const float least = e.activation.a, most = e.activation.b;
    v = make_float4(clamp(v.x, least, most), clamp(v.y, least, most), clamp(v.z, least, most),
                    clamp(v.w, least, most));
    if (DENSE) *reinterpret_cast<float4 *>(e.output + place) = v;
    return v;
}
