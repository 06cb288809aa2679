#include "runtime/torch/gpu/tensors.hpp"

#include "runtime/torch/gpu/device.hpp"

#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <c10/util/accumulate.h>

namespace saccade {

at::Tensor gpu_bytes(size_t count) {
    return at::empty({static_cast<int64_t>(count)}, at::device(attached_device()).dtype(at::kByte));
}

at::Tensor dense_for_kernels(const at::Tensor &map) {
    constexpr uintptr_t alignment = 16;
    at::Tensor dense = map.contiguous(at::MemoryFormat::ChannelsLast);
    return reinterpret_cast<uintptr_t>(dense.const_data_ptr()) % alignment ? dense.clone() : dense;
}

at::Tensor test_pattern(at::IntArrayRef sizes) {
    constexpr int64_t period = 10007; // a prime, so that no row or channel repeats another
    auto floats = at::device(attached_device()).dtype(at::kFloat);
    int64_t count = c10::multiply_integers(sizes);
    at::Tensor values =
        at::arange(period, floats).square_().sin_().expand({count / period + 1, period}).flatten();
    return values.narrow(0, 0, count)
        .view({sizes[0], sizes[2], sizes[3], sizes[1]})
        .permute({0, 3, 1, 2});
}

double relative_difference(const at::Tensor &expected, const at::Tensor &found) {
    auto difference = found.sub(expected).abs_().max().item<double>();
    return difference == 0 ? 0 : difference / expected.abs().max().item<double>();
}

} // namespace saccade
