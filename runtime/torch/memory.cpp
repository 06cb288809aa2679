#include "runtime/torch/memory.hpp"

#include <c10/core/CPUAllocator.h>

namespace saccade {
namespace {

// A deleter is a bare function, so it has nowhere else to find its allocator.
allocator *installed = nullptr;

void release(void *memory) {
    installed->release(installed, memory);
}

struct Adapter final : c10::Allocator {
    c10::DataPtr allocate(size_t bytes) override {
        void *memory = bytes > 0 ? installed->allocate(installed, bytes) : nullptr;
        TORCH_CHECK_WITH(OutOfMemoryError, memory || bytes == 0, memory_refused);
        return {memory, memory, release, c10::Device(c10::kCPU)};
    }

    c10::DeleterFnPtr raw_deleter() const override {
        return release;
    }

    void copy_data(void *to, const void *from, size_t bytes) const override {
        default_copy_data(to, from, bytes);
    }
};

} // namespace

void install_allocator(allocator *source) {
    installed = source;
    // Never deleted: libtorch frees tensors from static destructors.
    static auto *adapter = new Adapter;
    c10::SetCPUAllocator(adapter, /*priority=*/1);
}

} // namespace saccade
