// Chooses how each layer is computed on a GPU. Every kernel that suits it is compared with libtorch
// on the card itself, with the layer's own weights, and then timed against it.
#pragma once

#include "runtime/torch/graph/constants.hpp"

namespace saccade {

class GpuMethodChooser {
public:
    // methods is the set that may be used.
    GpuMethodChooser(const engine_tuning &tuning, unsigned methods);

    layer_device device();

    // Each notes a line for every kernel that it is about. The first returns their set.
    unsigned note_wrong_methods() const;
    void note_slower_methods() const;

private:
    bool pack(::optimiser &optimiser, const ::layer &layer, const ::filter *before,
              ::filter &filter);

    const engine_tuning &tuning_;
    unsigned methods_;
    std::array<double, GPU_METHOD_COUNT> errors_{};        // of those that were wrong; otherwise 0
    std::array<int, GPU_METHOD_COUNT> tried_{}, beaten_{}; // layers; beaten by libtorch
};

} // namespace saccade
