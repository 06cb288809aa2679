// As engine_call.finds_nearest says, on the thread's device.
#pragma once

#include "runtime/torch/values.hpp"

namespace saccade {

std::vector<NamedTensor> find_nearest(const std::vector<at::Tensor> &sets);

} // namespace saccade
