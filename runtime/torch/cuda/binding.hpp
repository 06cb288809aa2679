// All that the shim needs of libtorch's CUDA half. It is a module of its own, because loading that
// half takes seconds and gigabytes that a machine without a GPU should not pay. These may throw.
#pragma once

#include <cstddef>
#include <functional>

struct cuda_binding {
    // Makes the GPU and its stream current on this thread.
    void (*enter)(int ordinal, void *stream);

    // From libtorch's cache for that stream, on the current GPU.
    void *(*allocate)(size_t bytes, void *stream);
    void (*release)(void *memory);
    void (*empty_cache)();

    // Runs the work twice, the second time into a CUDA graph, and returns what replays it.
    std::function<void()> (*capture)(const std::function<void()> &work);
};
