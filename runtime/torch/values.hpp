// Tensors in and out of a model.
#pragma once

#include "runtime/torch/c_api.hpp"

#include <ATen/core/ivalue.h>

#include <stdexcept>
#include <vector>

struct engine_storage {
    std::vector<at::Tensor> held;
    std::vector<named_tensor> described;
};

namespace saccade {

// A fault of the model file, as opposed to one of the input that it was given.
struct BadModel : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// float_type is what an image's pixels become.
at::Tensor make_input(const engine_call &call, at::ScalarType float_type);

// Flattens tuples, lists and dicts into dense, named tensors.
void collect_outputs(const c10::IValue &returned, bool channels_last, engine_storage &storage);

} // namespace saccade
