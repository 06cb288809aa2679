// The simulated backend's streams and graphs, and its registration with libtorch.
#include "tests/cuda_sim/torch/api.hpp"

#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <atomic>

namespace {

thread_local cudaStream_t stream_now = nullptr;
thread_local at::cuda::CUDAGraph *capture_now = nullptr;
std::atomic<int> captures = 0;

using Guard = c10::impl::NoOpDeviceGuardImpl<c10::DeviceType::CUDA>;
C10_REGISTER_GUARD_IMPL(CUDA, Guard);

} // namespace

namespace at {

struct CUDAHooks final : CUDAHooksInterface {
    explicit CUDAHooks(CUDAHooksArgs /*unused*/) {
    }
    void init() const override {
    }
    bool hasCUDA() const override {
        return true;
    }
};

REGISTER_CUDA_HOOKS(CUDAHooks);

} // namespace at

cudaStream_t simulated::current_stream() {
    return stream_now;
}

at::cuda::CUDAGraph *simulated::current_capture() {
    return capture_now;
}

void simulated::check_device() {
    cudaError_t code = sim_failure();
    TORCH_CHECK(code == cudaSuccess, "CUDA error: ", cudaGetErrorString(code));
}

void sim_run_kernel(cudaStream_t stream, void (*work)(cudaStream_t, const void *),
                    const void *argument, size_t bytes) {
    const char *first = static_cast<const char *>(argument);
    std::vector<char> copy(first, first + bytes);
    if (capture_now) {
        if (stream != stream_now) sim_mistake("a kernel was launched outside the captured stream");
        capture_now->steps.emplace_back([work, copy] { work(stream_now, copy.data()); });
        return;
    }
    work(stream, copy.data());
    sim_launch(stream, 1);
}

namespace c10::cuda {

WarningState &warning_state() {
    static WarningState state;
    return state;
}

void set_device(DeviceIndex index) {
    cudaSetDevice(index);
}

CUDAStream getStreamFromExternal(cudaStream_t stream, DeviceIndex /*index*/) {
    return {stream};
}

void setCurrentCUDAStream(CUDAStream stream) {
    stream_now = stream.stream;
}

} // namespace c10::cuda

namespace at::cuda {

// The CPU's matrix products have no workspace.
__attribute__((visibility("default"))) void clearCublasWorkspaces() {
}

CUDAGraph::~CUDAGraph() {
    if (capture_now == this) sim_mistake("a capture was never ended");
    simulated::retire_pool(this);
}

void CUDAGraph::capture_begin(std::pair<int, int> pool, cudaStreamCaptureMode mode) {
    if (sim_is_serving()) sim_mistake("a graph was captured while serving");
    if (mode == cudaStreamCaptureModeGlobal) sim_mistake("a capture forbids other threads' calls");
    if (pool != std::pair(0, 0)) sim_mistake("graphs that share a pool must replay in order");
    if (captures++ > 0) sim_mistake("two captures ran at once");
    capture_now = this;
}

void CUDAGraph::capture_end() {
    capture_now = nullptr;
    captures--;
    sim_note("capture");
}

void CUDAGraph::replay() {
    simulated::check_device();
    for (const auto &step : steps) step();
    sim_launch(stream_now, static_cast<int>(steps.size()));
    sim_note("replay");
}

} // namespace at::cuda
