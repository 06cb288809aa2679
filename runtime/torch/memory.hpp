// Gives libtorch the daemon's allocator.
#pragma once

#include "runtime/torch/c_api.hpp"

namespace saccade {

// The interpreter wraps every exception in one type, so a refusal is known by its text.
inline constexpr const char *memory_refused = "saccade's allocator refused the request";

// Before any tensor exists.
void install_allocator(allocator *source);

} // namespace saccade
