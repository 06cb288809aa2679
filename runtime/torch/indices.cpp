// Finds whether a request's values can become indices. On a GPU one that is out of range is no
// exception but a device assert, which ends the process.
#include "runtime/torch/graph.hpp"

#include <algorithm>
#include <unordered_map>

namespace saccade {
namespace {

using torch::jit::Node;
using torch::jit::Value;

// How far a request decides a value.
enum class Control : uint8_t { none, verbatim, computed };

bool is_one_of(const Node *node, std::initializer_list<std::string_view> names) {
    return std::ranges::find(names, node->kind().toUnqualString()) != names.end();
}

bool keeps_values(const Node *node) {
    return is_one_of(node, {"to", "view", "reshape", "flatten", "squeeze", "unsqueeze", "permute",
                            "transpose", "contiguous", "clone", "detach"});
}

// Positions, masks and sizes are in range whatever the data is. A clamp is the author's own guard.
bool is_in_range(const Node *node, size_t output) {
    if (is_one_of(node, {"topk", "sort", "max", "min", "max_pool2d_with_indices"}))
        return output == 1;
    if (is_one_of(node, {"where"})) return node->inputs().size() == 1;
    return is_one_of(node, {"argmax",    "argmin",   "argsort",   "nonzero",   "nonzero_numpy",
                            "size",      "dim",      "numel",     "len",       "device",
                            "dtype",     "eq",       "ne",        "lt",        "le",
                            "gt",        "ge",       "isnan",     "isfinite",  "clamp",
                            "clamp_",    "clip",     "remainder", "ones_like", "zeros_like",
                            "new_zeros", "new_ones", "new_full",  "full_like"});
}

// The argument that holds indices, if the operator has one.
Value *index_argument(Node *node) {
    if (is_one_of(node, {"one_hot"})) return node->input(0);
    const c10::FunctionSchema *schema = node->maybeSchema();
    for (const char *name : {"index", "indices"}) {
        auto position = schema ? schema->argumentIndexWithName(name) : std::nullopt;
        // A plain integer is checked on the host.
        if (position && node->input(*position)->type()->kind() != c10::TypeKind::IntType)
            return node->input(*position);
    }
    return nullptr;
}

struct Tracer {
    const torch::jit::Module &module;
    std::unordered_map<const Value *, Control> control;
    int64_t limit = 0;

    bool any_controlled(c10::ArrayRef<Value *> values) {
        return std::ranges::any_of(values,
                                   [&](Value *value) { return control[value] != Control::none; });
    }

    void check_indices(Node *node) {
        Value *indices = index_argument(node);
        if (!indices || control[indices] == Control::none) return;
        bool checkable =
            control[indices] == Control::verbatim && node->kind() == c10::aten::embedding;
        auto table = checkable ? resolve_weight(node->input(0), module) : std::nullopt;
        int64_t rows = table ? table->size(0) : int64_t{INDEX_UNBOUNDED};
        limit = limit == 0 ? rows : std::min(limit, rows);
    }

    void visit(Node *node) {
        check_indices(node);
        bool controlled = any_controlled(node->inputs());
        for (torch::jit::Block *inner : node->blocks()) {
            // The first is a loop's counter.
            for (size_t i = 1; controlled && i < inner->inputs().size(); i++)
                control[inner->inputs()[i]] = Control::computed;
            for (Node *step : inner->nodes()) visit(step);
            controlled = controlled || any_controlled(inner->outputs());
        }
        for (size_t i = 0; controlled && i < node->outputs().size(); i++) {
            if (is_in_range(node, i)) continue;
            control[node->output(i)] =
                keeps_values(node) ? control[node->input(0)] : Control::computed;
        }
        // What was written in place is later read under its old name.
        const c10::FunctionSchema *schema = node->maybeSchema();
        if (schema && schema->is_mutable() && any_controlled(node->outputs()))
            control[node->input(0)] = Control::computed;
    }
};

} // namespace

int64_t find_index_limit(const torch::jit::Module &module) {
    auto graph = module.get_method("forward").graph();
    Tracer tracer{module, {{graph->inputs()[1], Control::verbatim}}};
    for (Node *node : graph->nodes()) tracer.visit(node);
    return tracer.limit;
}

} // namespace saccade
