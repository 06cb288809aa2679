// Works out what a model takes from its graph, since TorchScript keeps no input shapes.
#include "runtime/torch/graph.hpp"

#include <torch/csrc/jit/passes/constant_propagation.h>

namespace saccade {
namespace {

using torch::jit::Node;
using torch::jit::Value;

// A weight is a constant in a frozen graph, and a chain of attributes of the module in any other.
std::optional<c10::IValue> resolve(Value *value, const torch::jit::Module &module) {
    if (value == value->owningGraph()->inputs()[0]) return module._ivalue();
    Node *node = value->node();
    if (node->kind() != c10::prim::GetAttr) return torch::jit::toIValue(value);
    auto owner = resolve(node->input(), module);
    if (!owner || !owner->isObject()) return std::nullopt;
    return owner->toObject()->getAttr(node->s(c10::attr::name));
}

int channels_taken(Node *convolution, const at::Tensor &weight) {
    auto transposed = constant_argument(convolution, "transposed");
    if (convolution->kind() == c10::aten::conv_transpose2d || (transposed && transposed->toBool()))
        return static_cast<int>(weight.size(0));
    auto groups = constant_argument(convolution, "groups");
    return static_cast<int>(weight.size(1) * (groups ? groups->toInt() : 1));
}

bool has_weight(const Node *node) {
    namespace aten = c10::aten;
    static const c10::Symbol others[] = {aten::conv1d, aten::conv3d, aten::linear,
                                         aten::conv_transpose2d, aten::conv_transpose3d};
    return is_convolution(node) || std::ranges::find(others, node->kind()) != std::end(others);
}

} // namespace

std::optional<at::Tensor> resolve_weight(Value *value, const torch::jit::Module &module) {
    auto weight = resolve(value, module);
    return weight && weight->isTensor() ? std::optional(weight->toTensor()) : std::nullopt;
}

void inspect_first_layer(const torch::jit::Module &module, engine_facts &facts) {
    facts.conv_channels = 0;
    facts.input_dtype = DT_COUNT;
    auto graph = module.get_method("forward").graph()->copy();
    torch::jit::ConstantPropagationImmutableTypes(graph);
    std::vector<Node *> nodes;
    collect_nodes(graph->block(), nodes);
    for (Node *node : nodes) {
        if (node->kind() == c10::aten::embedding) return; // takes indices, not floats
        if (!has_weight(node)) continue;
        auto weight = resolve_weight(node->input(1), module);
        if (!weight) return;
        const at::Tensor &tensor = *weight;
        if (tensor.scalar_type() == at::kFloat) facts.input_dtype = DT_FLOAT32;
        if (tensor.scalar_type() == at::kDouble) facts.input_dtype = DT_FLOAT64;
        if (tensor.dim() == 4) facts.conv_channels = channels_taken(node, tensor);
        return;
    }
}

} // namespace saccade
