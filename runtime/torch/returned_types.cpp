// Finds a value that no reply could hold among those that a graph returns, without running it.
#include "runtime/torch/graph.hpp"

namespace saccade {
namespace {

// What Any holds shows only when it runs.
c10::TypePtr unservable_part(const c10::TypePtr &type) {
    using c10::TypeKind;
    switch (type->kind()) {
    case TypeKind::TensorType:
    case TypeKind::FloatType:
    case TypeKind::IntType:
    case TypeKind::BoolType:
    case TypeKind::NumberType:
    case TypeKind::NoneType:
    case TypeKind::AnyType: return nullptr;
    case TypeKind::DictType: return unservable_part(type->containedType(1));
    case TypeKind::TupleType:
    case TypeKind::ListType:
    case TypeKind::OptionalType:
    case TypeKind::UnionType:
        for (const c10::TypePtr &member : type->containedTypes())
            if (c10::TypePtr found = unservable_part(member)) return found;
        return nullptr;
    default: return type;
    }
}

// A container's entries have their own types, where it is declared to hold Any.
c10::TypePtr unservable_part(const torch::jit::Value *value) {
    const torch::jit::Node *node = value->node();
    bool has_keys = node->kind() == c10::prim::DictConstruct;
    if (has_keys || is_one_of(node, {"TupleConstruct", "ListConstruct"}))
        for (size_t i = has_keys ? 1 : 0; i < node->inputs().size(); i += has_keys ? 2 : 1)
            if (c10::TypePtr found = unservable_part(node->inputs()[i])) return found;
    for (const torch::jit::Use &use : value->uses())
        if (is_one_of(use.user, {"append", "_set_item"}) && use.offset == 0)
            if (c10::TypePtr found = unservable_part(use.user->inputs().back()->type()))
                return found;
    return unservable_part(value->type());
}

} // namespace

std::string why_outputs_are_unservable(const torch::jit::Graph &graph) {
    const torch::jit::Value *returned = graph.outputs()[0];
    if (returned->type()->cast<c10::NoneType>()) return "it returns no tensor";
    c10::TypePtr part = unservable_part(returned);
    if (!part) return "";
    return c10::str("it returns a ",
                    part->cast<c10::StringType>() ? "string" : part->annotation_str(),
                    part == returned->type() ? "" : " in its " + returned->type()->annotation_str(),
                    ", not a tensor or a number; wrap it in a module that leaves "
                    "that out, and put any class names in the manifest's \"labels\"");
}

} // namespace saccade
