// The layers that stay in libtorch on a GPU.
#pragma once

#include "runtime/torch/graph/constants.hpp"

namespace saccade {

inline constexpr const char *cudnn_op_name = "saccade::cudnn_conv2d";

// For a reduced --precision. Weights are cast once and made channels-last. A convolution with a
// ReLU, and any residual before that, becomes one call of cuDNN:
//     saccade::cudnn_conv2d(input, weight, bias, residual, stride, padding, dilation)
void optimise_libtorch_layers(::optimiser &optimiser);

// A layer as libtorch computes it on the thread's device: from its own float32 weights, to compare
// our kernels with, or as a GPU would serve it, to time them against.
class LibtorchLayer {
public:
    enum Form : uint8_t { exact, served };

    LibtorchLayer(const ::layer &layer, Form form);
    // An input in the form's type and layout.
    at::Tensor prepare(const at::Tensor &map) const;
    at::Tensor operator()(const at::Tensor &input, const at::Tensor &residual) const;

    at::Tensor taps, bias;

private:
    at::Tensor sums(const at::Tensor &input) const;

    conv_shape shape_;
    bool is_linear_, is_fused_;
    at::Tensor scale_, shift_;
};

} // namespace saccade
