// libtorch's threads and memory, as the kernels borrow them: one pool, one OpenMP runtime.
#pragma once

#include "runtime/torch/c_api.hpp"

#include <ATen/core/Tensor.h>

namespace saccade {

// The calling thread's.
team own_team();
void obey_yield(const team_yield *yield);

// Aligned for the kernels.
at::Tensor empty_bytes(size_t count);

} // namespace saccade
