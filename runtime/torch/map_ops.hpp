// The kernels of runtime/cpu/maps.h as TorchScript operators. Each takes the arguments of the
// operator that it stands for, then a tier, and hands libtorch what the kernel does not cover.
#pragma once

#include "runtime/torch/c_api.hpp"

#include <ATen/core/Tensor.h>

namespace saccade {

struct OperatorSwap {
    const char *name, *overload, *replacement;
};

inline constexpr std::array<OperatorSwap, 2> operator_swaps = {{
    {"aten::max_pool2d", "", "saccade::max_pool2d"},
    {"aten::upsample_bilinear2d", "vec", "saccade::upsample_bilinear2d"},
}};

// spread_patches(input, rows, columns): each pixel's channels are a patch of that many pixels.
inline constexpr const char *spread_op_name = "saccade::spread_patches";

// As contiguous(), but quick for an image with channels last.
at::Tensor to_planes(const at::Tensor &tensor);

} // namespace saccade
