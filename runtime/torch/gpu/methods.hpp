// Chooses how each layer is computed on a GPU. Every kernel that suits it is compared with libtorch
// on the card itself, with the layer's own weights, and then timed against it.
#pragma once

#include "runtime/torch/layer_timing.hpp"

namespace saccade {

class GpuMethodChooser {
public:
    // methods is the set that may be used.
    GpuMethodChooser(torch::jit::Graph &graph, torch::jit::Stack example,
                     const engine_tuning &tuning, unsigned methods);

    // A Packer.
    at::Tensor pack(const Layer &layer, at::TensorList earlier);

    // Each notes a line for every kernel that it is about. The first returns their set.
    unsigned note_wrong_methods() const;
    void note_slower_methods() const;

private:
    const engine_tuning &tuning_;
    unsigned methods_;
    LayerSizes sizes_;
    std::array<double, GPU_METHOD_COUNT> errors_{};        // of those that were wrong; otherwise 0
    std::array<int, GPU_METHOD_COUNT> tried_{}, beaten_{}; // layers; beaten by libtorch
};

} // namespace saccade
