// The numbers that stand in a TorchScript graph.
#pragma once

#include "runtime/torch/graph.hpp"

namespace saccade {

constexpr int64_t computed_length = -2;

// The list of lengths that the node is given under one of those names; empty if there is none.
std::vector<int64_t> lengths_given(torch::jit::Node *node,
                                   std::initializer_list<const char *> names);

// The shape that the node gives its result.
inline std::vector<int64_t> shape_given(torch::jit::Node *node) {
    return lengths_given(node, {"size", "shape", "output_size"});
}

// Tracing turns Python's numbers into tensors, so those count too.
bool is_number(const std::optional<c10::IValue> &value, int64_t number);

inline bool name_has(const torch::jit::Node *node, std::string_view part) {
    return std::string_view(node->kind().toUnqualString()).find(part) != std::string_view::npos;
}

// Puts constants in place of the flags and numbers that the module never changes, and drops the
// branches that they rule out.
void fold_settings(const torch::jit::Module &module, std::shared_ptr<torch::jit::Graph> &graph);

} // namespace saccade
