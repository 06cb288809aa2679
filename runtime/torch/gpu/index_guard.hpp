// On a GPU an index that is out of range is no exception but a device assert, after which only a
// new process can use the card. So every operator that could assert is intercepted in the
// dispatcher, wherever in a model it is called from, and no kernel is ever given such an index.
#pragma once

#include <ATen/core/Tensor.h>

namespace saccade {

// Once, before any model runs.
void install_index_guard();

// While one lives, this thread's bad indices are clamped, and noted on the GPU with no wait, so
// that the work can be captured. Otherwise each operator waits for its indices, and throws.
class IndexWatch {
public:
    IndexWatch();
    IndexWatch(const IndexWatch &) = delete;
    ~IndexWatch();

    at::Tensor any_bad; // a bool; undefined while no operator has had indices on the GPU

private:
    IndexWatch *outer_;
};

} // namespace saccade
