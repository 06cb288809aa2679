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

bool simulated::is_anyone_capturing() {
    return captures > 0;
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
        capture_now->own_steps++;
        return;
    }
    work(stream, copy.data());
    sim_launch(stream, 0, 1);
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

CUDAStream getStreamFromPool(bool /*is_urgent*/, DeviceIndex /*index*/) {
    return {sim_pool_stream()};
}

void setCurrentCUDAStream(CUDAStream stream) {
    stream_now = stream.handle;
}

} // namespace c10::cuda

namespace at::cuda {

// The CPU's matrix products have no workspace.
__attribute__((visibility("default"))) void clearCublasWorkspaces() {
}

CUDAGraph::~CUDAGraph() {
    if (capture_now == this) sim_mistake("a capture was never ended");
    if (pool_number) simulated::leave_pool(pool_number);
}

void CUDAGraph::capture_begin(c10::MempoolId_t shared, cudaStreamCaptureMode mode) {
    if (mode == cudaStreamCaptureModeGlobal) sim_mistake("a capture forbids other threads' calls");
    pool_number = simulated::join_pool(shared.first);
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
    sim_launch(stream_now, static_cast<int>(steps.size()) - own_steps, own_steps);
    sim_note("replay");
}

} // namespace at::cuda
