// Reports the operators that the calling thread runs, with the work that each does.
#pragma once

#include "runtime/torch/c_api.hpp"

#include <functional>

namespace saccade {

// Null stops it.
void watch_operators(const operator_watcher *watcher);
bool is_watched();

// Shows the watcher one of our own kernels as it runs.
void watch_kernel(const operator_call &call, const std::function<void()> &run);

// One "mm" of that side and one "copy_" of that many bytes, on the thread's device.
void exercise_device(int64_t side, int64_t bytes);

} // namespace saccade
