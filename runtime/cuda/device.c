#include "runtime/cuda/device.h"

#include "runtime/cuda/library.h"

#include <cuda_runtime_api.h>
#include <stdio.h>

/* A failure also stays behind as the thread's last error, where libtorch would find it. */
static enum status check(cudaError_t code, const struct device *device, enum status failure,
                         struct error *error) {
    if (code == cudaSuccess) return ST_OK;
    cudaGetLastError();
    return FAIL(error, failure, "%s failed with CUDA error %d (%s)", device->name, (int)code,
                cudaGetErrorString(code));
}

/* Copies and events allocate nothing, so they fail only when earlier work has broken the context.
 * That covers every sticky error, listed or not, without a table of codes. */
static enum status check_work(cudaError_t code, const struct device *device, struct error *error) {
    return check(code, device, ST_DEVICE_LOST, error);
}

static enum status check_setup(cudaError_t code, const struct device *device, struct error *error) {
    return check(code, device, ST_DEVICE_FULL, error);
}

static void *pin(struct allocator *allocator, size_t bytes) {
    (void)allocator;
    void *memory;
    if (cudaHostAlloc(&memory, bytes, cudaHostAllocPortable) == cudaSuccess) return memory;
    cudaGetLastError();
    return NULL;
}

static void unpin(struct allocator *allocator, void *memory) {
    (void)allocator;
    if (memory) cudaFreeHost(memory);
}

static struct allocator pinned_memory = {pin, unpin};

static enum status enter(struct device *device, struct error *error) {
    return check_setup(cudaSetDevice(device->ordinal), device, error);
}

static enum status copy(struct device *device, enum device_stream stream, void *to,
                        const void *from, size_t bytes, struct error *error) {
    enum cudaMemcpyKind kind =
        stream == STREAM_IN ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost;
    return check_work(cudaMemcpyAsync(to, from, bytes, kind, device->streams[stream]), device,
                      error);
}

static enum status event_create(struct device *device, enum event_use use,
                                struct device_event **event, struct error *error) {
    unsigned flags = cudaEventDisableTiming | (use == EVENT_FOR_THREAD ? cudaEventBlockingSync : 0);
    cudaEvent_t made;
    TRY(check_setup(cudaEventCreateWithFlags(&made, flags), device, error));
    *event = (struct device_event *)made;
    return ST_OK;
}

static void event_destroy(struct device *device, struct device_event *event) {
    (void)device;
    if (event) cudaEventDestroy((cudaEvent_t)event);
}

static enum status event_record(struct device *device, struct device_event *event,
                                enum device_stream stream, struct error *error) {
    return check_work(cudaEventRecord((cudaEvent_t)event, device->streams[stream]), device, error);
}

static enum status stream_wait(struct device *device, enum device_stream stream,
                               struct device_event *event, struct error *error) {
    return check_work(cudaStreamWaitEvent(device->streams[stream], (cudaEvent_t)event, 0), device,
                      error);
}

static enum status event_wait(struct device *device, struct device_event *event,
                              struct error *error) {
    return check_work(cudaEventSynchronize((cudaEvent_t)event), device, error);
}

static void close_device(struct device *device) {
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        if (device->streams[stream]) cudaStreamDestroy(device->streams[stream]);
}

static enum status take_resources(struct device *device, struct error *error) {
    TRY(enter(device, error));
    /* For the waits that libtorch makes itself, at load and in a model's .item(). */
    TRY(check_setup(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync), device, error));
    for (int i = 0; i < STREAM_COUNT; i++) {
        cudaStream_t stream;
        TRY(check_setup(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), device, error));
        device->streams[i] = stream;
    }
    struct cudaDeviceProp properties;
    TRY(check_setup(cudaGetDeviceProperties(&properties, device->ordinal), device, error));
    device->memory_bytes = properties.totalGlobalMem;
    snprintf(device->description, sizeof device->description, "%.96s, %.0f GiB", properties.name,
             (double)properties.totalGlobalMem / (1 << 30));
    if (cuda_kernels_open(device->ordinal, &device->kernels, &device->why_no_kernels) != ST_OK)
        device->kernels = NULL;
    return ST_OK;
}

enum status cuda_open(int ordinal, struct device *device, struct error *error) {
    *device = (struct device){.is_gpu = true,
                              .ordinal = ordinal,
                              .staging = &pinned_memory,
                              .enter = enter,
                              .copy = copy,
                              .event_create = event_create,
                              .event_destroy = event_destroy,
                              .event_record = event_record,
                              .stream_wait = stream_wait,
                              .event_wait = event_wait,
                              .close = close_device};
    snprintf(device->name, sizeof device->name, "cuda:%d", ordinal);
    if (take_resources(device, error) == ST_OK) return ST_OK;
    close_device(device);
    return FAIL(error, ST_DEVICE_FULL, "%s; see whether another program holds it, with nvidia-smi",
                error->message);
}
