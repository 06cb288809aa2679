#include "runtime/torch/map_ops.hpp"

#include "runtime/torch/team.hpp"

#include <ATen/ops/empty.h>
#include <ATen/ops/max_pool2d.h>
#include <ATen/ops/upsample_bilinear2d.h>
#include <torch/library.h>

#include <algorithm>
#include <climits>
#include <cmath>

namespace saccade {
namespace {

constexpr int64_t longest_side = INT_MAX / 4;

bool is_side(int64_t length) {
    return length >= 1 && length <= longest_side;
}

bool is_map(const at::Tensor &tensor) {
    return tensor.is_cpu() && tensor.layout() == at::kStrided &&
           tensor.scalar_type() == at::kFloat && tensor.dim() == 4 && tensor.numel() <= INT_MAX &&
           std::ranges::all_of(tensor.sizes(), is_side);
}

bool has_channels_last(const at::Tensor &tensor) {
    return is_map(tensor) && tensor.is_contiguous(at::MemoryFormat::ChannelsLast);
}

map_call call_between(const at::Tensor &input, const at::Tensor &output, int64_t kernels) {
    auto length = [](const at::Tensor &tensor, int axis) {
        return static_cast<int>(tensor.size(axis));
    };
    return {.tier = static_cast<tier>(kernels),
            .input = input.const_data_ptr<float>(),
            .output = output.mutable_data_ptr<float>(),
            .batch = length(input, 0),
            .channels = length(input, 1),
            .height = length(input, 2),
            .width = length(input, 3),
            .out_height = length(output, 2),
            .out_width = length(output, 3),
            .team = own_team()};
}

// The call borrows it.
at::Tensor lend_scratch(map_call &call) {
    at::Tensor scratch = empty_bytes(map_scratch_bytes(&call));
    call.scratch = scratch.mutable_data_ptr();
    return scratch;
}

// An axis that the kernel does not cover, or that libtorch would refuse, has no outputs.
struct PooledAxis {
    conv_axis window{};
    int64_t outputs = 0;

