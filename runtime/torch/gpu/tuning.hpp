// Makes the form of a TorchScript model that a GPU serves.
#pragma once

#include "runtime/torch/graph.hpp"

namespace saccade {

struct TunedModule {
    torch::jit::Module module;
    int swapped = 0; // layers, for our kernels
};

struct Tunable {
    const torch::jit::Module &plain;
    // Forward's stack, for a batch of that many copies of the example. Empty if it may not be run.
    std::function<torch::jit::Stack(const torch::jit::Module &frozen, int items)> stack;
};

// It has our kernels where they are right and faster, and is otherwise only frozen and optimised.
TunedModule tune_for_gpu(const Tunable &model, const engine_tuning &tuning);

} // namespace saccade
