// Some of libtorch's operators crash the process on arguments that a request can choose.
#pragma once

#include "runtime/torch/graph.hpp"

#include <torch/csrc/jit/runtime/operator.h>

namespace saccade {

// Its operation, which throws at such arguments.
torch::jit::Operation guarded_operation(const torch::jit::Operator &found);

// The same checks as nodes of forward's own graph, since TorchScript finds its operations itself.
void insert_argument_checks(const torch::jit::Module &module, torch::jit::Graph &graph);

} // namespace saccade
