// Finds in a graph what would make an answer wrong without any error: training mode, sizes that
// tracing has fixed, and sums over the whole batch.
#include "runtime/torch/graph.hpp"

namespace saccade {
namespace {

using torch::jit::Node;
using torch::jit::Value;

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

constexpr int64_t computed_length = -2;

// The shape that the node gives its result, if it is told one.
std::vector<int64_t> shape_given(Node *node) {
    const c10::FunctionSchema *schema = node->maybeSchema();
    if (!schema || std::string_view(node->kind().toUnqualString()).starts_with("adaptive"))
        return {};
    for (const char *name : {"size", "shape", "output_size"}) {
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

bool is_upsampling(const Node *node) {
    return std::string_view(node->kind().toUnqualString()).find("upsample") !=
           std::string_view::npos;
}

bool is_number(const std::optional<c10::IValue> &value, int64_t number) {
    if (!value) return false;
    if (value->isTensor())
        return value->toTensor().defined() && value->toTensor().dim() == 0 &&
               value->toTensor().is_cpu() && value->toTensor().item().equal(number);
    return value->isScalar() && value->toScalar().equal(number);
}

// True if the example's sides, or those of a map made from it, stand in the graph as numbers.
bool names_sides(const std::vector<Node *> &nodes, int64_t height, int64_t width) {
    constexpr int64_t least_telling_side = 4;
    bool met_weights = false;
    bool cuts_rows = false;
    for (Node *node : nodes) {
        met_weights = met_weights || has_weight(node);
        std::vector<int64_t> shape = shape_given(node);
        if (shape.size() >= 2 && shape.back() > 0 && shape[shape.size() - 2] > 0) {
            // A model that first scales its input to one size takes any.
            if (is_upsampling(node) && !met_weights && std::ranges::any_of(nodes, has_weight))
                return false;
            for (int64_t stride = 1; std::min(height, width) / stride >= least_telling_side;
                 stride *= 2)
                if (shape.back() == width / stride && shape[shape.size() - 2] == height / stride)
                    return true;
        }
        if (is_one_of(node, {"div", "div_"}) &&
            is_number(torch::jit::toIValue(node->input(1)), height * width) && height * width > 256)
            return true;
        if (node->kind() != c10::aten::slice) continue;
        auto end = constant_argument(node, "end");
        if (cuts_rows && is_number(end, width) && is_number(constant_argument(node, "dim"), 3))
            return true;
        cuts_rows = is_number(end, height) && is_number(constant_argument(node, "dim"), 2);
    }
    return false;
}

void fix_traced_sizes(const std::vector<Node *> &nodes, engine_facts &facts) {
    for (input_spec &spec : std::span(facts.inputs, facts.input_count)) {
        if (spec.rank != 3 || !names_sides(nodes, spec.axes[1].example, spec.axes[2].example))
            continue;
        spec.shape_checked = true;
        for (auto &axis : std::span(spec.axes, spec.rank)) axis.low = axis.high = axis.example;
        remark(facts, c10::str("the size of ", spec.name, ", ", spec.axes[2].example, "x",
                               spec.axes[1].example,
                               ", is traced in, so others are refused; if they are right too, give "
                               "\"inputs\" a \"shape\" with -1 in the manifest"));
    }
}

bool reduces_everything(Node *node) {
    if (!is_one_of(node, {"min",           "max",
                          "amin",          "amax",
                          "aminmax",       "sum",
                          "mean",          "median",
                          "std",           "var",
                          "std_mean",      "var_mean",
                          "norm",          "linalg_vector_norm",
                          "linalg_norm",   "quantile",
                          "any",           "all",
                          "count_nonzero", "prod"}) ||
        node->inputs().empty() || !node->input(0)->type()->cast<c10::TensorType>())
        return false;
    const c10::FunctionSchema *schema = node->maybeSchema();
    if (!schema || schema->argumentIndexWithName("other")) return false;
    auto axes = constant_argument(node, "dim");
    return !schema->argumentIndexWithName("dim") ||
           (axes && (axes->isNone() || (axes->isList() && axes->toListRef().empty())));
}

// Comparing a batch with single items misses what depends on the values, as `if x.max() > 1` does.
void find_mixing(torch::jit::Graph &graph, const Marks &inputs, engine_facts &facts) {
    constexpr uint32_t whole_batch = 1;
    constexpr uint32_t mixed = 2;
    Marks seeds;
    for (const auto &[value, mark] : inputs)
        seeds[value] = mark && !value->type()->cast<c10::ListType>() ? whole_batch : 0;
    std::string culprit;
    Marks marks = spread_marks(graph, seeds, [&](Node *node, uint32_t from) {
        bool picks_items = is_one_of(node, {"select", "unbind", "split", "chunk", "narrow"}) &&
                           is_number(constant_argument(node, "dim"), 0);
        bool slices_items = is_one_of(node, {"slice"}) &&
                            is_number(constant_argument(node, "dim"), 0) &&
                            !constant_argument(node, "start");
        bool picks_one =
            picks_items && seeds.contains(node->input(0)) && constant_argument(node, "index");
        if ((from & whole_batch) && (picks_one || reduces_everything(node))) {
            if (culprit.empty())
                culprit = picks_one ? "reads one item of the batch by its number"
                                    : c10::str("takes ", node->kind().toUnqualString(),
                                               "() over the whole batch");
            return mixed;
        }
        return picks_items || slices_items ? from & ~whole_batch : from;
    });
    if (std::ranges::none_of(graph.outputs(),
                             [&](const Value *output) { return marks[output] & mixed; }))
        return;
    facts.max_batch = 1;
    set_text(facts.why_unbatched, "it " + culprit);
}

} // namespace

Habits inspect_habits(const torch::jit::Module &module, torch::jit::Graph &graph,
                      const Signature &signature, engine_facts &facts) {
    // Not inside branches, which a scripted model's own training flag may guard.
    for (Node *node : graph.nodes())
        if (is_training(node))
            throw BadModel(c10::str(
                "its ", node->kind().toUnqualString(),
                " is fixed in training mode, so its answers would be wrong; call eval() on the "
                "model before tracing it, and give F.dropout training=self.training"));
    std::vector<Node *> nodes;
    collect_nodes(graph.block(), nodes);
    Habits habits = {signature.example_batch};
    for (Node *node : nodes) {
        habits.writes_its_state |=
            node->kind() == c10::prim::SetAttr ||
            (writes_in_place(node) && is_part_of_module(node->input(0), module));
        habits.selects_by_value |=
            is_one_of(node, {"nonzero", "nonzero_numpy", "argwhere", "where", "masked_select",
                             "index", "_unique2", "unique_dim", "nms"});
        std::vector<int64_t> shape = shape_given(node);
        if (shape.size() < 2 || is_upsampling(node)) continue;
        habits.names_batch |= habits.example_batch > 1 && shape[0] == habits.example_batch;
        habits.folds_into_batch |= shape[0] == -1;
    }
    if (habits.names_batch) facts.max_batch = habits.example_batch;
    fix_traced_sizes(nodes, facts);
    find_mixing(graph, signature.seeds, facts);
    return habits;
}

} // namespace saccade
