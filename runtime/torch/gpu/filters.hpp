// A layer's weights packed for our kernels on a GPU, and running chains of them.
#pragma once

#include "runtime/torch/c_api.hpp"

#include <ATen/core/Tensor.h>

namespace saccade {

// A tensor in the host's memory that holds a gpu_filter, and keeps its weights on the GPU alive.
at::Tensor pack_for_gpu(const conv_shape &shape, const conv_weights &weights, gpu_method method);

bool is_gpu_filter(const at::Tensor &filter);
const gpu_filter &as_gpu_filter(const at::Tensor &filter);
at::Tensor gpu_filter_ending_at_bias(const at::Tensor &filter);

// Whether a chain computes the first inside the second's tiles.
bool is_gpu_stem(const at::Tensor &first, const at::Tensor &second);

// The tensors are float32 with four axes, and the output is dense and channels-last. The residual
// may be undefined. is_timing is as in gpu_chain.
void convolve_on_gpu(const at::Tensor &input, at::TensorList filters, const at::Tensor &residual,
                     const at::Tensor &output, bool is_timing = false);

} // namespace saccade
