#include "runtime/torch/layers.hpp"

#include "runtime/torch/conv_op.hpp"
#include "runtime/torch/gpu/device.hpp"
#include "runtime/torch/transposed.hpp"

#include <cmath>

namespace saccade {
namespace {

namespace aten = c10::aten;
using torch::jit::Node;
using torch::jit::Value;
using Pair = std::array<int64_t, 2>;

// A constant list of one or two, as its values for y and x. Anything else gives -1.
Pair pair_argument(Node *node, const char *name) {
    auto value = constant_argument(node, name);
    std::vector<int64_t> list;
    if (value && value->isIntList()) list = value->toIntVector();
    bool is_small = std::ranges::all_of(list, [](int64_t n) { return n >= 0 && n < 1 << 16; });
    return !list.empty() && list.size() <= 2 && is_small ? Pair{list.front(), list.back()}
                                                         : Pair{-1, -1};
}

bool is_all(Node *node, const char *name, int64_t expected) {
    return pair_argument(node, name) == Pair{expected, expected};
}

bool is_false(Node *node, const char *name) {
    auto value = constant_argument(node, name);
    return value && value->isBool() && !value->toBool();
}

// A constant number, or if_none for None. Anything else gives NaN.
float number_argument(Node *node, const char *name, float if_none = NAN) {
    auto value = constant_argument(node, name);
    if (value && value->isNone()) return if_none;
    return value && (value->isDouble() || value->isInt())
               ? static_cast<float>(value->toScalar().toDouble())
               : NAN;
}

// A constant float32 tensor, or undefined for None, or nullopt for anything else.
std::optional<at::Tensor> weight_argument(Node *node, const char *name) {
    auto value = constant_argument(node, name);
    if (value && value->isNone()) return at::Tensor();
    if (!value || !value->isTensor()) return std::nullopt;
    const at::Tensor &tensor = value->toTensor();
    if (tensor.scalar_type() != at::kFloat || tensor.device() != attached_device() ||
        tensor.layout() != at::kStrided)
        return std::nullopt;
    return tensor.detach();
}

conv_axis axis_of(Node *node, const at::Tensor &taps, int axis) {
    int64_t size = taps.size(2 + axis);
    int64_t dilation = pair_argument(node, "dilation")[axis];
    int64_t padding = pair_argument(node, "padding")[axis];
    if (auto word = constant_argument(node, "padding"); word && word->isString()) {
        int64_t both_ends = word->toStringRef() == "same" ? (size - 1) * dilation : 0;
        padding = both_ends % 2 ? -1 : both_ends / 2;
    }
    return {static_cast<int>(size), static_cast<int>(pair_argument(node, "stride")[axis]),
            static_cast<int>(dilation), static_cast<int>(padding)};
}

// Where patches tile the output. Larger ones are transposed.hpp's.
bool recast_transposed(Node *node, Layer &layer) {
    constexpr int64_t most_pixels = 16;
    layer.patch = {layer.taps.size(2), layer.taps.size(3)};
    int64_t pixels = layer.patch[0] * layer.patch[1];
    if (pair_argument(node, "stride") != layer.patch || pixels > most_pixels ||
        !is_all(node, "padding", 0) || !is_all(node, "output_padding", 0) ||
        !is_all(node, "dilation", 1))
        return false;
    layer.taps = layer.taps.permute({2, 3, 1, 0}).reshape({-1, layer.taps.size(0), 1, 1});
    if (layer.bias.defined()) layer.bias = layer.bias.repeat({pixels});
    layer.shape.y = layer.shape.x = {1, 1, 1, 0};
    return true;
}

std::optional<Layer> with_bias(Layer layer) {
    int channels = layer.shape.out_channels;
    if (!layer.bias.defined()) layer.bias = layer.taps.new_zeros({channels});
    if (!layer.supports(&layer.shape) || layer.bias.dim() != 1 || layer.bias.numel() != channels)
        return std::nullopt;
    return layer;
}

std::optional<Layer> match_linear(Node *node, Supports supports) {
    auto taps = weight_argument(node, "weight");
    auto bias = weight_argument(node, "bias");
    if (!taps || !bias || !taps->defined() || taps->dim() != 2 || taps->numel() == 0 ||
        taps->numel() > INT32_MAX)
        return std::nullopt;
    conv_shape shape = {static_cast<int>(taps->size(1)),
                        static_cast<int>(taps->size(0)),
                        {1, 1, 1, 0},
                        {1, 1, 1, 0}};
    return with_bias({.supports = supports,
                      .shape = shape,
                      .taps = taps->unsqueeze(2).unsqueeze(3),
                      .bias = *bias,
                      .nodes = {node}});
}

std::optional<Layer> match_convolution(Node *node, Supports supports) {
    auto taps = weight_argument(node, "weight");
    auto bias = weight_argument(node, "bias");
    auto groups = constant_argument(node, "groups");
    if (!taps || !bias || !groups || !taps->defined() || taps->dim() != 4 || taps->numel() == 0 ||
        taps->numel() > INT32_MAX || (bias->defined() && bias->dim() != 1))
        return std::nullopt;

    Layer layer = {.supports = supports, .taps = *taps, .bias = *bias, .nodes = {node}};
    conv_shape &shape = layer.shape;
    shape.y = axis_of(node, *taps, 0);
    shape.x = axis_of(node, *taps, 1);
    shape.depthwise = groups->toInt() != 1;
    if (!is_convolution(node) && (shape.depthwise || !recast_transposed(node, layer)))
        return std::nullopt;
    if (shape.depthwise && (taps->size(1) != 1 || taps->size(0) != groups->toInt()))
        return std::nullopt;
    shape.out_channels = static_cast<int>(layer.taps.size(0));
    shape.in_channels = shape.depthwise ? shape.out_channels : static_cast<int>(layer.taps.size(1));
    return with_bias(layer);
}

std::optional<conv_activation> activation_of(Node *node) {
    constexpr float selu_alpha = 1.6732632423543772F, selu_scale = 1.0507009873554805F;
    std::string_view name = node->kind().is_aten() ? node->kind().toUnqualString() : "";
    if (name.ends_with('_')) name.remove_suffix(1);
    auto number = [&](const char *argument) { return number_argument(node, argument); };
    if (name == "relu") return {{ACT_CLAMP, 0, INFINITY}};
    if (name == "relu6") return {{ACT_CLAMP, 0, 6}};
    if (name == "hardtanh") return {{ACT_CLAMP, number("min_val"), number("max_val")}};
    if (name == "clamp")
        return {{ACT_CLAMP, number_argument(node, "min", -INFINITY),
                 number_argument(node, "max", INFINITY)}};
    if (name == "leaky_relu") return {{ACT_LEAKY_RELU, number("negative_slope")}};
    if (name == "selu") return {{ACT_ELU, selu_alpha * selu_scale, selu_scale}};
    if (name == "elu" && number("input_scale") == 1)
        return {{ACT_ELU, number("alpha") * number("scale"), number("scale")}};
    if (name == "hardsigmoid") return {{ACT_HARDSIGMOID}};
    if (name == "hardswish") return {{ACT_HARDSWISH}};
    if (name == "sigmoid") return {{ACT_SIGMOID}};
    if (name == "silu") return {{ACT_SILU}};
    if (name == "tanh") return {{ACT_TANH}};
    auto form = name == "gelu" ? constant_argument(node, "approximate") : std::nullopt;
    if (form) return {{form->toStringRef() == "tanh" ? ACT_GELU_TANH : ACT_GELU}};
    return std::nullopt;
}

bool adopt(Layer &layer, const conv_shape &shape) {
    if (!layer.supports(&shape)) return false;
    layer.shape = shape;
    return true;
}

// A clamp commutes with the pool, but nothing commutes with a scale and shift.
bool fuse_activation(Layer &layer, Node *node) {
    auto activation = activation_of(node);
    conv_shape shape = layer.shape;
    if (!activation || std::isnan(activation->a) || std::isnan(activation->b) ||
        node->hasNamedInput("out") || shape.activation.kind != ACT_NONE || shape.scales ||
        (shape.adds && activation->kind != ACT_CLAMP))
        return false;
    shape.activation = *activation;
    return adopt(layer, shape);
}

bool fuse_batch_norm(Layer &layer, Node *node) {
    conv_shape shape = layer.shape;
    if (node->kind() != aten::batch_norm || shape.pool || shape.scales || shape.adds ||
        !is_false(node, "training"))
        return false;
    auto gain = weight_argument(node, "weight");
    auto offset = weight_argument(node, "bias");
    auto mean = weight_argument(node, "running_mean");
    auto variance = weight_argument(node, "running_var");
    auto epsilon = constant_argument(node, "eps");
    shape.scales = shape.activation.kind != ACT_NONE;
    if (!gain || !offset || !mean || !variance || !epsilon || !mean->defined() ||
        !variance->defined() || mean->numel() != shape.out_channels || !adopt(layer, shape))
        return false;

    at::Tensor scale = variance->to(at::kDouble).add(epsilon->toDouble()).rsqrt();
    if (gain->defined()) scale = scale.mul(*gain);
    at::Tensor shift = scale.mul(*mean).neg();
    if (offset->defined()) shift = shift.add(*offset);
    if (shape.scales) {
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
    return is_all(node, "kernel_size", 2) && (default_stride || is_all(node, "stride", 2)) &&
           is_all(node, "padding", 0) && is_all(node, "dilation", 1) &&
           is_false(node, "ceil_mode") && adopt(layer, pooled);
}

bool is_ours(const Node *node) {
    return node->kind() == c10::Symbol::fromQualString(conv_op_name) ||
           node->kind() == c10::Symbol::fromQualString(cudnn_op_name);
}

bool fuse_residual(Layer &layer, Node *node, Node *start) {
    conv_shape shape = layer.shape;
    if ((node->kind() != aten::add && node->kind() != aten::add_) || node->inputs().size() != 3 ||
        number_argument(node, "alpha") != 1 || shape.adds || shape.scales ||
        shape.activation.kind != ACT_NONE)
        return false;
    bool is_first = node->input(0) == layer.nodes.back()->output();
    Value *other = node->input(is_first ? 1 : 0);
    // In place into the other, the sum is seen by whoever else holds that.
    bool is_private = is_ours(other->node()) && other->uses().size() == 1 &&
                      other->node()->owningBlock() == node->owningBlock();
    if (!other->type()->cast<c10::TensorType>() || other->node()->kind() == c10::prim::Constant ||
        (other->node()->kind() != c10::prim::Param && !other->node()->isBefore(start)) ||
        (node->kind() == aten::add_ && !is_first && !is_private) ||
        may_write_between(layer.nodes.back(), node))
        return false;
    for (size_t i = 1; i < layer.nodes.size(); i++)
        if (may_write_between(layer.nodes[i - 1], layer.nodes[i])) return false;
    shape.adds = true;
    if (!adopt(layer, shape)) return false;
    layer.residual = other;
    return true;
}

bool fuse(Layer &layer, Node *node, Node *start) {
    if (layer.spreads()) return false;
    if (fuse_residual(layer, node, start)) return true;
    if (node->input(0) != layer.nodes.back()->output()) return false;
    // A linear layer's channels are its last axis, which is not the one that the other two take.
    return fuse_activation(layer, node) ||
           (!layer.is_linear() && (fuse_batch_norm(layer, node) || fuse_pool(layer, node)));
}

bool may_write(Node *node) {
    if (writes_in_place(node) || node->kind() == c10::prim::CallMethod) return true;
    return std::ranges::any_of(node->blocks(), [](torch::jit::Block *block) {
        return std::any_of(block->nodes().begin(), block->nodes().end(), may_write);
    });
}

} // namespace

conv_weights Layer::weights(std::vector<at::Tensor> &held) const {
    auto floats = [&](const at::Tensor &tensor) -> const float * {
        if (!tensor.defined()) return nullptr;
        return held.emplace_back(tensor.to(at::kCPU, at::kFloat).contiguous())
            .const_data_ptr<float>();
    };
    return {floats(taps), floats(bias), floats(scale), floats(shift)};
}

// transposed.hpp has by now swapped every transposed convolution.
bool may_start_layer(const Node *node) {
    return is_convolution(node) ||
           node->kind() == c10::Symbol::fromQualString(transposed_op_name) ||
           (node->kind() == aten::linear && attached_device().is_cuda());
}

std::optional<Layer> match_layer(Node *node, Node *start, Supports supports) {
    if (!may_start_layer(node)) return std::nullopt;
    auto layer = (node->kind() == aten::linear ? match_linear : match_convolution)(node, supports);
    while (Node *next = layer ? sole_reader(*layer) : nullptr) {
        if (!fuse(*layer, next, start)) break;
        layer->nodes.push_back(next);
    }
    return layer;
}

// Scripted batch norm also asks for the number of axes, which a layer does not change, so those
// readers do not count.
Node *sole_reader(const Layer &layer) {
    Node *reader = nullptr;
    for (const torch::jit::Use &use : layer.nodes.back()->output()->uses()) {
        if (use.user->kind() == aten::dim) continue;
        if (reader) return nullptr;
        reader = use.user;
    }
    return reader && reader->owningBlock() == layer.nodes.front()->owningBlock() ? reader : nullptr;
}

bool may_write_between(Node *first, Node *last) {
    for (Node *node = first->next(); node != last; node = node->next())
        if (may_write(node)) return true;
    return false;
}

} // namespace saccade
