// All that the shim needs of libtorch's CUDA half. It is a module of its own, because loading that
// half takes seconds and gigabytes that a machine without a GPU should not pay. These may throw.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>

struct cuda_graph;

struct cuda_memory_use {
    size_t room_bytes; // free on the card or in the cache, before the work
    size_t peak_bytes; // more than before
};

struct cuda_binding {
    // Makes the GPU and its stream current on this thread.
    void (*enter)(int ordinal, void *stream);
    // The stream that a graph of this GPU is captured on. Nothing ever runs there.
    void *(*capture_stream)(int ordinal);

    // From libtorch's cache for that stream, on the current GPU.
    void *(*allocate)(size_t bytes, void *stream);
    void (*release)(void *memory);
    void (*empty_cache)();
    // Other threads' tensors count in these two.
    int64_t (*reserved_bytes)(int ordinal);
    cuda_memory_use (*memory_use)(int ordinal, const std::function<void()> &work);

    // The milliseconds that the stream takes over what the work queues there.
    double (*time)(void *stream, const std::function<void()> &work);

    // Throws if the work waits for the GPU. That mode is process-wide.
    void (*run_without_waiting)(const std::function<void()> &work);
    // Records the work, on the current stream. The graph shares the memory pool of its sibling,
    // which may be null, so the two must never run at once.
    std::shared_ptr<cuda_graph> (*capture)(const std::function<void()> &work, cuda_graph *sibling);
    void (*replay)(cuda_graph &graph);
};
