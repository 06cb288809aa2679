// Finds whether a request's values or shape can become indices. On a GPU one that is out of range
// is no exception but a device assert, which ends the process.
#include "runtime/torch/graph.hpp"

#include <algorithm>
#include <unordered_map>

namespace saccade {
namespace {

using torch::jit::Node;
using torch::jit::Value;

// How far a request decides a value, in rising order of risk.
enum class Control : uint8_t {
    none,
    clamped,  // the author's own guard, which a NaN passes
    sized,    // within the request's own shape: sizes, positions and masks
    verbatim, // the input's values
    computed,
};

bool keeps_values(const Node *node) {
    return is_one_of(node, {"to", "view", "reshape", "flatten", "squeeze", "unsqueeze", "permute",
                            "transpose", "contiguous", "clone", "detach", "__getitem__",
                            "TupleUnpack", "TupleIndex", "ListUnpack", "unchecked_cast"});
}

bool is_clamp(const Node *node) {
    auto given = [](const Value *bound) { return !bound->mustBeNone(); };
    return is_one_of(node, {"clamp", "clamp_", "clip", "remainder"}) &&
           std::ranges::all_of(node->inputs(), given);
}

bool follows_shape(const Node *node, size_t output) {
    if (is_one_of(node, {"topk", "sort", "max", "min", "max_pool2d_with_indices"}))
        return output == 1;
    if (is_one_of(node, {"where"})) return node->inputs().size() == 1;
    return is_one_of(node, {"argmax",   "argmin",    "argsort",    "nonzero",   "nonzero_numpy",
                            "size",     "numel",     "len",        "eq",        "ne",
                            "lt",       "le",        "gt",         "ge",        "isnan",
                            "isfinite", "ones_like", "zeros_like", "new_zeros", "new_ones"});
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
    engine_facts &facts;
    std::unordered_map<const Value *, Control> control;
    std::vector<Node *> lookups;

    Control strongest(c10::ArrayRef<Value *> values) {
        Control found = Control::none;
        for (Value *value : values) found = std::max(found, control[value]);
        return found;
    }

    void check_indices(Node *node) {
        Value *indices = index_argument(node);
        if (!indices || control[indices] <= Control::clamped) return;
        // What grows with the request can be indexed by its shape. A weight cannot.
        if (control[indices] == Control::sized && node->input(0) != indices &&
            control[node->input(0)] != Control::none)
            return;
        bool checkable =
            control[indices] == Control::verbatim && node->kind() == c10::aten::embedding;
        if (checkable && resolve_weight(node->input(0), module))
            lookups.push_back(node);
        else
            facts.unchecked_indices = true;
    }

    Control control_of(Node *node, size_t output, Control inputs) {
        if (inputs == Control::none || is_one_of(node, {"device", "is_cuda", "dtype", "dim"}))
            return Control::none;
        if (is_clamp(node)) return Control::clamped;
        if (follows_shape(node, output)) return Control::sized;
        // An entry that a request picks from a list is not the request's own.
        if (!keeps_values(node) ||
            (is_one_of(node, {"__getitem__"}) && control[node->input(1)] != Control::none))
            return inputs == Control::verbatim ? Control::computed : inputs;
        // A cast after a clamp shows that the clamp was of floats.
        Control source = control[node->input(0)];
        return source == Control::clamped && is_one_of(node, {"to"}) ? Control::computed : source;
    }

    void visit(Node *node) {
        check_indices(node);
        Control inputs = strongest(node->inputs());
        for (torch::jit::Block *inner : node->blocks()) {
            for (Value *carried : inner->inputs()) control[carried] = control_of(node, 0, inputs);
            for (Node *step : inner->nodes()) visit(step);
            inputs = std::max(inputs, strongest(inner->outputs()));
        }
        for (size_t i = 0; i < node->outputs().size(); i++)
            control[node->output(i)] = control_of(node, i, inputs);
        // What was written in place is later read under its old name.
        if (writes_in_place(node)) control[node->input(0)] = control_of(node, 0, inputs);
    }
};

} // namespace

std::vector<Node *> inspect_indices(const torch::jit::Module &module, torch::jit::Graph &graph,
                                    engine_facts &facts) {
    Tracer tracer{module, facts};
    for (Value *input : graph.inputs().slice(1)) tracer.control[input] = Control::verbatim;
    for (Node *node : graph.nodes()) tracer.visit(node);
    return std::move(tracer.lookups);
}

} // namespace saccade
