#include "runtime/torch/gpu/libtorch_layers.hpp"

#include "runtime/torch/conv_op.hpp"
#include "runtime/torch/gpu/device.hpp"

#include <ATen/ops/conv2d.h>
#include <ATen/ops/cudnn_convolution_add_relu.h>
#include <ATen/ops/cudnn_convolution_relu.h>
#include <ATen/ops/elu.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/hardsigmoid.h>
#include <ATen/ops/hardswish.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/max_pool2d.h>
#include <ATen/ops/silu.h>
#include <torch/library.h>

#include <unordered_set>

namespace saccade {
namespace {

using torch::jit::Graph;
using torch::jit::Node;

// In float32, cuDNN is slower with channels last.
bool prefers_channels_last() {
    return gpu_precision() != PRECISION_FLOAT32;
}

bool is_relu(const conv_activation &activation) {
    return activation.kind == ACT_CLAMP && activation.a == 0 && activation.b == INFINITY;
}

// Its fused calls have been measured only in these two precisions, on aligned channels.
bool cudnn_supports(const conv_shape *shape) {
    return (gpu_precision() == PRECISION_TF32 || gpu_precision() == PRECISION_FLOAT16) &&
           conv_supported(shape) && !shape->depthwise && shape->in_channels % 8 == 0 &&
           shape->out_channels % 8 == 0 && !shape->scales && !shape->pool &&
           (shape->activation.kind == ACT_NONE || is_relu(shape->activation));
}

bool is_fusable(const Layer &layer) {
    return !layer.is_linear() && !layer.spreads() && cudnn_supports(&layer.shape) &&
           is_relu(layer.shape.activation);
}

at::Tensor as_served(const at::Tensor &tensor) {
    at::Tensor cast = tensor.to(reduced_type());
    return cast.dim() == 4 && prefers_channels_last()
               ? cast.contiguous(at::MemoryFormat::ChannelsLast)
               : cast;
}

// cuDNN's own checks are not the plain operator's, so whatever is unusual goes to that.
at::Tensor convolve_with_relu(const at::Tensor &input, const at::Tensor &weight,
                              const at::Tensor &bias, const std::optional<at::Tensor> &residual,
                              at::IntArrayRef stride, at::IntArrayRef padding,
                              at::IntArrayRef dilation) {
    auto is_usual = [&](const at::Tensor &map) {
        return map.is_cuda() && map.dim() == 4 && map.numel() > 0 &&
               (map.scalar_type() == at::kFloat || map.scalar_type() == weight.scalar_type());
    };
    bool fuses = is_usual(input) && input.size(1) == weight.size(1) &&
                 (!residual || (is_usual(*residual) && residual->size(0) == input.size(0) &&
                                residual->size(1) == weight.size(0)));
    for (int axis = 0; fuses && axis < 2; axis++) {
        int64_t room = input.size(2 + axis) + 2 * padding[axis] -
                       (weight.size(2 + axis) - 1) * dilation[axis] - 1;
        fuses = room >= 0 && (!residual || residual->size(2 + axis) == room / stride[axis] + 1);
    }
    if (fuses && residual)
        return at::cudnn_convolution_add_relu(as_served(input), weight, as_served(*residual), 1,
                                              bias, stride, padding, dilation, 1);
    if (fuses)
        return at::cudnn_convolution_relu(as_served(input), weight, bias, stride, padding, dilation,
                                          1);
    at::Tensor sums = at::conv2d(input, weight, bias, stride, padding, dilation);
    return (residual ? sums.add(*residual) : sums).relu_();
}

TORCH_LIBRARY_FRAGMENT(saccade, library) {
    library.def("cudnn_conv2d(Tensor input, Tensor weight, Tensor bias, Tensor? residual, "
                "int[2] stride, int[2] padding, int[2] dilation) -> Tensor",
                convolve_with_relu);
}

std::vector<int64_t> of_both_axes(const conv_shape &shape, int conv_axis::*member) {
    return {shape.y.*member, shape.x.*member};
}

void fuse_in_cudnn(Graph &graph, const Layer &layer) {
    torch::jit::WithInsertPoint guard(layer.nodes.front());
    auto pair = [&](int conv_axis::*member) {
        return graph.insertConstant(of_both_axes(layer.shape, member));
    };
    replace_nodes(
        layer.nodes,
        insert_operator(graph, cudnn_op_name,
                        {layer.nodes.front()->input(0), graph.insertConstant(as_served(layer.taps)),
                         graph.insertConstant(as_served(layer.bias)),
                         layer.residual ? layer.residual : graph.insertConstant({}),
                         pair(&conv_axis::stride), pair(&conv_axis::padding),
                         pair(&conv_axis::dilation)}));
}

// Autocast would cast these operators' weights at every call.
void cast_weights(Graph &graph, Node *node) {
    if (!is_convolution(node) &&
        !is_one_of(node, {"conv1d", "conv3d", "linear", "matmul", "mm", "bmm", "addmm", "baddbmm"}))
        return;
    torch::jit::WithInsertPoint guard(node);
    for (size_t i = 0; i < node->inputs().size(); i++) {
        auto value = torch::jit::toIValue(node->input(i));
        if (!value || !value->isTensor()) continue;
        const at::Tensor &weight = value->toTensor();
        if (!weight.defined() || !weight.is_cuda() || weight.scalar_type() != at::kFloat ||
            weight.layout() != at::kStrided)
            continue;
        node->replaceInput(i, graph.insertConstant(is_convolution(node)
                                                       ? as_served(weight.detach())
                                                       : weight.detach().to(reduced_type())));
    }
}

at::Tensor activate(at::Tensor sums, const conv_activation &activation) {
    switch (activation.kind) {
    case ACT_CLAMP: return sums.clamp_(activation.a, activation.b);
    case ACT_LEAKY_RELU: return at::leaky_relu_(sums, activation.a);
    case ACT_ELU: return at::elu_(sums, activation.a / activation.b, activation.b);
    case ACT_HARDSIGMOID: return at::hardsigmoid_(sums);
    case ACT_HARDSWISH: return at::hardswish_(sums);
    case ACT_SIGMOID: return sums.sigmoid_();
    case ACT_SILU: return at::silu_(sums);
    case ACT_TANH: return sums.tanh_();
    case ACT_GELU: return at::gelu_(sums);
    case ACT_GELU_TANH: return at::gelu_(sums, "tanh");
    default: return sums;
    }
}

} // namespace

void optimise_libtorch_layers(Graph &graph) {
    std::vector<Node *> nodes;
    collect_nodes(graph.block(), nodes);
    std::unordered_set<const Node *> gone;
    for (Node *node : nodes) {
        if (gone.contains(node)) continue;
        auto layer = match_layer(node, node, cudnn_supports);
        if (layer && is_fusable(*layer)) {
            gone.insert(layer->nodes.begin(), layer->nodes.end());
            fuse_in_cudnn(graph, *layer);
        } else {
            cast_weights(graph, node);
        }
    }
}

LibtorchLayer::LibtorchLayer(Layer layer, Form form)
    : layer_(std::move(layer)), is_fused_(form == served && is_fusable(layer_)) {
    for (at::Tensor *weight : {&layer_.taps, &layer_.bias, &layer_.scale, &layer_.shift})
        if (weight->defined())
            *weight = form == served ? as_served(*weight) : weight->to(at::kFloat);
}

at::Tensor LibtorchLayer::prepare(const at::Tensor &map) const {
    if (!map.defined()) return map;
    at::Tensor cast = map.to(layer_.taps.scalar_type());
    return layer_.is_linear() || prefers_channels_last() ? cast : cast.contiguous();
}

at::Tensor LibtorchLayer::sums(const at::Tensor &input) const {
    const conv_shape &shape = layer_.shape;
    if (layer_.is_linear())
        return at::linear(input.permute({0, 2, 3, 1}), layer_.taps.flatten(1), layer_.bias)
            .permute({0, 3, 1, 2});
    return at::conv2d(input, layer_.taps, layer_.bias, of_both_axes(shape, &conv_axis::stride),
                      of_both_axes(shape, &conv_axis::padding),
                      of_both_axes(shape, &conv_axis::dilation),
                      shape.depthwise ? shape.in_channels : 1);
}

at::Tensor LibtorchLayer::operator()(const at::Tensor &input, const at::Tensor &residual) const {
    const conv_shape &shape = layer_.shape;
    if (is_fused_)
        return convolve_with_relu(
            input, layer_.taps, layer_.bias, shape.adds ? std::optional(residual) : std::nullopt,
            of_both_axes(shape, &conv_axis::stride), of_both_axes(shape, &conv_axis::padding),
            of_both_axes(shape, &conv_axis::dilation));
    at::Tensor values = sums(input);
    if (shape.adds) values.add_(residual);
    values = activate(values, shape.activation);
    if (shape.scales)
        values = layer_.shift.view({-1, 1, 1}).addcmul(values, layer_.scale.view({-1, 1, 1}));
    return shape.pool ? at::max_pool2d(values, 2) : values;
}

} // namespace saccade
