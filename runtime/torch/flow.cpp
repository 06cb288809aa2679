// Follows marks from a graph's inputs to the values that are computed from them.
#include "runtime/torch/graph.hpp"

namespace saccade {
namespace {

struct Propagator {
    const Marks &seeds;
    const FlowRule &rule;
    Marks marks;

    uint32_t union_of(c10::ArrayRef<torch::jit::Value *> values) {
        uint32_t all = 0;
        for (const torch::jit::Value *value : values) all |= marks[value];
        return all;
    }

    static bool raises(const torch::jit::Block *block) {
        return std::any_of(
            block->nodes().begin(), block->nodes().end(),
            [](const torch::jit::Node *node) { return node->kind() == c10::prim::RaiseException; });
    }

    // `decided` has the marks of the conditions under which the node runs.
    void visit(torch::jit::Node *node, uint32_t decided) {
        // A check that only throws decides nothing about an answer.
        bool only_checks =
            node->kind() == c10::prim::If && std::ranges::any_of(node->blocks(), raises);
        uint32_t inputs = only_checks ? 0 : union_of(node->inputs());
        uint32_t inner_decided = decided | inputs;
        for (torch::jit::Block *inner : node->blocks()) {
            for (const torch::jit::Value *carried : inner->inputs()) marks[carried] = inputs;
            for (torch::jit::Node *step : inner->nodes()) visit(step, inner_decided);
            inputs |= union_of(inner->outputs());
        }
        uint32_t result = reads_only_shape(node) ? 0 : rule(node, inputs);
        for (const torch::jit::Value *output : node->outputs())
            marks[output] = seeds.contains(output) ? seeds.at(output) : result;
        // What was written in place is later read under its old name.
        if (writes_in_place(node)) marks[node->input(0)] |= result | decided;
    }

    static bool reads_only_shape(const torch::jit::Node *node) {
        return is_one_of(node, {"size", "numel", "len", "dim", "device", "dtype", "is_cuda",
                                "__is__", "__isnot__"});
    }
};

} // namespace

Marks spread_marks(torch::jit::Graph &graph, const Marks &seeds, const FlowRule &rule) {
    Propagator propagator{seeds, rule, seeds};
    for (torch::jit::Node *node : graph.nodes()) propagator.visit(node, 0);
    return std::move(propagator.marks);
}

} // namespace saccade
