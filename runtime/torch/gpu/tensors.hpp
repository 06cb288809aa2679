// Tensors for our kernels on the thread's GPU, and for comparing them with libtorch.
#pragma once

#include <ATen/core/Tensor.h>

namespace saccade {

at::Tensor gpu_bytes(size_t count);

// A map of four axes as the kernels read it: dense, channels-last and aligned.
at::Tensor dense_for_kernels(const at::Tensor &map);

// A channels-last map of values between -1 and 1, with no two neighbours alike.
at::Tensor test_pattern(at::IntArrayRef sizes);

// As a share of the expected tensor's largest value, or NaN. It waits for the GPU.
double relative_difference(const at::Tensor &expected, const at::Tensor &found);

} // namespace saccade
