// libtorch.so itself, which holds no code and only links the other libraries.
#pragma once

namespace saccade {

// Before opening code that was built against PyTorch, which may link libtorch.so with no run path.
// We do not link it, since PyPI's loads all of CUDA. If it fails, opening that code says why.
void open_libtorch();

} // namespace saccade
