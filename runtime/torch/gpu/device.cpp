#include "runtime/torch/gpu/device.hpp"

#include "runtime/torch/gpu/index_guard.hpp"

#include <ATen/Context.h>
#include <ATen/autocast_mode.h>

#include <pthread.h>

#include <algorithm>

namespace saccade {
namespace {

const cuda_binding *binding = nullptr;
precision chosen_precision = PRECISION_FLOAT32;
const device no_gpu = {};
thread_local const device *attached = &no_gpu;
thread_local bool is_capturing = false;
// std::shared_mutex prefers readers, and two busy GPUs would keep a load waiting for ever.
pthread_rwlock_t gpu_rwlock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

// Inputs come from the in stream's cache. A block from the compute stream's may still be in use by
// kernels that are queued there, and the copy would not wait for them.
void *allocate_input(allocator * /*self*/, size_t bytes) {
    try {
        // For an empty array libtorch would give a null pointer, which here means failure.
        return binding->allocate(std::max<size_t>(bytes, 1), attached->streams[STREAM_IN]);
    } catch (const std::exception &) {
        return nullptr;
    }
}

void release_input(allocator * /*self*/, void *memory) {
    if (memory) binding->release(memory);
}

allocator input_memory = {allocate_input, release_input};

} // namespace

void start_gpus(const cuda_binding *given, precision precision) {
    binding = given;
    chosen_precision = precision;
    if (!binding) return;
    install_index_guard();
    // libtorch's default is TF32 for convolutions, which keeps 10 bits of each factor.
    at::globalContext().setAllowTF32CuDNN(allows_tf32());
    at::globalContext().setAllowTF32CuBLAS(allows_tf32());
}

precision gpu_precision() {
    return chosen_precision;
}

at::ScalarType reduced_type() {
    if (chosen_precision == PRECISION_FLOAT16) return at::kHalf;
    return chosen_precision == PRECISION_BFLOAT16 ? at::kBFloat16 : at::kFloat;
}

bool allows_tf32() {
    return chosen_precision == PRECISION_TF32;
}

void attach_device(device &device) {
    attached = &device;
    if (!device.is_gpu) return;
    GpuLock lock(GpuLock::shared);
    device.memory = &input_memory;
    at::globalContext().lazyInitDevice(at::kCUDA);
    // Cached casts would be freed under a CUDA graph that refers to them.
    at::autocast::set_autocast_cache_enabled(false);
    if (reduced_type() != at::kFloat) at::autocast::set_autocast_dtype(at::kCUDA, reduced_type());
    enter_device(false);
    // Each libtorch has kernels for only some cards, and running one is the way to find out.
    at::ones({1}, attached_device()).add_(1).item();
}

at::Device attached_device() {
    if (!attached->is_gpu) return at::kCPU;
    return {at::kCUDA, static_cast<c10::DeviceIndex>(attached->ordinal)};
}

void enter_device(bool reduce_precision) {
    if (!attached->is_gpu) return;
    binding->enter(attached->ordinal, current_stream());
    at::autocast::set_autocast_enabled(at::kCUDA, reduce_precision && reduced_type() != at::kFloat);
}

GpuLock::GpuLock(Kind kind) : held_(attached->is_gpu) {
    if (!held_) return;
    if (kind == try_exclusive)
        held_ = pthread_rwlock_trywrlock(&gpu_rwlock) == 0;
    else
        (kind == exclusive ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&gpu_rwlock);
}

GpuLock::~GpuLock() {
    if (held_) pthread_rwlock_unlock(&gpu_rwlock);
}

void trim_device() {
    if (attached->is_gpu) binding->empty_cache();
}

const device &attached_gpu() {
    return *attached;
}

const cuda_binding &cuda() {
    return *binding;
}

void *current_stream() {
    return is_capturing ? binding->capture_stream(attached->ordinal)
                        : attached->streams[STREAM_COMPUTE];
}

void check_launch(status status, const error &error) {
    // Inside the interpreter only an exception's text survives, and faults.cpp knows these words.
    TORCH_CHECK(status == ST_OK, status == ST_DEVICE_FULL ? "CUDA out of memory: " : "",
                error.message);
}

double best_gpu_ms(const std::function<void()> &work) {
    constexpr int rounds = 3;
    double best = INFINITY;
    work();
    for (int round = 0; round < rounds; round++)
        best = std::min(best, binding->time(current_stream(), work));
    return best;
}

OnCaptureStream::OnCaptureStream() {
    is_capturing = true;
    enter_device(false);
}

OnCaptureStream::~OnCaptureStream() {
    is_capturing = false;
}

} // namespace saccade
