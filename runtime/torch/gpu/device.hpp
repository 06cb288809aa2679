// The calling thread's device.
#pragma once

#include "runtime/torch/cuda/binding.hpp"
#include "runtime/torch/values.hpp"

namespace saccade {

// Once, before any thread attaches. binding may be null.
void start_gpus(const cuda_binding *binding, precision precision);
precision gpu_precision();
bool allows_tf32();
// What autocast makes of a convolution's factors under that precision.
at::ScalarType reduced_type();

// Once on each worker. On a GPU it sets device.memory, and throws if libtorch cannot use the card.
void attach_device(device &device);
at::Device attached_device();

// Before each use of libtorch: on a GPU, directs its work to the compute stream.
void enter_device(bool reduce_precision);

// Held for each use of libtorch, and not twice by one thread. Capturing and destroying a graph
// change state that all GPUs share, so those hold it exclusively, ahead of calls that come later.
// On the CPU it does nothing.
class GpuLock {
public:
    enum Kind : uint8_t { shared, exclusive, try_exclusive };

    explicit GpuLock(Kind kind);
    ~GpuLock();
    GpuLock(const GpuLock &) = delete;
    GpuLock &operator=(const GpuLock &) = delete;

    bool is_held() const {
        return held_;
    }

private:
    bool held_;
};

// Gives a GPU's cached memory back to the driver.
void trim_device();

// The rest is only for a thread that has a GPU.

const device &attached_gpu();
const cuda_binding &cuda();

// Where work goes now, for our own kernels.
void *current_stream();
// Throws what a launch of one has reported.
void check_launch(status status, const error &error);

// The least of a few runs' times, after one that warms up.
double best_gpu_ms(const std::function<void()> &work);

// While one lives, this thread's work goes to the stream on which graphs are captured.
class OnCaptureStream {
public:
    OnCaptureStream();
    OnCaptureStream(const OnCaptureStream &) = delete;
    ~OnCaptureStream();
};

} // namespace saccade
