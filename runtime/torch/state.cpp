#include "runtime/torch/state.hpp"

namespace saccade {
namespace {

using torch::jit::Node;
using torch::jit::Value;

// Adds the module's attributes and constants that the value is, or is a part or a view of.
void collect_sources(Value *value, const torch::jit::Module &module, std::vector<Node *> &sources) {
    Node *node = value->node();
    const c10::FunctionSchema *schema = node->maybeSchema();
    bool is_view = schema && !schema->returns().empty() && schema->returns()[0].alias_info();
    if (auto known = resolve_constant(value, module)) {
        // A local variable may start as None.
        if (node->kind() != c10::prim::Constant || !known->isNone()) sources.push_back(node);
    } else if (node->kind() == c10::prim::If) {
        for (torch::jit::Block *branch : node->blocks())
            collect_sources(branch->outputs()[value->offset()], module, sources);
    } else if (!node->inputs().empty() &&
               (is_view || is_one_of(node, {"unchecked_cast", "TupleUnpack", "TupleIndex",
                                            "ListUnpack", "GetAttr"}))) {
        collect_sources(node->input(0), module, sources);
    }
}

// The nodes that name what this one writes of the module.
std::vector<Node *> written_by(Node *node, const torch::jit::Module &module) {
    if (node->kind() == c10::prim::SetAttr) return {node};
    std::vector<Node *> sources;
    if (!writes_in_place(node)) return sources;
    const std::vector<c10::Argument> &arguments = node->schema().arguments();
    for (size_t i = 0; i < std::min(arguments.size(), node->inputs().size()); i++)
        if (arguments[i].alias_info() && arguments[i].alias_info()->isWrite())
            collect_sources(node->input(i), module, sources);
    return sources;
}

} // namespace

bool writes_state(Node *node, const torch::jit::Module &module) {
    return !written_by(node, module).empty();
}

SavedState::SavedState(const torch::jit::Module &module) {
    std::vector<Node *> nodes;
    collect_nodes(module.get_method("forward").graph()->block(), nodes);
    for (Node *node : nodes)
        for (Node *access : written_by(node, module)) save(access, module);
}

void SavedState::save(Node *access, const torch::jit::Module &module) {
    if (access->kind() != c10::prim::GetAttr && access->kind() != c10::prim::SetAttr) return;
    auto owner = resolve_constant(access->input(0), module);
    if (!owner || !owner->isObject()) return;
    Attribute attribute = {owner->toObject(), access->s(c10::attr::name)};
    if (std::ranges::any_of(attributes_, [&](const Attribute &other) {
            return other.owner == attribute.owner && other.name == attribute.name;
        }))
        return;
    attribute.value = attribute.owner->getAttr(attribute.name).deepcopy();
    attributes_.push_back(std::move(attribute));
}

void SavedState::restore() const {
    for (const auto &[owner, name, value] : attributes_) owner->setAttr(name, value.deepcopy());
}

} // namespace saccade
