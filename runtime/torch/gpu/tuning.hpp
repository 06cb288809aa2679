// Makes the form of a graph that a GPU serves.
#pragma once

#include "runtime/torch/graph/tuning.hpp"

namespace saccade {

// It has our kernels where they are right and faster, and is otherwise only optimised.
Tuned tune_for_gpu(const Tunable &model, const engine_tuning &tuning);

} // namespace saccade
