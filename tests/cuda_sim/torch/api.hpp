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

namespace c10 {
using MempoolId_t = std::pair<unsigned long long, unsigned long long>;
}

namespace c10::cuda {

struct CUDAStream {
    cudaStream_t stream() const {
        return handle;
    }
    cudaStream_t handle;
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
CUDAStream getStreamFromPool(bool is_urgent, DeviceIndex index);
void setCurrentCUDAStream(CUDAStream stream);

namespace CUDACachingAllocator {
void *raw_alloc_with_stream(size_t bytes, cudaStream_t stream);
void raw_delete(void *memory);
void emptyCache();

struct DeviceStats {
    struct {
        int64_t current, peak;
    } allocated_bytes[1], reserved_bytes[1];
};
DeviceStats getDeviceStats(DeviceIndex index);
void resetPeakStats(DeviceIndex index);
} // namespace CUDACachingAllocator

} // namespace c10::cuda

namespace at::cuda {

// Like a real one, it replays operators on the addresses that they had, and nothing else.
struct CUDAGraph {
    CUDAGraph() = default;
    CUDAGraph(const CUDAGraph &) = delete;
    ~CUDAGraph();
    void capture_begin(c10::MempoolId_t shared, cudaStreamCaptureMode mode);
    void capture_end();
    void replay();
    c10::MempoolId_t pool() const {
        return {pool_number, 0};
    }

    std::vector<std::function<void()>> steps;
    int own_steps = 0; // of those
    unsigned long long pool_number = 0;
};

} // namespace at::cuda

#pragma GCC visibility pop

namespace simulated {

// This thread's.
cudaStream_t current_stream();
at::cuda::CUDAGraph *current_capture();

// Throws as libtorch does after a sticky error.
void check_device();

bool is_anyone_capturing();

// With 0 it makes a new pool. The cache may free a pool's memory once its last graph has left.
unsigned long long join_pool(unsigned long long number);
void leave_pool(unsigned long long number);

} // namespace simulated
