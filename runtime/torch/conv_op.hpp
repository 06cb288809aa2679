// The convolution kernels as a TorchScript operator:
//     saccade::conv2d(Tensor input, Tensor[] filters, Tensor? residual, bool is_output) -> Tensor
// A filter is a tensor that holds a packed conv_filter, or for a GPU a gpu_filter, so the graph
// owns it like any weight.
// The result has NCHW axes and channels-last strides. is_output says that the graph only returns
// it.
#pragma once

#include "runtime/torch/c_api.hpp"

#include <ATen/core/Tensor.h>

#include <vector>

namespace saccade {

inline constexpr const char *conv_op_name = "saccade::conv2d";

// Only for a GPU. The first has the same arguments, and works on its input's last axis.
inline constexpr const char *linear_op_name = "saccade::linear";
inline constexpr const char *cudnn_op_name = "saccade::cudnn_conv2d"; // see gpu/libtorch_layers.hpp

const conv_shape &shape_of(const at::Tensor &filter);

at::Tensor convolve(const at::Tensor &input, at::TensorList filters,
                    const std::optional<at::Tensor> &residual = {}, bool is_output = false);

// Whether the kernels take those filters in one pass. A watcher is shown each pass apart.
bool is_one_pass(at::TensorList filters);

// An output that has its memory, but no values yet.
struct DeferredOutput {
    at::Tensor input, output;
    std::vector<at::Tensor> filters;

    // Does nothing unless item_data is where one of its items starts. See conv_chain for wanted.
    void complete(const void *item_data, const uint8_t *wanted) const;
};

// While one lives, this thread's outputs are deferred into that list; with nullptr, none is.
class Deferral {
public:
    explicit Deferral(std::vector<DeferredOutput> *list);
    Deferral(const Deferral &) = delete;
    ~Deferral();

private:
    std::vector<DeferredOutput> *outer_;
};

} // namespace saccade
