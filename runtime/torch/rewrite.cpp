// Finds, in any frozen graph, a convolution that the kernels support, and what they can fuse of
//     convolution -> [batch norm] -> [ReLU] -> [batch norm] -> [2x2 max-pool] -> [ReLU]
// A step is fused only if nothing else reads the value before it.
#include "runtime/torch/conv_op.hpp"
#include "runtime/torch/graph.hpp"

#include <torch/csrc/jit/ir/alias_analysis.h>
#include <torch/csrc/jit/passes/dead_code_elimination.h>

#include <unordered_set>

namespace saccade {
namespace {

namespace aten = c10::aten;
using torch::jit::Graph;
using torch::jit::Node;
using torch::jit::Value;

struct Layer {
    conv_shape shape{};
    at::Tensor taps, bias, scale, shift; // double; the last two stay undefined unless needed
    std::vector<Node *> nodes;           // the convolution first

    Value *output() const {
        return nodes.back()->output();
    }
};

// True for a constant list whose members all equal `expected`, as [1] and [1, 1] both do.
bool is_all(Node *node, const char *name, int64_t expected) {
    auto value = constant_argument(node, name);
    if (!value || !value->isIntList() || value->toIntList().empty()) return false;
    return std::ranges::all_of(value->toIntVector(), [&](int64_t n) { return n == expected; });
}

bool is_false(Node *node, const char *name) {
    auto value = constant_argument(node, name);
    return value && value->isBool() && !value->toBool();
}

// A constant float32 tensor as double, or undefined for None, or nullopt for anything else.
std::optional<at::Tensor> weight_argument(Node *node, const char *name) {
    auto value = constant_argument(node, name);
    if (value && value->isNone()) return at::Tensor();
    if (!value || !value->isTensor()) return std::nullopt;
    const at::Tensor &tensor = value->toTensor();
    if (tensor.scalar_type() != at::kFloat || !tensor.is_cpu() || tensor.layout() != at::kStrided)
        return std::nullopt;
    return tensor.detach().to(at::kDouble);
}

int padding_of(Node *node, int size) {
    auto padding = constant_argument(node, "padding");
    if (padding && padding->isString()) return padding->toStringRef() == "same" ? size / 2 : 0;
    if (is_all(node, "padding", 0)) return 0;
    return is_all(node, "padding", 1) ? 1 : -1;
}

std::optional<Layer> match_convolution(Node *node) {
    if (!is_convolution(node)) return std::nullopt;
    auto taps = weight_argument(node, "weight");
    auto bias = weight_argument(node, "bias");
    auto groups = constant_argument(node, "groups");
    if (!taps || !bias || !groups || groups->toInt() != 1 || taps->dim() != 4 ||
        taps->size(2) != taps->size(3) || !is_all(node, "stride", 1) ||
        !is_all(node, "dilation", 1))
        return std::nullopt;
    if (node->hasNamedInput("transposed") && !is_false(node, "transposed")) return std::nullopt;

    Layer layer;
    layer.shape.out_channels = static_cast<int>(taps->size(0));
    layer.shape.in_channels = static_cast<int>(taps->size(1));
    layer.shape.size = static_cast<int>(taps->size(2));
    layer.shape.padding = padding_of(node, layer.shape.size);
    layer.taps = *taps;
    layer.bias = bias->defined() ? *bias : taps->new_zeros({taps->size(0)});
    layer.nodes = {node};
    if (!conv_supported(&layer.shape) || layer.bias.numel() != taps->size(0)) return std::nullopt;
    return layer;
}

// The one node that reads the layer's output, as its first argument. Scripted batch norm also asks
// for the number of axes, which a layer does not change, so those readers do not count.
Node *sole_reader(const Layer &layer) {
    Node *reader = nullptr;
    for (const torch::jit::Use &use : layer.output()->uses()) {
        if (use.user->kind() == aten::dim) continue;
        if (reader || use.offset != 0) return nullptr;
        reader = use.user;
    }
    return reader && reader->owningBlock() == layer.nodes.front()->owningBlock() ? reader : nullptr;
}

bool fuse_relu(Layer &layer, Node *node) {
    // ReLU commutes with the pool, but not with a scale and shift.
    if ((node->kind() != aten::relu && node->kind() != aten::relu_) || layer.scale.defined())
        return false;
    layer.shape.relu = true;
    return true;
}

bool fuse_batch_norm(Layer &layer, Node *node) {
    if (node->kind() != aten::batch_norm || layer.shape.pool || layer.scale.defined() ||
        !is_false(node, "training"))
        return false;
    auto gain = weight_argument(node, "weight");
    auto offset = weight_argument(node, "bias");
    auto mean = weight_argument(node, "running_mean");
    auto variance = weight_argument(node, "running_var");
    auto epsilon = constant_argument(node, "eps");
    if (!gain || !offset || !mean || !variance || !epsilon || !mean->defined() ||
        !variance->defined() || mean->numel() != layer.shape.out_channels)
        return false;

    at::Tensor scale = variance->add(epsilon->toDouble()).rsqrt();
    if (gain->defined()) scale = scale.mul(*gain);
    at::Tensor shift = mean->mul(scale).neg();
    if (offset->defined()) shift = shift.add(*offset);
    if (layer.shape.relu) {
        layer.scale = scale;
        layer.shift = shift;
    } else {
        layer.taps = layer.taps.mul(scale.view({-1, 1, 1, 1}));
        layer.bias = layer.bias.mul(scale).add(shift);
    }
    return true;
}

bool fuse_pool(Layer &layer, Node *node) {
    if (node->kind() != aten::max_pool2d || layer.shape.pool) return false;
    auto stride = constant_argument(node, "stride");
    bool default_stride = stride && stride->isIntList() && stride->toIntList().empty();
    conv_shape pooled = layer.shape;
    pooled.pool = true;
    if (!is_all(node, "kernel_size", 2) || !(default_stride || is_all(node, "stride", 2)) ||
        !is_all(node, "padding", 0) || !is_all(node, "dilation", 1) ||
        !is_false(node, "ceil_mode") || !conv_supported(&pooled))
        return false;
    layer.shape = pooled;
    return true;
}

std::optional<Layer> match_layer(Node *node) {
    auto layer = match_convolution(node);
    while (Node *next = layer ? sole_reader(*layer) : nullptr) {
        if (!fuse_relu(*layer, next) && !fuse_batch_norm(*layer, next) && !fuse_pool(*layer, next))
            break;
        layer->nodes.push_back(next);
    }
    return layer;
}

at::Tensor pack(const Layer &layer, tier tier) {
    std::vector<at::Tensor> held;
    auto floats = [&](const at::Tensor &tensor) -> const float * {
        if (!tensor.defined()) return nullptr;
        return held.emplace_back(tensor.to(at::kFloat).contiguous()).const_data_ptr<float>();
    };
    return pack_filter(
        tier, layer.shape,
        {floats(layer.taps), floats(layer.bias), floats(layer.scale), floats(layer.shift)});
}

// The new node takes the first convolution's place, so it reads its input at the same moment.
void replace(Graph &graph, const Layer &layer, const Layer *stem, tier tier) {
    std::vector<Node *> nodes = stem ? stem->nodes : std::vector<Node *>();
    nodes.insert(nodes.end(), layer.nodes.begin(), layer.nodes.end());
    torch::jit::WithInsertPoint guard(nodes.front());
    Value *filter = graph.insertConstant(pack(layer, tier));
    Value *stem_filter =
        graph.insertConstant(stem ? c10::IValue(pack(*stem, tier)) : c10::IValue());
    Node *fused = graph.insertNode(graph.create(c10::Symbol::fromQualString(conv_op_name),
                                                {nodes.front()->input(0), filter, stem_filter}));
    fused->output()->setType(c10::TensorType::get());
    for (Node *node : nodes) node->output()->replaceAllUsesWith(fused->output());
    for (Node *node : nodes) node->destroy();
}

// Channels-last strides spread to later tensors, and view refuses them. reshape copies instead,
// which is the same thing unless someone writes to the tensor afterwards.
void loosen_views(const std::shared_ptr<Graph> &graph, const std::vector<Node *> &nodes) {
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

} // namespace

int swap_convolutions(const std::shared_ptr<Graph> &graph, tier tier) {
    std::vector<Node *> nodes;
    collect_nodes(graph->block(), nodes);
    std::vector<Node *> convolutions;
    std::ranges::copy_if(nodes, std::back_inserter(convolutions), is_convolution);
    if (convolutions.empty()) return 0;
    loosen_views(graph, nodes);

    std::unordered_set<const Node *> swapped;
    for (Node *node : convolutions) {
        auto layer = swapped.contains(node) ? std::nullopt : match_layer(node);
        if (!layer) continue;
        swapped.insert(node);
        Node *reader = sole_reader(*layer);
        auto next = reader ? match_layer(reader) : std::nullopt;
        if (next && conv_can_be_stem(&layer->shape, &next->shape)) {
            swapped.insert(reader);
            replace(*graph, *next, &*layer, tier);
        } else {
            replace(*graph, *layer, nullptr, tier);
        }
    }
    torch::jit::EliminateDeadCode(graph);
    return static_cast<int>(swapped.size());
}

} // namespace saccade
