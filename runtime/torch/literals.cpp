#include "runtime/torch/literals.hpp"

#include <torch/csrc/jit/passes/constant_propagation.h>

#include <set>

namespace saccade {

using torch::jit::Node;
using torch::jit::Value;

std::vector<int64_t> lengths_given(Node *node, std::initializer_list<const char *> names) {
    const c10::FunctionSchema *schema = node->maybeSchema();
    if (!schema) return {};
    for (const char *name : names) {
        auto position = schema->argumentIndexWithName(name);
        if (!position) continue;
        Value *list = node->input(*position);
        if (auto whole = torch::jit::toIValue(list))
            return whole->isIntList() ? whole->toIntVector() : std::vector<int64_t>();
        if (list->node()->kind() != c10::prim::ListConstruct) return {};
        std::vector<int64_t> shape;
        for (Value *length : list->node()->inputs())
            shape.push_back(torch::jit::constant_as<int64_t>(length).value_or(computed_length));
        return shape;
    }
    return {};
}

bool is_number(const std::optional<c10::IValue> &value, int64_t number) {
    if (!value) return false;
    if (value->isTensor())
        return value->toTensor().defined() && value->toTensor().dim() == 0 &&
               value->toTensor().is_cpu() && value->toTensor().item().equal(number);
    return value->isScalar() && value->toScalar().equal(number);
}

void fold_settings(const torch::jit::Module &module, std::shared_ptr<torch::jit::Graph> &graph) {
    std::vector<Node *> nodes;
    collect_nodes(graph->block(), nodes);
    std::set<std::string> written;
    for (Node *node : nodes)
        if (node->kind() == c10::prim::SetAttr) written.insert(node->s(c10::attr::name));
    for (Node *node : nodes) {
        if (node->kind() != c10::prim::GetAttr || written.contains(node->s(c10::attr::name)))
            continue;
        auto value = resolve_constant(node->output(), module);
        if (!value || !value->isScalar() || !node->output()->type()->isSubtypeOf(*value->type()))
            continue;
        torch::jit::WithInsertPoint before(node);
        node->output()->replaceAllUsesWith(graph->insertConstant(*value));
    }
    torch::jit::ConstantPropagationImmutableTypes(graph);
}

} // namespace saccade
