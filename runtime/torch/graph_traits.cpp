// Finds in a graph what would make an answer wrong without any error.
#include "runtime/torch/literals.hpp"
#include "runtime/torch/state.hpp"

namespace saccade {
namespace {

using torch::jit::Node;

bool is_on(Node *node, const char *name) {
    auto flag = constant_argument(node, name);
    return flag && flag->isBool() && flag->toBool();
}

bool is_above_zero(Node *node, const char *name) {
    auto number = constant_argument(node, name);
    return number && number->isDouble() && number->toDouble() > 0;
}

bool is_training(Node *node) {
    if (is_one_of(node, {"batch_norm", "instance_norm"}))
        return (is_on(node, "training") || is_on(node, "use_input_stats")) &&
               !node->input(3)->mustBeNone();
    if (is_one_of(node, {"bernoulli_"})) return is_above_zero(node, "p");
    if (is_one_of(node, {"rrelu", "rrelu_"})) return is_on(node, "training");
    return is_above_zero(node, "dropout_p") ||
           (is_on(node, "train") && (is_above_zero(node, "p") || is_above_zero(node, "dropout")));
}

void check_mode(const std::vector<Node *> &nodes, bool traced_in_training, engine_facts &facts) {
    for (Node *node : nodes)
        if (is_training(node) ||
            (traced_in_training && is_one_of(node, {"rand", "rand_like", "bernoulli"})))
            throw BadModel(c10::str(
                "its ", node->kind().toUnqualString(),
                " is fixed in training mode, so its answers would be wrong; call eval() on the "
                "model before tracing it, and give F.dropout training=self.training"));
    if (traced_in_training)
        remark(facts, "it was traced in training mode; if its code reads self.training, call "
                      "eval() and trace it again");
}

// A second use may change the value in place, and a layer with no bias may be a sum or a blur.
bool ends_in_layer(const torch::jit::Value *value) {
    while (value->uses().size() == 1 &&
           (name_has(value->node(), "upsample") ||
            is_one_of(value->node(), {"view", "reshape", "flatten", "squeeze", "unsqueeze",
                                      "contiguous", "mean", "adaptive_avg_pool2d"})))
        value = value->node()->input(0);
    const Node *node = value->node();
    if (value->uses().size() != 1) return false;
    if (is_one_of(node, {"TupleConstruct", "ListConstruct", "DictConstruct"}))
        return std::all_of(node->inputs().begin(), node->inputs().end(), [](const auto *part) {
            return part->type()->kind() == c10::TypeKind::StringType || ends_in_layer(part);
        });
    return node->kind().is_aten() &&
           is_one_of(node, {"linear", "conv2d", "conv_transpose2d", "_convolution"}) &&
           !node->input(2)->mustBeNone();
}

} // namespace

GraphTraits inspect_traits(const torch::jit::Module &module, torch::jit::Graph &graph,
                           const Signature &signature, bool saved_in_training,
                           engine_facts &facts) {
    std::vector<Node *> nodes;
    collect_nodes(graph.block(), nodes);
    GraphTraits traits = {signature.example_batch};
    check_mode(nodes, saved_in_training && traits.example_batch > 0, facts);
    for (Node *node : nodes) {
        traits.writes_its_state |= writes_state(node, module);
        facts.sorts |= is_one_of(node, {"topk", "sort", "argsort", "kthvalue"});
        std::vector<int64_t> shape = shape_given(node);
        if (shape.size() < 2 || name_has(node, "upsample") || name_has(node, "adaptive")) continue;
        if (traits.example_batch > 1 && shape[0] == traits.example_batch)
            facts.max_batch = shape[0];
        traits.folds_into_batch |= shape[0] == -1;
    }
    traits.why_unservable = why_outputs_are_unservable(graph);
    facts.hints.ends_in_layer = ends_in_layer(graph.outputs()[0]);
    int64_t example_named = facts.max_batch;
    fix_traced_sizes(nodes, facts);
    inspect_batch_use(graph, signature.seeds, traits, facts);
    if (traits.example_batch > 0) traits.named_batch = example_named;
    const input_spec &first = facts.inputs[0];
    traits.has_one_in_second_axis = traits.example_batch > 1 && first.rank == 2 &&
                                    first.axes[0].example == 1 && first.conv_channels == 0;
    return traits;
}

} // namespace saccade
