// Finds the operator that each node of a graph names.
#pragma once

#include "runtime/torch/graph/constants.hpp"

#include <ATen/core/function_schema.h>
#include <ATen/core/stack.h>

namespace torch::jit {
struct Operator;
}

namespace saccade {

// A bound node's handle. Branches, loops and kernels have none.
struct Callee {
    torch::jit::Operation operation;
    const c10::FunctionSchema *schema = nullptr; // if it has one, with an entry for each argument
};

// Throws BadModel if there is no such operator, or the arguments do not fit it.
void bind_node(::node *node);
void bind_operator(::node *node, const torch::jit::Operator &found,
                   torch::jit::Operation operation);

// What a node without a schema may do with its arguments.
enum class Access : uint8_t { reads, keeps, writes };
void bind_function(::node *node, torch::jit::Operation operation, Access access);

// For a graph from a reader, in which nothing is trusted.
void bind_untrusted(::graph *graph);

} // namespace saccade
