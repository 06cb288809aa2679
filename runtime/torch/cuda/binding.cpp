#include "runtime/torch/cuda/binding.hpp"

#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAStream.h>
#include <c10/util/ScopeExit.h>

#include <map>
#include <mutex>

// Its own header needs those of cuBLAS and cuSPARSE, which the build otherwise does without.
namespace at::cuda {
__attribute__((visibility("default"))) void clearCublasWorkspaces();
}

struct cuda_graph {
    at::cuda::CUDAGraph recorded;
};

namespace {

void check(cudaError_t code) {
    if (code == cudaSuccess) return;
    cudaGetLastError();
    TORCH_CHECK(false, "CUDA error: ", cudaGetErrorString(code));
}

void enter(int ordinal, void *stream) {
    auto index = static_cast<c10::DeviceIndex>(ordinal);
    // A failed allocation in cuDNN or cuBLAS stays behind, for the next kernel's check to throw.
    cudaGetLastError();
    c10::cuda::set_device(index);
    c10::cuda::setCurrentCUDAStream(
        c10::cuda::getStreamFromExternal(static_cast<cudaStream_t>(stream), index));
}

// A pool's blocks serve only the stream that they were made for, so every capture uses this one.
void *capture_stream(int ordinal) {
    static std::mutex mutex;
    static auto &streams = *new std::map<int, cudaStream_t>;
    std::scoped_lock lock(mutex);
    cudaStream_t &stream = streams[ordinal];
    if (!stream)
        stream =
            c10::cuda::getStreamFromPool(false, static_cast<c10::DeviceIndex>(ordinal)).stream();
    return stream;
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

// The first of each statistic is for all pools.
int64_t reserved_bytes(int ordinal) {
    return c10::cuda::CUDACachingAllocator::getDeviceStats(static_cast<c10::DeviceIndex>(ordinal))
        .reserved_bytes[0]
        .current;
}

cuda_memory_use memory_use(int ordinal, const std::function<void()> &work) {
    namespace cache = c10::cuda::CUDACachingAllocator;
    auto index = static_cast<c10::DeviceIndex>(ordinal);
    size_t free = 0;
    size_t total = 0;
    check(cudaMemGetInfo(&free, &total));
    cache::resetPeakStats(index);
    auto before = cache::getDeviceStats(index);
    int64_t held = before.allocated_bytes[0].current;
    work();
    int64_t peak = cache::getDeviceStats(index).allocated_bytes[0].peak;
    return {free + before.reserved_bytes[0].current - held, static_cast<size_t>(peak - held)};
}

class TimedEvent {
public:
    TimedEvent() {
        check(cudaEventCreateWithFlags(&event_, cudaEventBlockingSync));
    }
    TimedEvent(const TimedEvent &) = delete;
    ~TimedEvent() {
        cudaEventDestroy(event_);
    }
    operator cudaEvent_t() const {
        return event_;
    }

private:
    cudaEvent_t event_ = nullptr;
};

double time_work(void *stream, const std::function<void()> &work) {
    TimedEvent start;
    TimedEvent end;
    float ms = 0;
    check(cudaEventRecord(start, static_cast<cudaStream_t>(stream)));
    work();
    check(cudaEventRecord(end, static_cast<cudaStream_t>(stream)));
    check(cudaEventSynchronize(end));
    check(cudaEventElapsedTime(&ms, start, end));
    return ms;
}

// A capture that fails can leave libtorch's allocator and generator broken. The usual cause, a wait
// for the GPU, is found here at no risk.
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

std::shared_ptr<cuda_graph> capture(const std::function<void()> &work, cuda_graph *sibling) {
    // cuBLAS's workspace must come from the graphs' pool. The stream's is freed when any graph is
    // destroyed.
    at::cuda::clearCublasWorkspaces();
    auto keep_it_private = c10::make_scope_exit(at::cuda::clearCublasWorkspaces);
    auto graph = std::make_shared<cuda_graph>();
    graph->recorded.capture_begin(sibling ? sibling->recorded.pool() : c10::MempoolId_t{0, 0},
                                  cudaStreamCaptureModeThreadLocal);
    try {
        work();
    } catch (...) {
        abandon(graph->recorded);
        throw;
    }
    graph->recorded.capture_end();
    return graph;
}

void replay(cuda_graph &graph) {
    graph.recorded.replay();
}

} // namespace

extern "C" __attribute__((visibility("default"))) const cuda_binding saccade_torch_cuda = {
    .enter = enter,
    .capture_stream = capture_stream,
    .allocate = allocate,
    .release = release,
    .empty_cache = empty_cache,
    .reserved_bytes = reserved_bytes,
    .memory_use = memory_use,
    .time = time_work,
    .run_without_waiting = run_without_waiting,
    .capture = capture,
    .replay = replay,
};
