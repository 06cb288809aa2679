#include "runtime/torch/gpu/libtorch_layers.hpp"

#include "runtime/torch/gpu/device.hpp"

#include <ATen/ops/conv2d.h>
#include <ATen/ops/cudnn_convolution_add_relu.h>
#include <ATen/ops/cudnn_convolution_relu.h>
#include <ATen/ops/elu.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/hardsigmoid.h>
#include <ATen/ops/hardswish.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/max_pool2d.h>
#include <ATen/ops/silu.h>
#include <torch/library.h>

namespace saccade {
namespace {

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
           shape->out_channels % 8 == 0 && !shape->scales && !shape->pool && shape->groups <= 1 &&
           !shape->gated && !shape->adds_last && !shape->y.extra_padding &&
           !shape->x.extra_padding &&
           (shape->activation.kind == ACT_NONE || is_relu(shape->activation));
}

bool is_fusable(const ::layer &layer) {
    return !layer.form.is_linear && !layer_spreads(&layer.form) && cudnn_supports(&layer.shape) &&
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

int groups_of(const conv_shape &shape) {
    return shape.depthwise ? shape.in_channels : std::max(shape.groups, 1);
}

std::vector<int64_t> of_both_axes(const conv_shape &shape, int conv_axis::*member) {
    return {shape.y.*member, shape.x.*member};
}

void fuse_in_cudnn(::optimiser *optimiser, ::node *node) {
    ::layer layer;
    if (!match_layer(optimiser, node, cudnn_supports, &layer) || !is_fusable(layer)) return;
    LibtorchLayer served(layer, LibtorchLayer::served);
    auto constant = std::bind_front(make_constant, optimiser->graph);
    auto pair = [&](int conv_axis::*member) { return constant(of_both_axes(layer.shape, member)); };
    ::value *arguments[] = {layer.input,
                            constant(served.taps),
                            constant(served.bias),
                            layer.residual ? layer.residual : graph_none(optimiser->graph),
                            pair(&conv_axis::stride),
                            pair(&conv_axis::padding),
                            pair(&conv_axis::dilation)};
    ::node *last = *std::ranges::max_element(std::span(layer.fusion.nodes, layer.fusion.count), {},
                                             &::node::position);
    take_result(last, insert_call(optimiser, last, cudnn_op_name, arguments, std::size(arguments)));
}

// Autocast would cast these operators' weights at every call.
void cast_weights(::optimiser *optimiser, ::node *node) {
    bool is_convolution = node_is(node, "conv2d convolution _convolution _convolution_mode");
    if (!is_convolution && !node_is(node, "conv1d conv3d linear matmul mm bmm addmm baddbmm"))
        return;
    for (::argument &argument : arguments_of(node)) {
        if (!is_weight(argument.value)) continue;
        at::Tensor weight = constant_of(argument.value).toTensor().detach();
        if (weight.is_cuda())
            argument.value = make_constant(
                optimiser->graph, is_convolution ? as_served(weight) : weight.to(reduced_type()));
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

void optimise_libtorch_layers(::optimiser &optimiser) {
    optimiser_run_pass(&optimiser, fuse_in_cudnn);
    optimiser_run_pass(&optimiser, cast_weights);
}

LibtorchLayer::LibtorchLayer(const ::layer &layer, Form form)
    : shape_(layer.shape), is_linear_(layer.form.is_linear),
      is_fused_(form == served && is_fusable(layer)) {
    auto take = [&](const float *weights, at::IntArrayRef sizes) {
        if (!weights) return at::Tensor();
        at::Tensor borrowed = at::from_blob(const_cast<float *>(weights), sizes, at::kFloat);
        at::Tensor moved = borrowed.to(attached_device());
        return form == served ? as_served(moved) : moved;
    };
    taps = take(layer.weights.taps, {shape_.out_channels, shape_.in_channels / groups_of(shape_),
                                     shape_.y.size, shape_.x.size});
    bias = take(layer.weights.bias, shape_.out_channels);
    scale_ = take(layer.weights.scale, shape_.out_channels);
    shift_ = take(layer.weights.shift, shape_.out_channels);
}

at::Tensor LibtorchLayer::prepare(const at::Tensor &map) const {
    if (!map.defined()) return map;
    at::Tensor cast = map.to(taps.scalar_type());
    return is_linear_ || prefers_channels_last() ? cast : cast.contiguous();
}

at::Tensor LibtorchLayer::sums(const at::Tensor &input) const {
    const conv_shape &shape = shape_;
    if (is_linear_)
        return at::linear(input.permute({0, 2, 3, 1}), taps.flatten(1), bias).permute({0, 3, 1, 2});
    return at::conv2d(input, taps, bias, of_both_axes(shape, &conv_axis::stride),
                      of_both_axes(shape, &conv_axis::padding),
                      of_both_axes(shape, &conv_axis::dilation), groups_of(shape));
}

at::Tensor LibtorchLayer::operator()(const at::Tensor &input, const at::Tensor &residual) const {
    const conv_shape &shape = shape_;
    if (is_fused_)
        return convolve_with_relu(
            input, taps, bias, shape.adds ? std::optional(residual) : std::nullopt,
            of_both_axes(shape, &conv_axis::stride), of_both_axes(shape, &conv_axis::padding),
            of_both_axes(shape, &conv_axis::dilation));
    at::Tensor values = sums(input);
    if (residual.defined()) values.add_(residual);
    values = activate(values, shape.activation);
    if (shape.scales) values = shift_.view({-1, 1, 1}).addcmul(values, scale_.view({-1, 1, 1}));
    return shape.pool ? at::max_pool2d(values, 2) : values;
}

} // namespace saccade
