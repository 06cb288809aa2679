#include "runtime/torch/loop_limit.hpp"

#include <torch/library.h>

namespace saccade {
namespace {

constexpr int64_t max_steps = 4096;
thread_local int64_t steps_left = INT64_MAX;

void take_steps(int64_t count) {
    TORCH_CHECK(count <= steps_left, "with these arguments its loops would take more than ",
                max_steps, " steps");
    steps_left -= std::max<int64_t>(count, 0);
}

TORCH_LIBRARY_FRAGMENT(saccade, library) {
    // Conservative, or it would be removed as dead code.
    library.def(torch::schema("take_steps(int count) -> ()", c10::AliasAnalysisKind::CONSERVATIVE),
                take_steps);
}

// With no count, it is one step.
void take_steps_before(torch::jit::Node *node, torch::jit::Value *count) {
    torch::jit::Graph &graph = *node->owningGraph();
    torch::jit::WithInsertPoint before(node);
    graph.insertNode(graph.create(c10::Symbol::fromQualString("saccade::take_steps"),
                                  {count ? count : graph.insertConstant(1)}, 0));
}

} // namespace

void count_steps(torch::jit::Graph &graph, const Marks &numbers) {
    if (numbers.empty()) return;
    Marks marks =
        spread_marks(graph, numbers, [](torch::jit::Node *, uint32_t from) { return from; });
    std::vector<torch::jit::Node *> nodes;
    collect_nodes(graph.block(), nodes);
    for (torch::jit::Node *node : nodes) {
        if (node->kind() == c10::prim::Loop) {
            torch::jit::Block *body = node->blocks()[0];
            if (marks[node->input(1)] || marks[body->outputs()[0]])
                take_steps_before(body->return_node(), nullptr);
            else if (marks[node->input(0)])
                take_steps_before(node, node->input(0));
        } else if (is_one_of(node, {"mul", "mul_"}) &&
                   node->output()->type()->cast<c10::ListType>()) {
            for (torch::jit::Value *factor : node->inputs())
                if (marks[factor] && factor->type()->cast<c10::IntType>())
                    take_steps_before(node, factor);
        }
    }
}

void reset_steps(bool is_limited) {
    steps_left = is_limited ? max_steps : INT64_MAX;
}

} // namespace saccade
