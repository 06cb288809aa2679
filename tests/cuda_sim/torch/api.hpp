// A stand-in for libtorch's CUDA half: what runtime/torch/cuda/binding.cpp calls, under the same
// names. It also gives a CPU-only libtorch CUDA tensors, whose operators the CPU's kernels compute.
#pragma once

extern "C" {
#include "tests/cuda_sim/sim.h"
}

#include <c10/core/Device.h>

#include <functional>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace c10::cuda {

struct CUDAStream {
    cudaStream_t stream;
};

enum class SyncDebugMode : uint8_t { L_DISABLED, L_ERROR };

struct WarningState {
    void set_sync_debug_mode(SyncDebugMode wanted) {
        mode = wanted;
    }
    SyncDebugMode mode = SyncDebugMode::L_DISABLED;
};

WarningState &warning_state();
void set_device(DeviceIndex index);
CUDAStream getStreamFromExternal(cudaStream_t stream, DeviceIndex index);
void setCurrentCUDAStream(CUDAStream stream);

namespace CUDACachingAllocator {
void *raw_alloc_with_stream(size_t bytes, cudaStream_t stream);
void raw_delete(void *memory);
void emptyCache();
} // namespace CUDACachingAllocator

} // namespace c10::cuda

namespace at::cuda {

// Like a real one, it replays operators on the addresses that they had, and nothing else.
struct CUDAGraph {
    CUDAGraph() = default;
    CUDAGraph(const CUDAGraph &) = delete;
    ~CUDAGraph();
    void capture_begin(std::pair<int, int> pool, cudaStreamCaptureMode mode);
    void capture_end();
    void replay();

    std::vector<std::function<void()>> steps;
};

} // namespace at::cuda

#pragma GCC visibility pop

namespace simulated {

// This thread's.
cudaStream_t current_stream();
at::cuda::CUDAGraph *current_capture();

// Throws as libtorch does after a sticky error.
void check_device();

// Lets the cache free what a graph's pool holds.
void retire_pool(const at::cuda::CUDAGraph *graph);

} // namespace simulated
