#include "runtime/torch/gpu/keypoints.hpp"

#include "runtime/torch/gpu/device.hpp"
#include "runtime/torch/gpu/index_guard.hpp"
#include "runtime/torch/gpu/tensors.hpp"

#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>

namespace saccade {
namespace {

constexpr int64_t logits_per_cell = 65, pixels_per_cell = 64;

const at::Tensor &find_map(const std::vector<NamedTensor> &outputs, std::string_view name,
                           size_t position) {
    for (size_t i = 0; i < outputs.size(); i++)
        if ((name.empty() ? i == position : outputs[i].name == name) &&
            outputs[i].item == EVERY_ITEM && outputs[i].tensor.dim() == 4 &&
            outputs[i].tensor.scalar_type() == at::kFloat)
            return outputs[i].tensor;
    throw BadModel("the keypoints head needs two float32 maps of four axes");
}

Keypoints keypoints_in_kernels(const at::Tensor &logits, const at::Tensor &map,
                               const keypoints_plan &plan) {
    const gpu_kernels &kernels = *attached_gpu().kernels;
    at::Tensor dense_logits = dense_for_kernels(logits);
    at::Tensor dense_map = dense_for_kernels(map);
    auto make = [&](at::IntArrayRef sizes, at::ScalarType type) {
        return at::empty(sizes, logits.options().dtype(type));
    };
    at::Tensor found = make({logits.size(0)}, at::kInt);
    gpu_keypoints head = {.items = static_cast<int>(logits.size(0)),
                          .rows = static_cast<int>(logits.size(2)),
                          .columns = static_cast<int>(logits.size(3)),
                          .logits = dense_logits.const_data_ptr<float>(),
                          .radius = plan.radius,
                          .border = plan.border,
                          .threshold = plan.threshold,
                          .found = found.mutable_data_ptr<int>(),
                          .map = dense_map.const_data_ptr<float>(),
                          .depth = static_cast<int>(map.size(1)),
                          .magic_leap = plan.magic_leap,
                          .halves = plan.halves};
    at::Tensor scratch = gpu_bytes(kernels.keypoints_scratch_bytes(&head));
    head.scratch = scratch.mutable_data_ptr();
    error error;
    check_launch(kernels.find_peaks(current_stream(), &head, &error), error);

    int64_t pixels = pixels_per_cell * head.rows * head.columns;
    head.count = static_cast<int>(plan.is_counted ? counted_rows(found, plan)
                                                  : std::min<int64_t>(plan.count, pixels));
    Keypoints best = {
        make({head.items, head.count, 2}, at::kFloat), make({head.items, head.count}, at::kFloat),
        make({head.items, head.count, head.depth}, plan.halves ? at::kHalf : at::kFloat)};
    head.points = best.points.mutable_data_ptr<float>();
    head.scores = best.scores.mutable_data_ptr<float>();
    head.descriptors = best.descriptors.mutable_data_ptr();
    check_launch(kernels.describe_peaks(current_stream(), &head, &error), error);
    return best;
}

// Every cell holds the same logits in an order of its own, and a different one for "no keypoint".
// So scores are too far apart for rounding to change their order.
at::Tensor separated_logits(int64_t rows, int64_t columns) {
    int64_t cells = 2 * rows * columns;
    at::Tensor index = at::arange(cells, at::kLong).unsqueeze(1);
    at::Tensor logits = at::empty({cells, logits_per_cell});
    logits.narrow(1, 0, pixels_per_cell)
        .copy_(at::arange(pixels_per_cell, at::kLong).mul(27).add(index.mul(11)).remainder(64))
        .mul_(0.5);
    logits.narrow(1, pixels_per_cell, 1)
        .copy_(index.mul(37).remainder(cells))
        .div_(4 * cells)
        .add_(32);
    return logits.view({2, rows, columns, -1}).permute({0, 3, 1, 2}).to(attached_device());
}

} // namespace

int64_t counted_rows(const at::Tensor &peaks, const keypoints_plan &plan) {
    return std::clamp<int64_t>(peaks.max().item<int64_t>(), 1, plan.count);
}

std::vector<NamedTensor> find_keypoints(const std::vector<NamedTensor> &outputs,
                                        const keypoints_plan &plan, bool in_kernels) {
    const at::Tensor &logits = find_map(outputs, plan.logits, 0);
    const at::Tensor &map = find_map(outputs, plan.descriptors, 1);
    if (logits.size(1) != logits_per_cell || logits.sizes().slice(2) != map.sizes().slice(2))
        throw BadModel("the keypoints head needs logits of 65 channels and descriptors on the "
                       "same grid");
    bool is_empty = logits.numel() == 0 || map.numel() == 0;
    Keypoints best =
        (in_kernels && !is_empty ? keypoints_in_kernels : keypoints_in_aten)(logits, map, plan);
    return {{"keypoints", best.points}, {"scores", best.scores}, {"descriptors", best.descriptors}};
}

std::string judge_keypoints_kernels(bool is_timed) {
    constexpr int64_t rows = 11, columns = 13, depth = 40;
    constexpr double tolerance = 1e-4;
    IndexWatch without_waiting;
    at::Tensor logits = separated_logits(rows, columns);
    at::Tensor map = test_pattern({2, depth, rows, columns});
    keypoints_plan plan = {.count = 40, .border = 4};
    for (int radius : {1, 4}) {
        plan.radius = radius;
        plan.magic_leap = radius == 4;
        Keypoints expected = keypoints_in_aten(logits, map, plan);
        Keypoints found = keypoints_in_kernels(logits, map, plan);
        if (!(relative_difference(expected.points, found.points) == 0 &&
              relative_difference(expected.scores, found.scores) <= tolerance &&
              relative_difference(expected.descriptors, found.descriptors) <= tolerance))
            return "they give other keypoints than libtorch";
    }
    if (is_timed && best_gpu_ms([&] { keypoints_in_kernels(logits, map, plan); }) >
                        best_gpu_ms([&] { keypoints_in_aten(logits, map, plan); }))
        return "libtorch is faster";
    return "";
}

} // namespace saccade
