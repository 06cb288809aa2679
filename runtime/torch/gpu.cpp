#include "runtime/torch/gpu.hpp"

#include "runtime/torch/cuda/binding.hpp"

#include <ATen/Context.h>
#include <ATen/autocast_mode.h>

#include <pthread.h>

#include <algorithm>

namespace saccade {
namespace {

const cuda_binding *cuda = nullptr;
precision chosen_precision = PRECISION_FLOAT32;
const device no_gpu = {};
thread_local const device *attached = &no_gpu;
// std::shared_mutex prefers readers, and two busy GPUs would keep a load waiting for ever.
pthread_rwlock_t turns = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

// Inputs come from the in stream's cache. A block from the compute stream's may still be in use by
// kernels that are queued there, and the copy would not wait for them.
void *allocate_input(allocator * /*self*/, size_t bytes) {
    try {
        // For an empty array libtorch would give a null pointer, which here means failure.
        return cuda->allocate(std::max<size_t>(bytes, 1), attached->streams[STREAM_IN]);
    } catch (const std::exception &) {
        return nullptr;
    }
}

void release_input(allocator * /*self*/, void *memory) {
    if (memory) cuda->release(memory);
}

allocator input_memory = {allocate_input, release_input};

} // namespace

void start_gpus(const cuda_binding *binding, precision precision) {
    cuda = binding;
    chosen_precision = precision;
    if (!cuda) return;
    // libtorch's default is TF32 for convolutions, which keeps 10 bits of each factor.
    at::globalContext().setAllowTF32CuDNN(allows_tf32());
    at::globalContext().setAllowTF32CuBLAS(allows_tf32());
}

bool allows_tf32() {
    return chosen_precision == PRECISION_TF32;
}

void attach_device(device &device) {
    attached = &device;
    if (!device.is_gpu) return;
    GpuTurn turn(GpuTurn::shared);
    device.memory = &input_memory;
    at::globalContext().lazyInitDevice(at::kCUDA);
    // Cached casts would be freed under a CUDA graph that refers to them.
    at::autocast::set_autocast_cache_enabled(false);
    at::autocast::set_autocast_dtype(
        at::kCUDA, chosen_precision == PRECISION_BFLOAT16 ? at::kBFloat16 : at::kHalf);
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
    cuda->enter(attached->ordinal, attached->streams[STREAM_COMPUTE]);
    bool half = chosen_precision == PRECISION_FLOAT16 || chosen_precision == PRECISION_BFLOAT16;
    at::autocast::set_autocast_enabled(at::kCUDA, reduce_precision && half);
}

GpuTurn::GpuTurn(Kind kind) : held_(attached->is_gpu) {
    if (held_) (kind == alone ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&turns);
}

GpuTurn::~GpuTurn() {
    if (held_) pthread_rwlock_unlock(&turns);
}

void trim_device() {
    if (attached->is_gpu) cuda->empty_cache();
}

CapturedCall::CapturedCall(const engine_call &call, const Work &work)
    : call_(call), inputs_(wrap_inputs(call, attached_device())) {
    for (at::Tensor &input : inputs_) input = input.clone();
    replay_ = cuda->capture([&] { outputs_ = work(inputs_); });
}

bool CapturedCall::matches(const engine_call &call) const {
    return call.tuned == call_.tuned && call.channels_last == call_.channels_last &&
           keypoints_plans_equal(call.keypoints, call_.keypoints) &&
           engine_inputs_alike(&call.inputs, &call_.inputs);
}

std::vector<NamedTensor> CapturedCall::replay(const std::vector<at::Tensor> &inputs) const {
    for (size_t i = 0; i < inputs.size(); i++) inputs_[i].copy_(inputs[i]);
    replay_();
    std::vector<NamedTensor> copies = outputs_;
    for (NamedTensor &output : copies) output.tensor = output.tensor.clone();
    return copies;
}

} // namespace saccade
