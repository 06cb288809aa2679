// The stand-ins for the convolutions. They unpack the weights, and keep maps in the kernels'
// layouts and precision. Between those, a map is float32 with the axes [item][channel][y][x].
#include "tests/cuda_sim/torch/kernels.hpp"

namespace {

using simulated::reads;
using simulated::writes;

int64_t groups_of(int64_t count, int64_t size) {
    return (count + size - 1) / size;
}

at::ScalarType part_type(int parts) {
    return parts == 1 ? at::kHalf : at::kBFloat16;
}

at::Tensor join_parts(const at::Tensor &parts, int axis) {
    at::Tensor whole = parts.select(axis, 0).to(at::kFloat);
    return parts.size(axis) == 1 ? whole : whole.add_(parts.select(axis, 1));
}

// What two bfloat16s lose is left out.
at::Tensor as_factors(const at::Tensor &values, int parts) {
    return parts == 1 ? values.to(at::kHalf).to(at::kFloat) : values;
}

at::Tensor with_channels(const at::Tensor &map, int64_t channels) {
    int64_t more = channels - map.size(1);
    return more ? at::constant_pad_nd(map, {0, 0, 0, 0, 0, more}) : map;
}

at::Tensor read_dense(cudaStream_t stream, const void *address, int64_t items, int height,
                      int width, int channels) {
    return reads(stream, address, {items, height, width, channels}).permute({0, 3, 1, 2});
}

void write_dense(cudaStream_t stream, void *address, const at::Tensor &map) {
    at::Tensor last = map.permute({0, 2, 3, 1});
    writes(stream, address, last.sizes()).copy_(last);
}

at::Tensor read_blocked(cudaStream_t stream, const tiled_arguments &p, int items, int parts) {
    at::Tensor blocks = reads(stream, p.input,
                              {items, p.blocks_in, p.y.in_length, p.x.in_length, parts, DEPTH_STEP},
                              part_type(parts));
    return join_parts(blocks, 4).permute({0, 2, 3, 1, 4}).flatten(3).permute({0, 3, 1, 2});
}

void write_blocked(cudaStream_t stream, void *address, const at::Tensor &map, int parts) {
    int64_t blocks = groups_of(map.size(1), DEPTH_STEP);
    at::Tensor values = with_channels(map, blocks * DEPTH_STEP)
                            .unflatten(1, {blocks, DEPTH_STEP})
                            .permute({0, 1, 3, 4, 2});
    at::Tensor to =
        writes(stream, address, {map.size(0), blocks, map.size(2), map.size(3), parts, DEPTH_STEP},
               part_type(parts));
    to.select(4, 0).copy_(values);
    if (parts == 2) to.select(4, 1).copy_(values - to.select(4, 0));
}

at::Tensor convolve_windows(const at::Tensor &input, const at::Tensor &weights,
                            const window_axis &y, const window_axis &x, int64_t groups = 1) {
    return at::conv2d(input, weights, {}, {y.stride, x.stride}, {y.padding, x.padding},
                      {y.dilation, x.dilation}, groups);
}

at::Tensor activated(const at::Tensor &x, conv_activation with) {
    switch (with.kind) {
    case ACT_CLAMP: return x.clamp_(with.a, with.b);
    case ACT_LEAKY_RELU: return at::leaky_relu(x, with.a);
    case ACT_ELU: return at::where(x > 0, x * with.b, at::expm1(x) * with.a);
    case ACT_HARDSIGMOID: return at::hardsigmoid(x);
    case ACT_HARDSWISH: return at::hardswish(x);
    case ACT_SIGMOID: return at::sigmoid(x);
    case ACT_SILU: return at::silu(x);
    case ACT_TANH: return at::tanh(x);
    case ACT_GELU: return at::gelu(x);
    case ACT_GELU_TANH: return at::gelu(x, "tanh");
    default: sim_mistake("activation %d has no stand-in", with.kind);
    }
}

// As kernels/epilogue.cuh, and like it stores the result if the output is dense.
at::Tensor finish_sums(cudaStream_t stream, at::Tensor x, const epilogue &e, const char *name) {
    auto vector = [&](const float *address) { return reads(stream, address, {e.channels, 1, 1}); };
    if (sim_kernel_is_wrong(name)) x.mul_(1.1);
    if (e.pool) x = at::max_pool2d(x, 2);
    if (e.pool && e.scale) x = at::where(vector(e.scale) < 0, -x, x);
    x.add_(vector(e.bias));
    if (e.residual)
        x.add_(read_dense(stream, e.residual, x.size(0), static_cast<int>(x.size(2)),
                          static_cast<int>(x.size(3)), e.channels));
    x = activated(x, e.activation);
    if (e.scale) x.mul_(vector(e.scale)).add_(vector(e.shift));
    if (e.output) write_dense(stream, e.output, x);
    return x;
}

at::Tensor compute_stem(cudaStream_t stream, const tiled_arguments &p, int items) {
    at::Tensor terms = reads(stream, p.stem, {int64_t{2} * p.blocks_in, STEM_TERMS, 8})
                           .transpose(1, 2)
                           .reshape({-1, STEM_TERMS});
    at::Tensor taps = terms.narrow(1, 0, 9).reshape({-1, 1, 3, 3});
    if (sim_kernel_is_wrong("stem")) taps = taps * 1.1;
    at::Tensor x = at::conv2d(read_dense(stream, p.input, items, p.y.in_length, p.x.in_length, 1),
                              taps, terms.select(1, 9).contiguous(), 1, 1);
    if (p.stem_is_plain) return x.clamp_min_(p.stem_least);
    auto vector = [&](int term) { return terms.select(1, term).reshape({-1, 1, 1}); };
    return x.clamp_(p.stem_least, p.stem_most).mul_(vector(10)).add_(vector(11));
}

template <class Arguments> at::Tensor read_quads(cudaStream_t stream, const Arguments &p) {
    int items = p.pixels / (p.y.out_length * p.x.out_length) / (p.epilogue.pool ? 4 : 1);
    return read_dense(stream, p.input, items, p.y.in_length, p.x.in_length, p.quads * QUAD);
}

} // namespace

