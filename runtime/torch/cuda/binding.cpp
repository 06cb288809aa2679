#include "runtime/torch/cuda/binding.hpp"

#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAStream.h>
#include <c10/util/ScopeExit.h>

#include <memory>

// Its own header needs those of cuBLAS and cuSPARSE, which the build otherwise does without.
namespace at::cuda {
__attribute__((visibility("default"))) void clearCublasWorkspaces();
}

namespace {

void enter(int ordinal, void *stream) {
    auto index = static_cast<c10::DeviceIndex>(ordinal);
    // A failed allocation in cuDNN or cuBLAS stays behind, for the next kernel's check to throw.
    cudaGetLastError();
    c10::cuda::set_device(index);
    c10::cuda::setCurrentCUDAStream(
        c10::cuda::getStreamFromExternal(static_cast<cudaStream_t>(stream), index));
}

void *allocate(size_t bytes, void *stream) {
    return c10::cuda::CUDACachingAllocator::raw_alloc_with_stream(
        bytes, static_cast<cudaStream_t>(stream));
}

void release(void *memory) {
    c10::cuda::CUDACachingAllocator::raw_delete(memory);
}

void empty_cache() {
    c10::cuda::CUDACachingAllocator::emptyCache();
}

// A capture that fails can leave libtorch's allocator and generator broken. The usual cause, a wait
// for the GPU, is found here at no risk. The mode is process-wide.
void run_without_waiting(const std::function<void()> &work) {
    using c10::cuda::SyncDebugMode;
    c10::cuda::warning_state().set_sync_debug_mode(SyncDebugMode::L_ERROR);
    auto restore = c10::make_scope_exit(
        [] { c10::cuda::warning_state().set_sync_debug_mode(SyncDebugMode::L_DISABLED); });
    work();
}

// The stream is unusable until its capture has ended. The work's own failure is the one to report.
void abandon(at::cuda::CUDAGraph &graph) {
    try {
        graph.capture_end();
    } catch (const std::exception &) {
        cudaGetLastError();
    }
}

std::function<void()> capture(const std::function<void()> &work) {
    run_without_waiting(work);
    // cuBLAS's workspace must be the graph's own. The stream's is freed when any graph is
    // destroyed.
    at::cuda::clearCublasWorkspaces();
    auto keep_it_private = c10::make_scope_exit(at::cuda::clearCublasWorkspaces);
    // During a capture the allocator cannot free its cache to make room.
    empty_cache();
    // Each graph has a pool of its own, since batches come in any order.
    auto graph = std::make_shared<at::cuda::CUDAGraph>();
    graph->capture_begin({0, 0}, cudaStreamCaptureModeThreadLocal);
    try {
        work();
    } catch (...) {
        abandon(*graph);
        throw;
    }
    graph->capture_end();
    return [graph] { graph->replay(); };
}

} // namespace

extern "C" __attribute__((visibility("default")))
const cuda_binding saccade_torch_cuda = {enter, allocate, release, empty_cache, capture};
