// What the ONNX reader needs, and libtorch has no operator for.
#include "runtime/torch/c_api.hpp"

extern "C" {
#include "runtime/graph/onnx/resize_taps.h"
}

#include <ATen/TensorOperators.h>
#include <ATen/ops/empty.h>
#include <torch/library.h>

#include <cmath>

namespace saccade {
namespace {

constexpr int64_t most = 4096; // items in a list

// Each insertion copies the list, so its length bounds the work of a loop that fills it.
std::vector<at::Tensor> inserted(std::vector<at::Tensor> list, const at::Tensor &tensor,
                                 std::optional<int64_t> place) {
    int64_t count = std::ssize(list), at = place.value_or(count);
    TORCH_CHECK(count < most, "a sequence would have more than ", most, " tensors");
    TORCH_CHECK(at >= -count && at <= count, "a sequence of ", count, " has no position ", at);
    list.insert(list.begin() + (at < 0 ? at + count : at), tensor);
    return list;
}

std::vector<int64_t> int_list(const at::Tensor &tensor) {
    TORCH_CHECK(tensor.numel() <= most, "a list of sizes has more than ", most, " of them");
    at::Tensor values = tensor.to(at::kCPU, at::kLong).contiguous();
    const auto *first = values.const_data_ptr<int64_t>();
    return {first, first + values.numel()};
}

double to_float32(double number) {
    return static_cast<float>(number);
}

// The first of equals comes first, which libtorch's topk does not promise. On the CPU, only what
// reaches the kth value is sorted.
std::tuple<at::Tensor, at::Tensor> stable_topk(const at::Tensor &input, int64_t k, int64_t dim,
                                               bool largest) {
    if (!input.is_cpu() || k <= 0 || !input.numel()) {
        auto [values, order] = input.sort(std::optional(true), dim, largest);
        return {values.narrow(dim, 0, k), order.narrow(dim, 0, k)};
    }
    auto [values, indices] = input.topk(k, dim, largest);
    at::Tensor last = values.narrow(dim, k - 1, 1);
    int64_t reaching =
        input.size(dim) - (largest ? input < last : input > last).sum(dim).min().item<int64_t>();
    if (reaching > k) indices = std::get<1>(input.topk(reaching, dim, largest, false));
    indices = std::get<0>(indices.sort(dim));
    auto [sorted, order] = input.gather(dim, indices).sort(std::optional(true), dim, largest);
    return {sorted.narrow(dim, 0, k), indices.gather(dim, order.narrow(dim, 0, k))};
}

at::Tensor resize_one_axis(const at::Tensor &input, int64_t dim, int64_t length, double scale,
                           int64_t filter, int64_t grid, int64_t rounding, bool antialiases,
                           bool excludes_outside, double cubic_a) {
    resize_form form = {static_cast<int>(filter),   static_cast<int>(grid),
                        static_cast<int>(rounding), antialiases,
                        excludes_outside,           cubic_a};
    resize_axis axis = {input.size(dim), length, scale};
    if (scale == 1 && length == axis.from) return input;
    TORCH_CHECK(length > 0 && std::isfinite(scale) && scale * static_cast<double>(axis.from) >= 0.5,
                "an axis of ", axis.from, " cannot be resized by ", scale);
    int64_t taps = resize_tap_count(&form, &axis);
    at::Tensor indices = at::empty({length, taps}, at::kLong);
    at::Tensor weights = at::empty({length, taps}, at::kDouble);
    resize_taps(&form, &axis, indices.mutable_data_ptr<int64_t>(),
                weights.mutable_data_ptr<double>());
    at::Tensor picked = input.index_select(dim, indices.flatten().to(input.device()));
    if (taps == 1) return picked;
    at::Tensor terms = picked.movedim(dim, -1).unflatten(-1, {length, taps});
    return (terms * weights.to(input.device(), input.scalar_type())).sum(-1).movedim(-1, dim);
}

TORCH_LIBRARY_FRAGMENT(saccade, library) {
    library.def("int_list(Tensor input) -> int[]", int_list);
    library.def("stable_topk(Tensor input, int k, int dim, bool largest) -> (Tensor, Tensor)",
                stable_topk);
    library.def("inserted(Tensor(a)[] list, Tensor(a) tensor, int? position) -> Tensor(a)[]",
                inserted);
    library.def("to_float32(float number) -> float", to_float32);
    library.def(
        "resize_axis(Tensor(a) input, int dim, int length, float scale, int filter, int grid, "
        "int rounding, bool antialias, bool exclude_outside, float cubic_a) -> Tensor(a)",
        resize_one_axis);
}

} // namespace
} // namespace saccade
