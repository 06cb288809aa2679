// The calling thread's device, and CUDA graphs on it.
#pragma once

#include "runtime/torch/values.hpp"

#include <functional>

namespace saccade {

// Once, before any thread attaches. binding may be null.
void start_gpus(const cuda_binding *binding, precision precision);
bool allows_tf32();

// Once on each worker. On a GPU it sets device.memory, and throws if libtorch cannot use the card.
void attach_device(device &device);
at::Device attached_device();

// Before each use of libtorch: on a GPU, directs its work to the compute stream.
void enter_device(bool reduce_precision);

// Held for each use of libtorch, and not twice by one thread. Capturing, destroying a graph and
// emptying the cache change state that all GPUs share, so those take a turn alone, ahead of calls
// that come later. On the CPU it does nothing.
class GpuTurn {
public:
    enum Kind : uint8_t { shared, alone };

    explicit GpuTurn(Kind kind);
    ~GpuTurn();
    GpuTurn(const GpuTurn &) = delete;
    GpuTurn &operator=(const GpuTurn &) = delete;

private:
    bool held_;
};

// Gives a GPU's cached memory back to the driver.
void trim_device();

// One call's work as a CUDA graph, with the tensors whose addresses the graph has fixed.
class CapturedCall {
public:
    using Work = std::function<std::vector<NamedTensor>(const std::vector<at::Tensor> &inputs)>;

    CapturedCall(const engine_call &call, const Work &work);
    bool matches(const engine_call &call) const;
    // The results are copies, so the next replay may be queued before they have left the device.
    std::vector<NamedTensor> replay(const std::vector<at::Tensor> &inputs) const;

private:
    engine_call call_;
    std::vector<at::Tensor> inputs_;
    std::vector<NamedTensor> outputs_;
    std::function<void()> replay_;
};

} // namespace saccade
