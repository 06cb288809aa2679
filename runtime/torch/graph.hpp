// Reading and rewriting TorchScript graphs.
#pragma once

#include "runtime/torch/network.hpp"
#include "runtime/torch/signature.hpp"

#include <algorithm>
#include <functional>
#include <span>

namespace saccade {

// Inlines forward, and gives its constants the device. Before anything below, and any run.
void retarget(const torch::jit::Module &module, at::Device device, engine_facts &facts);

// The value, if it is a constant or one of the module's own.
std::optional<c10::IValue> resolve_constant(torch::jit::Value *value,
                                            const torch::jit::Module &module);
std::optional<at::Tensor> resolve_weight(torch::jit::Value *value,
                                         const torch::jit::Module &module);
bool has_weight(const torch::jit::Node *node);

// Gives the marks of a node's outputs, from those of all that it reads.
using FlowRule = std::function<uint32_t(torch::jit::Node *, uint32_t)>;
Marks spread_marks(torch::jit::Graph &graph, const Marks &seeds, const FlowRule &rule);

// The inspections read a copy of forward's graph, after fold_settings.

// Gives each input the type and channels of the first layer that it reaches, and its index_limit.
void inspect_inputs(const torch::jit::Module &module, torch::jit::Graph &graph, const Marks &seeds,
                    engine_facts &facts);

// Before that. Gives a traced input the type that the weights have now.
void follow_cast_weights(const torch::jit::Module &module, torch::jit::Graph &graph,
                         const Marks &seeds, engine_facts &facts);

// For inspect_inputs. Returns each embedding whose indices are an input's own values.
std::vector<torch::jit::Node *> find_lookups(const torch::jit::Module &module,
                                             torch::jit::Graph &graph);

// Also limits the facts' shapes and batch. Throws BadModel for a graph that has no right answer.
GraphTraits inspect_traits(const torch::jit::Module &module, torch::jit::Graph &graph,
                           const Signature &signature, bool saved_in_training, engine_facts &facts);

// Its parts.
std::string why_outputs_are_unservable(const torch::jit::Graph &graph);
void fix_traced_sizes(const std::vector<torch::jit::Node *> &nodes, engine_facts &facts);
void inspect_batch_use(torch::jit::Graph &graph, const Marks &inputs, GraphTraits &traits,
                       engine_facts &facts);

// On the CPU, in forward's own graph, before any run.
void guard_int8_layers(const torch::jit::Module &module, torch::jit::Graph &graph);

// Every node, those inside branches and loops too, in order.
inline void collect_nodes(torch::jit::Block *block, std::vector<torch::jit::Node *> &nodes) {
    for (torch::jit::Node *node : block->nodes()) {
        nodes.push_back(node);
        for (torch::jit::Block *inner : node->blocks()) collect_nodes(inner, nodes);
    }
}

inline bool is_one_of(const torch::jit::Node *node, std::initializer_list<std::string_view> names) {
    return std::ranges::find(names, node->kind().toUnqualString()) != names.end();
}

inline bool is_quantized_operator(const torch::jit::Node *node) {
    return std::string_view(node->kind().toQualString()).starts_with("quantized::");
}

// At the graph's insertion point.
inline torch::jit::Value *insert_call(torch::jit::Graph &graph, const char *name,
                                      at::ArrayRef<torch::jit::Value *> arguments,
                                      const c10::TypePtr &result) {
    return graph.insertNode(graph.create(c10::Symbol::fromQualString(name), arguments))
        ->output()
        ->setType(result);
}

inline bool writes_in_place(const torch::jit::Node *node) {
    const c10::FunctionSchema *schema = node->maybeSchema();
    return schema && schema->is_mutable() && !node->inputs().empty();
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
