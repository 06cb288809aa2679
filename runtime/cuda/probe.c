/* Whether this machine can run CUDA, and if not, why. It creates no context. */
#include "runtime/cuda/device.h"
#include "runtime/device/gpu.h"
#include "runtime/os/module.h"

#include <cuda_runtime_api.h>

enum {
    CUDA_MAJOR = CUDART_VERSION / 1000,
    OLDEST_DRIVER = CUDA_MAJOR >= 13 ? 580 : 525,
    OLDEST_CAPABILITY = CUDA_MAJOR >= 13 ? 75 : 50,
};

static enum status count_gpus(int *count, struct error *error) {
    int driver = 0;
    *count = 0;
    cudaDriverGetVersion(&driver);
    /* With no driver at all, the count would fail as it does with an old one. */
    cudaError_t code = driver ? cudaGetDeviceCount(count) : cudaErrorStubLibrary;
    if (code == cudaSuccess && *count > 0) return ST_OK;
    switch (code) {
    case cudaErrorStubLibrary:
        return FAIL(error, ST_BAD_SETTING,
                    "there is no NVIDIA driver; install version %d or later, or start the "
                    "container with its GPUs",
                    OLDEST_DRIVER);
    case cudaErrorInsufficientDriver:
        return FAIL(error, ST_BAD_SETTING,
                    "the NVIDIA driver is too old: it supports CUDA %d.%d and this build needs %d; "
                    "install version %d or later, or build against a libtorch for CUDA %d",
                    driver / 1000, driver % 1000 / 10, CUDA_MAJOR, OLDEST_DRIVER, driver / 1000);
    case cudaSuccess:
    case cudaErrorNoDevice:
        return FAIL(error, ST_BAD_SETTING,
                    "the NVIDIA driver shows no GPU; check CUDA_VISIBLE_DEVICES, or ask the "
                    "scheduler for one");
    default:
        return FAIL(error, ST_BAD_SETTING,
                    "CUDA cannot start, with error %d (%s); check the driver with nvidia-smi",
                    (int)code, cudaGetErrorString(code));
    }
}

static enum status check_gpu(int ordinal, struct error *error) {
    int major = 0;
    int minor = 0;
    cudaError_t code = cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, ordinal);
    if (code == cudaSuccess)
        code = cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, ordinal);
    if (code != cudaSuccess)
        return FAIL(error, ST_BAD_SETTING, "cuda:%d does not answer (%s); check it with nvidia-smi",
                    ordinal, cudaGetErrorString(code));
    if (major * 10 + minor >= OLDEST_CAPABILITY) return ST_OK;
    return FAIL(error, ST_BAD_SETTING,
                "cuda:%d is too old: its compute capability is %d.%d and CUDA %d needs %d.%d; use "
                "a newer card, or build against a libtorch for an older CUDA",
                ordinal, major, minor, CUDA_MAJOR, OLDEST_CAPABILITY / 10, OLDEST_CAPABILITY % 10);
}

MODULE_EXPORT const struct gpu_driver saccade_cuda = {count_gpus, check_gpu, cuda_open};
