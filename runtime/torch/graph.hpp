// Reading and rewriting TorchScript graphs.
#pragma once

#include "runtime/torch/c_api.hpp"

#include <torch/csrc/jit/api/module.h>

namespace saccade {

// Inlines forward, and gives its constants the device. Before anything below, and any run.
void retarget(const torch::jit::Module &module, at::Device device);

// Sets index_limit and unchecked_indices, which must start as zero.
void inspect_indices(const torch::jit::Module &module, engine_facts &facts);

// The tensor, if the value is a constant or one of the module's own.
std::optional<at::Tensor> resolve_weight(torch::jit::Value *value,
                                         const torch::jit::Module &module);

// Sets conv_channels and input_dtype from the first layer with weights.
void inspect_first_layer(const torch::jit::Module &module, engine_facts &facts);

// Swaps convolutions, with what follows them, for saccade::conv2d, and returns how many. The graph
// must be frozen, and must not have run.
int swap_convolutions(const std::shared_ptr<torch::jit::Graph> &graph, tier tier);

// Every node, those inside branches and loops too, in order.
inline void collect_nodes(torch::jit::Block *block, std::vector<torch::jit::Node *> &nodes) {
    for (torch::jit::Node *node : block->nodes()) {
        nodes.push_back(node);
        for (torch::jit::Block *inner : node->blocks()) collect_nodes(inner, nodes);
    }
}

inline bool is_convolution(const torch::jit::Node *node) {
    return node->kind() == c10::aten::conv2d || node->kind() == c10::aten::_convolution ||
           node->kind() == c10::aten::convolution || node->kind() == c10::aten::_convolution_mode;
}

// The argument of that name, if the operator has one and it is a constant.
inline std::optional<c10::IValue> constant_argument(torch::jit::Node *node, const char *name) {
    const c10::FunctionSchema *schema = node->maybeSchema();
    auto index = schema ? schema->argumentIndexWithName(name) : std::nullopt;
    return index ? torch::jit::toIValue(node->input(*index)) : std::nullopt;
}

} // namespace saccade
