// A trace keeps its example's type, though the module may since have been cast, as by half().
#include "runtime/torch/literals.hpp"

namespace saccade {
namespace {

using torch::jit::Node;
using torch::jit::Value;

std::optional<at::ScalarType> float_weight_type(Value *value, const torch::jit::Module &module) {
    Node *node = value->node();
    if (is_one_of(node, {"t", "transpose", "ListConstruct"}) && !node->inputs().empty())
        return float_weight_type(node->input(0), module);
    auto weight = resolve_weight(value, module);
    if (!weight || !weight->defined() || !weight->is_floating_point()) return std::nullopt;
    return weight->scalar_type();
}

// The type of a layer's weights, if its input must have that too.
std::optional<at::ScalarType> type_needed(Node *node, const torch::jit::Module &module) {
    bool is_norm = is_one_of(node, {"batch_norm", "instance_norm", "layer_norm", "group_norm"});
    if (!is_norm && !has_weight(node) &&
        !is_one_of(node,
                   {"matmul", "mm", "bmm", "addmm", "prelu", "lstm", "gru", "rnn_tanh", "rnn_relu",
                    "_native_multi_head_attention", "_transformer_encoder_layer_fwd"}))
        return std::nullopt;
    // In float32, a norm takes the halves as well.
    for (Value *input : node->inputs())
        if (auto type = float_weight_type(input, module))
            return is_norm && type == at::kFloat ? std::nullopt : type;
    return std::nullopt;
}

} // namespace

void follow_cast_weights(const torch::jit::Module &module, torch::jit::Graph &graph,
                         const Marks &seeds, engine_facts &facts) {
    // A traced `to` names its type, whatever it is given.
    Marks marks = spread_marks(graph, seeds, [&](Node *node, uint32_t from) {
        return is_one_of(node, {"to"}) || (from && type_needed(node, module)) ? 0 : from;
    });
    std::vector<Node *> nodes;
    collect_nodes(graph.block(), nodes);
    std::optional<at::ScalarType> needed;
    std::vector<input_spec *> reaching;
    for (Node *node : nodes) {
        auto type = type_needed(node, module);
        if (!type || (needed && type != needed)) continue;
        for (input_spec &spec : std::span(facts.inputs, facts.input_count)) {
            auto reads_it = [&](const Value *input) { return marks[input] & 1U << spec.slot; };
            if (!spec.dtype_known || !at::isFloatingType(type_of(spec)) ||
                std::ranges::none_of(node->inputs(), reads_it))
                continue;
            // Then nothing was cast, and any other input has its own type for a reason.
            if (type_of(spec) == type) return;
            needed = type;
            reaching.push_back(&spec);
        }
    }
    if (!needed) return;
    for (input_spec *spec : reaching) set_type(*spec, *needed);
}

} // namespace saccade
