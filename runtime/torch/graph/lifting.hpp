// Turns a frozen TorchScript method into a bound graph.
#pragma once

#include "runtime/torch/graph/constants.hpp"

#include <torch/csrc/jit/api/module.h>

namespace saccade {

// The graph's parameters are those of forward, without the module.
void lift_forward(const torch::jit::Module &frozen, ::graph *graph);

} // namespace saccade
