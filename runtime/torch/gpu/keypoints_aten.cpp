#include "runtime/torch/gpu/keypoints.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/grid_sampler_2d.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/max_pool2d.h>
#include <ATen/ops/pixel_shuffle.h>
#include <ATen/ops/stack.h>

namespace saccade {
namespace {

constexpr int64_t cell = 8;

at::Tensor window_maxima(const at::Tensor &map, int64_t radius) {
    int64_t side = 2 * radius + 1;
    return at::max_pool2d(at::max_pool2d(map, {1, side}, 1, {0, radius}), {side, 1}, 1,
                          {radius, 0});
}

// Zeroes all but the peaks.
at::Tensor suppress(const at::Tensor &scores, int64_t radius) {
    at::Tensor kept = scores == window_maxima(scores, radius);
    for (int round = 0; round < 2; round++) {
        at::Tensor near = window_maxima(kept.to(at::kFloat), radius) > 0;
        at::Tensor rest = scores.masked_fill(near, 0);
        kept |= (rest == window_maxima(rest, radius)) & ~near;
    }
    return scores * kept;
}

void clear_border(const at::Tensor &scores, int64_t border) {
    for (int64_t axis : {2, 3}) {
        int64_t width = std::min(border, scores.size(axis));
        scores.narrow(axis, 0, width).zero_();
        scores.narrow(axis, scores.size(axis) - width, width).zero_();
    }
}

// topk breaks ties as it likes. Floats that are not negative sort as their bits do, so one integer
// can hold the score and, below it, the place in reading order.
at::Tensor best_pixels(const at::Tensor &scores, int64_t count) {
    int64_t pixels = scores.size(1);
    at::Tensor keys = scores.view(at::kInt).to(at::kLong) * (int64_t{1} << 32) -
                      at::arange(pixels, scores.options().dtype(at::kLong));
    return std::get<1>(keys.topk(std::min(count, pixels)));
}

at::Tensor normalise(const at::Tensor &vectors) {
    return vectors / at::linalg_vector_norm(vectors, 2, 1, /*keepdim=*/true).clamp_min(1e-12);
}

// From -1 to 1 across the map: between its outer cells' centres, or else between its edges.
at::Tensor grid_coordinate(const at::Tensor &pixel, int64_t cells, bool magic_leap) {
    auto extent = static_cast<double>(cells * cell);
    return (magic_leap ? (pixel - 3.5) * (2 / (extent - 4.5)) : (pixel + 0.5) * (2 / extent)) - 1;
}

at::Tensor sample(const at::Tensor &map, const at::Tensor &x, const at::Tensor &y,
                  bool magic_leap) {
    at::Tensor grid = at::stack(
        {grid_coordinate(x, map.size(3), magic_leap), grid_coordinate(y, map.size(2), magic_leap)},
        2);
    at::Tensor sampled = at::grid_sampler_2d(normalise(map), grid.unsqueeze(1),
                                             /*interpolation_mode=*/0, /*padding_mode=*/0,
                                             /*align_corners=*/magic_leap);
    return normalise(sampled.squeeze(2)).transpose(1, 2);
}

} // namespace

Keypoints keypoints_in_aten(const at::Tensor &logits, const at::Tensor &map,
                            const keypoints_plan &plan) {
    // A NaN is no peak, and must not hide its neighbours.
    at::Tensor shares = logits.softmax(1).narrow(1, 0, cell * cell).nan_to_num(0);
    at::Tensor peaks = suppress(at::pixel_shuffle(shares, cell), plan.radius);
    clear_border(peaks, plan.border);

    int64_t width = peaks.size(3);
    at::Tensor scores = peaks.flatten(1);
    at::Tensor best =
        best_pixels(scores, plan.is_counted ? counted_rows(scores.gt(plan.threshold).sum(1), plan)
                                            : plan.count);
    at::Tensor x = best.remainder(width).to(at::kFloat);
    at::Tensor y = best.div(width, "floor").to(at::kFloat);
    return {at::stack({x, y}, 2), scores.gather(1, best), sample(map, x, y, plan.magic_leap)};
}

} // namespace saccade
