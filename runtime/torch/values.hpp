// Tensors in and out of a model.
#pragma once

#include "runtime/torch/c_api.hpp"

#include <ATen/core/ivalue.h>

#include <stdexcept>
#include <vector>

namespace saccade {

// A fault of the model file, as opposed to one of the input that it was given.
struct BadModel : std::runtime_error {
    using std::runtime_error::runtime_error;
};

struct NamedTensor {
    std::string name;
    at::Tensor tensor;
};

// The call's batch as it lies on the device. Borrows the memory.
at::Tensor wrap_input(const engine_call &call, at::Device device);

// [N, H, W, C] pixels as NCHW in 0..1.
at::Tensor image_as_floats(const at::Tensor &pixels, at::ScalarType float_type);

// Flattens tuples, lists and dicts into tensors on the device, in types that a reply can hold.
std::vector<NamedTensor> flatten_outputs(const c10::IValue &returned, at::Device device);

// With channels_last, those of four axes become NHWC.
void make_dense(std::vector<NamedTensor> &outputs, bool channels_last);

// Hands dense tensors to C.
engine_outputs export_outputs(std::vector<NamedTensor> outputs);

} // namespace saccade

struct engine_storage {
    std::vector<saccade::NamedTensor> held;
    std::vector<named_tensor> described;
};