void simulated::gather(cudaStream_t stream, const gather_arguments &p, int parts) {
    int64_t panels = groups_of(p.epilogue.channels, PANEL);
    int64_t depth = int64_t{p.y.size} * p.x.size * p.quads * QUAD;
    // [panel][step][pair][part][column / 2][column % 2][quarter][tile][4]
    at::Tensor packed =
        reads(stream, p.weights, {panels, groups_of(depth, DEPTH_STEP), 4, parts, 4, 2, 4, 2, 4},
              part_type(parts));
    at::Tensor weights = join_parts(packed, 3)
                             .permute({0, 2, 3, 6, 4, 1, 5, 7})
                             .reshape({panels * PANEL, -1})
                             .narrow(0, 0, p.epilogue.channels)
                             .narrow(1, 0, depth)
                             .reshape({p.epilogue.channels, p.y.size, p.x.size, -1})
                             .permute({0, 3, 1, 2});
    at::Tensor input = as_factors(read_quads(stream, p), parts);
    finish_sums(stream, convolve_windows(input, weights, p.y, p.x), p.epilogue, "gather");
}

void simulated::tiled(cudaStream_t stream, const tiled_arguments &p, int items, int parts) {
    int64_t panels = groups_of(p.epilogue.channels, PANEL);
    // [panel][block][dx][dy][half][pair][part][column / 2][column % 2][quarter][tile][2][2]
    at::Tensor packed =
        reads(stream, p.weights, {panels, p.blocks_in, 3, 3, 2, 2, parts, 4, 2, 4, 2, 2, 2},
              part_type(parts));
    at::Tensor weights = join_parts(packed, 6)
                             .permute({0, 4, 6, 5, 9, 7, 1, 10, 8, 11, 3, 2})
                             .reshape({panels * PANEL, -1, 3, 3})
                             .narrow(0, 0, p.epilogue.channels);
    at::Tensor input = p.stem ? as_factors(compute_stem(stream, p, items), parts)
                              : read_blocked(stream, p, items, parts);
    at::Tensor output =
        finish_sums(stream, convolve_windows(input, weights, p.y, p.x), p.epilogue, "tiled");
    if (p.blocked_output) write_blocked(stream, p.blocked_output, output, parts);
}

void simulated::depthwise(cudaStream_t stream, const depthwise_arguments &p) {
    int channels = p.epilogue.channels;
    at::Tensor weights = reads(stream, p.weights, {1, p.y.size, p.x.size, int64_t{p.quads} * QUAD})
                             .narrow(3, 0, channels)
                             .permute({3, 0, 1, 2});
    at::Tensor input = read_quads(stream, p).narrow(1, 0, channels);
    finish_sums(stream, convolve_windows(input, weights, p.y, p.x, channels), p.epilogue,
                "depthwise");
}

void simulated::change_layout(cudaStream_t stream, const layout_arguments &p, int blocked_parts) {
    const int64_t sizes[] = {p.items, p.channels, p.height, p.width};
    const int64_t strides[] = {p.item_stride, p.channel_stride, p.row_stride, p.column_stride};
    int64_t span = 1;
    for (int axis = 0; axis < 4; axis++) span += (sizes[axis] - 1) * strides[axis];
    at::Tensor map = reads(stream, p.input, {span}).as_strided(sizes, strides);
    if (blocked_parts)
        write_blocked(stream, p.output, map, blocked_parts);
    else
        write_dense(stream, p.output, with_channels(map, p.padded_channels));
}