    PooledAxis(size_t axis, int64_t length, at::IntArrayRef sizes, at::IntArrayRef strides,
               at::IntArrayRef paddings, at::IntArrayRef dilations, bool ceil_mode) {
        auto pick = [&](at::IntArrayRef list) {
            return list.size() == 1 ? list[0] : list.size() == 2 ? list[axis] : -1;
        };
        int64_t size = pick(sizes);
        int64_t stride = strides.empty() ? size : pick(strides);
        int64_t padding = pick(paddings);
        if (!is_side(size) || !is_side(stride) || padding < 0 || padding > size / 2 ||
            pick(dilations) != 1 || length + 2 * padding < size)
            return;
        window = {static_cast<int>(size), static_cast<int>(stride), 1, static_cast<int>(padding)};
        outputs = (length + 2 * padding - size + (ceil_mode ? stride - 1 : 0)) / stride + 1;
        if ((outputs - 1) * stride >= length + padding) outputs--;
    }
};

at::Tensor pool_maxima(const at::Tensor &input, at::IntArrayRef size, at::IntArrayRef stride,
                       at::IntArrayRef padding, at::IntArrayRef dilation, bool ceil_mode,
                       int64_t kernels) {
    at::Tensor maps = input.dim() == 3 ? input.unsqueeze(0) : input;
    if (!is_map(maps)) return at::max_pool2d(input, size, stride, padding, dilation, ceil_mode);
    PooledAxis y(0, maps.size(2), size, stride, padding, dilation, ceil_mode);
    PooledAxis x(1, maps.size(3), size, stride, padding, dilation, ceil_mode);
    // Planes fill a vector only with windows that step by one.
    bool by_pixel = maps.size(1) > 1 && has_channels_last(maps);
    if (y.outputs < 1 || x.outputs < 1 ||
        !(by_pixel || (x.window.stride == 1 && maps.is_contiguous())))
        return at::max_pool2d(input, size, stride, padding, dilation, ceil_mode);

    at::Tensor output =
        at::empty({maps.size(0), maps.size(1), y.outputs, x.outputs}, maps.options(),
                  by_pixel ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous);
    max_pool pool = {call_between(maps, output, kernels), y.window, x.window};
    if (!by_pixel) pool.call.batch *= std::exchange(pool.call.channels, 1);
    at::Tensor scratch = lend_scratch(pool.call);
    max_pool_run(&pool);
    return input.dim() == 3 ? output.squeeze(0) : output;
}

// As libtorch has it, in float32. scale is 0 where the output's length was given.
float source_step(int64_t length, int64_t outputs, double scale, bool align_corners) {
    if (outputs == length) return 1;
    if (align_corners)
        return outputs > 1 ? static_cast<float>(length - 1) / static_cast<float>(outputs - 1) : 0;
    return scale > 0 ? static_cast<float>(1 / scale)
                     : static_cast<float>(length) / static_cast<float>(outputs);
}

at::Tensor interpolate(const at::Tensor &input, at::OptionalIntArrayRef size, bool align_corners,
                       std::optional<at::ArrayRef<double>> scales, int64_t kernels) {
    constexpr int64_t least_channels = 4;
    bool is_covered = has_channels_last(input) && input.size(1) >= least_channels &&
                      (size ? !scales && size->size() == 2 : scales && scales->size() == 2);
    std::array<int64_t, 2> sides{};
    std::array<float, 2> steps{};
    for (int axis = 0; is_covered && axis < 2; axis++) {
        int64_t length = input.size(2 + axis);
        double scale = scales ? (*scales)[axis] : 0;
        double side =
            size ? static_cast<double>((*size)[axis]) : static_cast<double>(length) * scale;
        is_covered = side >= 1 && side <= longest_side;
        if (!is_covered) break;
        sides[axis] = static_cast<int64_t>(side);
        steps[axis] = source_step(length, sides[axis], scale, align_corners);
        // Whether libtorch heeds a scale that leaves the length as it was depends on the layout.
        is_covered = sides[axis] != length || scale == 0 || scale == 1;
    }
    if (!is_covered) return at::upsample_bilinear2d(input, size, align_corners, scales);

    at::Tensor output = at::empty({input.size(0), input.size(1), sides[0], sides[1]},
                                  input.options(), at::MemoryFormat::ChannelsLast);
    upsample call = {call_between(input, output, kernels), steps[0], steps[1],
                     align_corners ? 0 : 0.5F};
    at::Tensor scratch = lend_scratch(call.call);
    upsample_bilinear(&call);
    return output;
}

at::Tensor spread_patches(const at::Tensor &input, int64_t rows, int64_t columns) {
    at::Tensor patches = input.movedim(-3, -1).unflatten(-1, {rows, -1}); // y, x, row, rest
    at::Tensor pixels = patches.transpose(-3, -2).contiguous().unflatten(-1, {columns, -1});
    return pixels.flatten(-5, -4).flatten(-3, -2).movedim(-1, -3);
}

TORCH_LIBRARY_FRAGMENT(saccade, library) {
    library.def("max_pool2d(Tensor input, int[2] kernel_size, int[2] stride, int[2] padding, "
                "int[2] dilation, bool ceil_mode, int tier) -> Tensor",
                pool_maxima);
    library.def("upsample_bilinear2d(Tensor input, int[]? output_size, bool align_corners, "
                "float[]? scale_factors, int tier) -> Tensor",
                interpolate);
    // It may return a view, but only of a tensor that nothing else reads.
    library.def("spread_patches(Tensor input, int rows, int columns) -> Tensor", spread_patches);
}

} // namespace

at::Tensor to_planes(const at::Tensor &tensor) {
    if (tensor.is_contiguous() || !is_map(tensor) || tensor.stride(1) != 1)
        return tensor.contiguous();
    at::Tensor output = at::empty(tensor.sizes(), tensor.options());
    copy_floats(tier_best(), 4, tensor.sizes().data(), tensor.const_data_ptr<float>(),
                tensor.strides().data(), output.mutable_data_ptr<float>(), output.strides().data(),
                own_team());
    return output;
}

} // namespace saccade
