// Follows the batch through a graph, to find what crosses from one item to another.
#include "runtime/torch/literals.hpp"

namespace saccade {
namespace {

using torch::jit::Node;
using torch::jit::Value;

constexpr uint32_t request_values = 1;
constexpr uint32_t whole_batch = 2;
constexpr uint32_t batch_first = 4; // and the batch is still its first axis
constexpr uint32_t mixed = 8;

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

// Dynamic quantization takes its scale from the least and the largest value.
bool quantizes_by_range(Node *node) {
    if (is_quantized_operator(node)) return name_has(node, "dynamic") && !name_has(node, "fp16");
    return is_one_of(node, {"quantize_per_tensor_dynamic", "_choose_qparams_per_tensor"});
}

struct BatchUse {
    const Marks &seeds;
    GraphTraits &traits;
    std::string culprit;

    void note_mixing(const std::string &how) {
        if (culprit.empty()) culprit = how;
    }

    void note_traits(Node *node, uint32_t from) {
        traits.decides_by_value |=
            is_one_of(node, {"nonzero", "nonzero_numpy", "argwhere", "masked_select", "index",
                             "_unique2", "unique_dim", "unique_consecutive", "bincount", "nms",
                             "Bool", "Int", "Float", "item"}) ||
            (is_one_of(node, {"where"}) && node->inputs().size() == 1);
        if (!(from & batch_first)) return;
        auto takes_batch_first = constant_argument(node, "batch_first");
        if (is_one_of(node, {"gru", "lstm", "rnn_tanh", "rnn_relu"}) && takes_batch_first &&
            !takes_batch_first->toBool())
            traits.runs_along_first_axis = true;
        if (traits.named_batch > 0) return;
        std::vector<int64_t> shape = shape_given(node);
        if (is_one_of(node, {"view", "reshape"}) && shape.size() > 1 && shape[0] > 1)
            traits.named_batch = shape[0];
        if (is_one_of(node, {"unbind"}) && is_number(constant_argument(node, "dim"), 0))
            for (const torch::jit::Use &use : node->output()->uses())
                if (is_one_of(use.user, {"ListUnpack"}))
                    traits.named_batch = static_cast<int64_t>(use.user->outputs().size());
    }

    uint32_t marks_after(Node *node, uint32_t from) {
        if (from) note_traits(node, from);
        bool on_first_axis = is_number(constant_argument(node, "dim"), 0);
        bool picks =
            on_first_axis && is_one_of(node, {"select", "unbind", "split", "chunk", "narrow"});
        if ((from & whole_batch) && reduces_everything(node)) {
            note_mixing(
                c10::str("takes ", node->kind().toUnqualString(), "() over the whole batch"));
            return request_values | mixed;
        }
        if ((from & whole_batch) && quantizes_by_range(node)) {
            note_mixing("quantizes dynamically, by the range of the whole batch");
            return request_values | mixed;
        }
        if ((from & whole_batch) && picks && seeds.contains(node->input(0)) &&
            constant_argument(node, "index")) {
            note_mixing("reads one item of the batch by its number");
            return request_values | mixed;
        }
        if (picks ||
            (on_first_axis && is_one_of(node, {"slice"}) && !constant_argument(node, "start")))
            return from & ~(whole_batch | batch_first);
        bool moves_axes =
            is_one_of(node, {"permute", "transpose", "t", "movedim", "swapaxes", "einsum", "stack",
                             "unsqueeze", "view", "reshape", "flatten"});
        return moves_axes ? from & ~batch_first : from;
    }
};

} // namespace

void inspect_batch_use(torch::jit::Graph &graph, const Marks &inputs, GraphTraits &traits,
                       engine_facts &facts) {
    Marks seeds;
    for (const auto &[value, mark] : inputs)
        seeds[value] = !mark ? 0
                       : value->type()->cast<c10::ListType>()
                           ? request_values
                           : request_values | whole_batch | batch_first;
    BatchUse use{seeds, traits};
    Marks marks = spread_marks(
        graph, seeds, [&](Node *node, uint32_t from) { return use.marks_after(node, from); });
    // Comparing a batch with single items misses what depends on the values, as `if x.max() > 1`
    // does.
    if (std::ranges::none_of(graph.outputs(),
                             [&](const Value *output) { return marks[output] & mixed; }))
        return;
    facts.max_batch = 1;
    set_text(facts.why_unbatched, "it " + use.culprit);
}

} // namespace saccade
