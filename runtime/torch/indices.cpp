// Finds the embeddings that look up an input's own values. A request's indices can then be checked
// before it is queued, with a message that gives their range.
#include "runtime/torch/graph.hpp"

#include <unordered_set>

namespace saccade {
namespace {

using torch::jit::Node;
using torch::jit::Value;

bool keeps_values(const Node *node) {
    return is_one_of(node, {"to", "view", "reshape", "flatten", "squeeze", "unsqueeze", "permute",
                            "transpose", "contiguous", "clone", "detach", "__getitem__",
                            "TupleUnpack", "TupleIndex", "ListUnpack", "unchecked_cast"});
}

} // namespace

std::vector<Node *> find_lookups(const torch::jit::Module &module, torch::jit::Graph &graph) {
    std::unordered_set<const Value *> verbatim(graph.inputs().begin() + 1, graph.inputs().end());
    std::vector<Node *> nodes;
    std::vector<Node *> lookups;
    collect_nodes(graph.block(), nodes);
    for (Node *node : nodes) {
        if (node->kind() == c10::aten::embedding && verbatim.contains(node->input(1)) &&
            resolve_weight(node->input(0), module))
            lookups.push_back(node);
        if (keeps_values(node) && verbatim.contains(node->input(0)))
            verbatim.insert(node->outputs().begin(), node->outputs().end());
        // What was written in place is later read under its old name.
        if (writes_in_place(node)) verbatim.erase(node->input(0));
    }
    return lookups;
}

} // namespace saccade
