// Swaps the kernels into a frozen graph. Layers that feed only one another become one operator.
#include "runtime/torch/conv_op.hpp"
#include "runtime/torch/map_ops.hpp"
#include "runtime/torch/methods.hpp"

#include <torch/csrc/jit/ir/alias_analysis.h>
#include <torch/csrc/jit/passes/dead_code_elimination.h>

#include <unordered_set>

namespace saccade {
namespace {

namespace aten = c10::aten;
namespace prim = c10::prim;
using torch::jit::Graph;
using torch::jit::Node;
using torch::jit::Value;

struct Chain {
    std::vector<Node *> nodes;
    std::vector<at::Tensor> filters;
    Layer last;
};

// Whether a residual that is read where the chain starts is still the same where it ends.
bool is_undisturbed(const Chain &chain, Node *next) {
    for (size_t i = 0; i < chain.nodes.size(); i++)
        if (may_write_between(chain.nodes[i],
                              i + 1 < chain.nodes.size() ? chain.nodes[i + 1] : next))
            return false;
    return true;
}

Chain find_chain(Node *start, const Packer &pack) {
    Chain chain;
    for (Node *node = start; node && chain.filters.size() < CONV_MAX_CHAIN;) {
        auto layer = match_layer(node, start);
        if (!layer || (layer->residual && !is_undisturbed(chain, node)) ||
            (node != start &&
             (layer->is_linear() || layer->shape.in_channels != chain.last.shape.out_channels)))
            break;
        at::Tensor filter = pack(*layer, chain.filters);
        if (!filter.defined()) break;
        chain.nodes.insert(chain.nodes.end(), layer->nodes.begin(), layer->nodes.end());
        chain.filters.push_back(filter);
        chain.last = *layer;
        node = layer->residual || layer->spreads() || layer->is_linear() ? nullptr
                                                                         : sole_reader(*layer);
    }
    return chain;
}

bool is_only_returned(Value *value) {
    return std::ranges::all_of(value->uses(), [&](const torch::jit::Use &use) {
        c10::Symbol kind = use.user->kind();
        if (kind == prim::TupleConstruct || kind == prim::DictConstruct ||
            kind == prim::ListConstruct)
            return is_only_returned(use.user->output());
        return use.user == value->owningGraph()->return_node();
    });
}

// The new node takes the first convolution's place, so it reads its input at the same moment.
void replace(Graph &graph, const Chain &chain) {
    const Layer &last = chain.last;
    torch::jit::WithInsertPoint guard(chain.nodes.front());
    Node *fused = insert_operator(
        graph, last.is_linear() ? linear_op_name : conv_op_name,
        {chain.nodes.front()->input(0), graph.insertConstant(chain.filters),
         last.residual ? last.residual : graph.insertConstant({}), graph.insertConstant(false)});
    if (last.spreads())
        fused = insert_operator(graph, spread_op_name,
                                {fused->output(), graph.insertConstant(last.patch[0]),
                                 graph.insertConstant(last.patch[1])});
    replace_nodes(chain.nodes, fused);
}

// These may be computed after the graph has returned, since nothing changes what they read.
void mark_outputs(Graph &graph) {
    for (Node *node : graph.nodes()) {
        if (node->kind() != c10::Symbol::fromQualString(conv_op_name) ||
            !is_only_returned(node->output()) || may_write_between(node, graph.return_node()))
            continue;
        torch::jit::WithInsertPoint guard(node);
        node->replaceInput(node->inputs().size() - 1, graph.insertConstant(true));
    }
}

void swap_other_operators(Graph &graph, tier tier) {
    std::vector<Node *> nodes;
    collect_nodes(graph.block(), nodes);
    for (Node *node : nodes) {
        const c10::FunctionSchema *schema = node->maybeSchema();
        const auto *swap = std::ranges::find_if(operator_swaps, [&](const OperatorSwap &one) {
            return schema && schema->name() == one.name && schema->overload_name() == one.overload;
        });
        if (swap == operator_swaps.end()) continue;
        torch::jit::WithInsertPoint guard(node);
        std::vector<Value *> arguments = node->inputs().vec();
        arguments.push_back(graph.insertConstant(static_cast<int64_t>(tier)));
        node->output()->replaceAllUsesWith(
            insert_operator(graph, swap->replacement, arguments)->output());
        node->destroy();
    }
}

} // namespace

Node *insert_operator(Graph &graph, const char *name, at::ArrayRef<Value *> arguments) {
    return insert_call(graph, name, arguments, c10::TensorType::get())->node();
}

void replace_nodes(const std::vector<Node *> &nodes, Node *replacement) {
    for (Node *node : nodes) node->output()->replaceAllUsesWith(replacement->output());
    for (Node *node : nodes) node->destroy();
}

// Channels-last strides spread to later tensors, and view refuses them. reshape copies instead,
// which is the same thing unless someone writes to the tensor afterwards.
void loosen_views(const std::shared_ptr<Graph> &graph) {
    std::vector<Node *> nodes;
    collect_nodes(graph->block(), nodes);
    std::vector<Node *> views;
    torch::jit::AliasDb aliases(graph);
    for (Node *node : nodes) {
        if (!node->matches("aten::view(Tensor self, int[] size) -> Tensor")) continue;
        auto writes_later = [&](Node *other) {
            return other->isAfter(node) && aliases.writesToAlias(other, {node->output()});
        };
        if (std::ranges::none_of(nodes, writes_later)) views.push_back(node);
    }
    for (Node *view : views) {
        view->replaceWithNewSymbol(aten::reshape);
        view->destroy();
    }
}

int swap_layers(Graph &graph, const Packer &pack) {
    std::vector<Node *> nodes;
    collect_nodes(graph.block(), nodes);
    int swapped = 0;
    std::unordered_set<const Node *> gone;
    for (Node *node : nodes) {
        Chain chain = gone.contains(node) ? Chain() : find_chain(node, pack);
        if (chain.filters.empty()) continue;
        swapped += static_cast<int>(chain.filters.size());
        gone.insert(chain.nodes.begin(), chain.nodes.end());
        replace(graph, chain);
    }
    return swapped;
}

int swap_cpu_kernels(const std::shared_ptr<Graph> &graph, torch::jit::Stack example,
                     const engine_tuning &tuning) {
    std::vector<Node *> nodes;
    collect_nodes(graph->block(), nodes);
    if (std::ranges::none_of(nodes, may_start_layer)) return 0;
    MethodChooser chooser(*graph, std::move(example), tuning);
    loosen_views(graph);
    int swapped = swap_layers(*graph, [&](const Layer &layer, at::TensorList /*earlier*/) {
        Method method = chooser.choose(layer);
        return method ? pack_for_cpu(layer, tuning.tier, *method) : at::Tensor();
    });
    swap_other_operators(*graph, tuning.tier);
    torch::jit::EliminateDeadCode(graph);
    mark_outputs(*graph);
    return swapped;
}

} // namespace saccade
