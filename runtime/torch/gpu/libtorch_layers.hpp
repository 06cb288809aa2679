// The layers that stay in libtorch on a GPU.
#pragma once

#include "runtime/torch/layers.hpp"

namespace saccade {

// For a frozen graph under a reduced --precision. Weights are cast once and made channels-last.
// A convolution with a ReLU, and any residual before that, becomes one call of cuDNN:
//     saccade::cudnn_conv2d(input, weight, bias, residual, stride, padding, dilation)
void optimise_libtorch_layers(torch::jit::Graph &graph);

// A layer as libtorch computes it: from its own float32 weights, to compare our kernels with, or
// as it would be served, to time them against.
class LibtorchLayer {
public:
    enum Form : uint8_t { exact, served };

    LibtorchLayer(Layer layer, Form form);
    // An input in the form's type and layout.
    at::Tensor prepare(const at::Tensor &map) const;
    at::Tensor operator()(const at::Tensor &input, const at::Tensor &residual) const;

private:
    at::Tensor sums(const at::Tensor &input) const;

    Layer layer_;
    bool is_fused_;
};

} // namespace saccade
