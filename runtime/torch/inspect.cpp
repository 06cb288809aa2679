// Works out what a model takes from its graph, since only some traces keep an example.
#include "runtime/torch/literals.hpp"

#include <bit>

namespace saccade {
namespace {

using torch::jit::Node;
using torch::jit::Value;

// The model has changed the value's type itself.
constexpr uint32_t cast_mark = every_input_mark + 1;
// It has made one channel of several.
constexpr uint32_t recolor_mark = cast_mark << 1;

// It may have made more channels of fewer, as YOLOv5's first layer makes 12 of RGB.
constexpr uint32_t regroup_mark = recolor_mark << 1;

bool regroups(Node *node) {
    return is_one_of(node,
                     {"cat", "concat", "concatenate", "stack", "pixel_unshuffle", "reshape", "view",
                      "flatten", "unfold", "im2col", "repeat", "expand", "matmul", "einsum"});
}

// Only outside branches, since a model that asks how many channels there are takes gray too.
bool drops_color(Node *node) {
    auto axis = constant_argument(node, "dim");
    bool on_channels =
        is_number(axis, 1) || lengths_given(node, {"dim"}) == std::vector<int64_t>{1};
    if (!on_channels || node->owningBlock()->owningNode()) return false;
    auto first = constant_argument(node, is_one_of(node, {"select"}) ? "index" : "start");
    return is_one_of(node, {"sum", "mean"}) || is_number(first, 1) || is_number(first, 2);
}

int channels_taken(Node *convolution, const at::Tensor &weight) {
    auto transposed = constant_argument(convolution, "transposed");
    if (name_has(convolution, "conv_transpose") || (transposed && transposed->toBool()))
        return static_cast<int>(weight.size(0));
    auto groups = constant_argument(convolution, "groups");
    return static_cast<int>(weight.size(1) * (groups ? groups->toInt() : 1));
}

template <typename Action>
void for_each_input(engine_facts &facts, uint32_t marks, const Action &action) {
    for (int slot = 0; slot < facts.input_count; slot++)
        if (marks & 1U << slot) action(facts.inputs[slot]);
    if (marks & other_key_mark) action(facts.other_key);
}

// An input that meets others on its way may be a mask or a count, so its type stays open.
void learn_from_layer(Node *layer, const at::Tensor &weight, uint32_t marks, input_spec &spec) {
    bool alone = std::popcount(marks & (other_key_mark - 1)) == 1 && spec.slot != OTHER_KEY;
    if (weight.dim() >= 2) {
        spec.layer_rank = static_cast<int>(weight.dim());
        spec.layer_width = channels_taken(layer, weight);
    }
    if (alone && weight.dim() == 4) spec.conv_channels = spec.layer_width;
    spec.is_regrouped = marks & regroup_mark;
    if (spec.conv_channels == 1 && (marks & recolor_mark)) spec.conv_channels = 3;
    if (spec.dtype_known || !weight.is_floating_point()) return;
    set_type(spec, weight.scalar_type());
    if (marks & cast_mark) spec.half = HALF_NONE;
    spec.dtype_known = alone;
}

void learn_from_lookup(const at::Tensor &table, uint32_t marks, input_spec &spec) {
    if (spec.index_limit == 0 || table.size(0) < spec.index_limit) spec.index_limit = table.size(0);
    if (spec.dtype_known || (marks & cast_mark) || spec.slot == OTHER_KEY) return;
    set_type(spec, at::kLong);
    spec.dtype_known = true;
}

} // namespace

// A weight is a constant in a frozen graph, and a chain of attributes of the module in any other.
std::optional<c10::IValue> resolve_constant(Value *value, const torch::jit::Module &module) {
    if (value == value->owningGraph()->inputs()[0]) return module._ivalue();
    Node *node = value->node();
    if (node->kind() != c10::prim::GetAttr) return torch::jit::toIValue(value);
    auto owner = resolve_constant(node->input(), module);
    if (!owner || !owner->isObject()) return std::nullopt;
    return owner->toObject()->getAttr(node->s(c10::attr::name));
}

std::optional<at::Tensor> resolve_weight(Value *value, const torch::jit::Module &module) {
    auto weight = resolve_constant(value, module);
    return weight && weight->isTensor() ? std::optional(weight->toTensor()) : std::nullopt;
}

bool has_weight(const Node *node) {
    namespace aten = c10::aten;
    static const c10::Symbol others[] = {aten::conv1d,           aten::conv3d,
                                         aten::linear,           aten::conv_transpose1d,
                                         aten::conv_transpose2d, aten::conv_transpose3d};
    return is_convolution(node) || std::ranges::find(others, node->kind()) != std::end(others);
}

void inspect_inputs(const torch::jit::Module &module, torch::jit::Graph &graph, const Marks &seeds,
                    engine_facts &facts) {
    Marks marks = spread_marks(graph, seeds, [](Node *node, uint32_t from) {
        if (from == 0) return from;
        return from | (is_one_of(node, {"to", "type_as"}) ? cast_mark : 0) |
               (drops_color(node) ? recolor_mark : 0) | (regroups(node) ? regroup_mark : 0);
    });
    for (Node *lookup : find_lookups(module, graph)) {
        uint32_t from = marks[lookup->input(1)];
        for_each_input(facts, from, [&](input_spec &spec) {
            learn_from_lookup(resolve_weight(lookup->input(0), module).value(), from, spec);
        });
    }
    std::vector<Node *> nodes;
    collect_nodes(graph.block(), nodes);
    uint32_t settled = 0;
    for (Node *node : nodes) {
        if (node->kind() == c10::aten::embedding) settled |= marks[node->input(1)]; // not floats
        if (!has_weight(node)) continue;
        uint32_t from = marks[node->input(0)];
        if (auto weight = resolve_weight(node->input(1), module))
            for_each_input(facts, from & ~settled,
                           [&](input_spec &spec) { learn_from_layer(node, *weight, from, spec); });
        settled |= from;
    }
}

} // namespace saccade
