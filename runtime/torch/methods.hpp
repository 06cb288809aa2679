// Chooses how each layer is computed on the CPU: by an estimate, and where that is close, by
// timing.
#pragma once

#include "runtime/torch/layer_timing.hpp"

#include <chrono>

namespace saccade {

// The kernels' method, or none to leave the layer to libtorch.
using Method = std::optional<conv_method>;

at::Tensor pack_for_cpu(const Layer &layer, tier tier, conv_method method);

class MethodChooser {
public:
    MethodChooser(torch::jit::Graph &graph, torch::jit::Stack example, const engine_tuning &tuning);

    Method choose(const Layer &layer);

private:
    const engine_tuning &tuning_;
    LayerSizes sizes_;
    std::chrono::steady_clock::duration time_left_ = std::chrono::milliseconds(500);
};

} // namespace saccade
