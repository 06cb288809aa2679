#include "runtime/torch/nearest.hpp"

#include "runtime/torch/gpu/device.hpp"
#include "runtime/torch/team.hpp"

#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>

namespace saccade {
namespace {

// For a GPU that has none of our kernels. Only a band of the similarities exists at once.
void search_in_libtorch(const at::Tensor &own, const at::Tensor &other, const at::Tensor &found) {
    constexpr int64_t band_floats = 1 << 24;
    int64_t rows = std::max<int64_t>(1, band_floats / other.size(0));
    for (int64_t first = 0; first < own.size(0); first += rows) {
        at::Tensor similarities = own.slice(0, first, first + rows).mm(other.t());
        auto [best, index] = similarities.max(1, /*keepdim=*/true);
        at::Tensor second = similarities.scatter_(1, index, -INFINITY).amax(1, /*keepdim=*/true);
        found.slice(0, first, first + rows)
            .copy_(at::cat({best.view(at::kInt), second.view(at::kInt), index.to(at::kInt)}, 1));
    }
}

} // namespace

std::vector<NamedTensor> find_nearest(const std::vector<at::Tensor> &sets) {
    std::vector<NamedTensor> outputs;
    nearest_search search = {
        .tier = tier_best(), .width = static_cast<int>(sets[0].size(2)), .team = own_team()};
    for (int i = 0; i < 2; i++) {
        at::Tensor found = at::empty({1, sets[i].size(1), 3}, sets[i].options().dtype(at::kInt));
        outputs.push_back({c10::str("neighbours", i), found});
        search.sets[i] = sets[i].const_data_ptr<float>();
        search.counts[i] = static_cast<int>(sets[i].size(1));
        search.found[i] = static_cast<neighbours *>(found.mutable_data_ptr());
    }
    if (sets[0].is_cpu()) {
        at::Tensor scratch = empty_bytes(nearest_scratch_bytes(&search));
        search.scratch = scratch.mutable_data_ptr();
        nearest_run(&search);
    } else if (const gpu_kernels *kernels = attached_gpu().kernels) {
        error error;
        check_launch(kernels->find_nearest(current_stream(), &search, &error), error);
    } else {
        for (int i = 0; i < 2; i++)
            search_in_libtorch(sets[i][0], sets[1 - i][0], outputs[i].tensor[0]);
    }
    return outputs;
}

} // namespace saccade
