// Runs the kernels of runtime/graph on libtorch's tensors.
#pragma once

#include "runtime/torch/graph/operands.hpp"

#include <ATen/core/stack.h>

namespace saccade {

// Replaces the node's arguments on the stack with its results, or returns false if the kernel
// declines. The owner keeps the graph alive for an output that is deferred.
bool run_kernel(const ::node *node, torch::jit::Stack &stack, Slots &slots,
                const std::shared_ptr<const void> &owner);

// Between two views of float32, of one shape, on the CPU.
void copy_view(const ::view &from, const ::view &to);

} // namespace saccade
