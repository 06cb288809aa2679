#include "runtime/cuda/launch.h"

#include "runtime/cpu/counting.h"
#include "runtime/cuda/code.h"

#include <cuda_runtime_api.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum { MAX_GPUS = 64, OLDEST_CAPABILITY = 80 };

#define KERNEL_ENTRY(file, name, ...) {#file, #name},
static const struct {
    const char *file, *name;
} catalog[KERNEL_COUNT] = {ALL_KERNELS(KERNEL_ENTRY)};

static struct loaded {
    atomic_bool is_ready;
    const void *kernels[KERNEL_COUNT];
} gpus[MAX_GPUS];

/* A failure also stays behind as the thread's last error, where libtorch would find it. */
static enum status check(cudaError_t code, enum status failure, const char *action,
                         const char *subject, struct error *error) {
    if (code == cudaSuccess) return ST_OK;
    cudaGetLastError();
    return FAIL(error, failure, "%s %s failed with CUDA error %d (%s)", action, subject, (int)code,
                cudaGetErrorString(code));
}

static enum status read_attribute(enum cudaDeviceAttr attribute, int ordinal, int *value,
                                  struct error *error) {
    return check(cudaDeviceGetAttribute(value, attribute, ordinal), ST_INTERNAL, "asking about",
                 "the GPU", error);
}

static enum status find_current_gpu(int *ordinal, struct error *error) {
    return check(cudaGetDevice(ordinal), ST_INTERNAL, "finding", "the current GPU", error);
}

#if CUDART_VERSION >= 12080
static enum status load_kernel(cudaLibrary_t library, const char *name, const void **loaded,
                               struct error *error) {
    cudaKernel_t kernel;
    TRY(check(cudaLibraryGetKernel(&kernel, library, name), ST_DEVICE_FULL, "finding the kernel",
              name, error));
    *loaded = kernel;
    /* CUDA loads lazily, and this counts as a first use. */
    struct cudaFuncAttributes attributes;
    return check(cudaFuncGetAttributes(&attributes, kernel), ST_DEVICE_FULL, "loading the kernel",
                 name, error);
}

/* Loads every kernel of that file. */
static enum status load_file(struct loaded *gpu, const char *file, int capability,
                             cudaLibrary_t *library, struct error *error) {
    const struct cuda_code *code = cuda_code_find(cuda_codes, file, capability);
    if (!code)
        return FAIL(error, ST_NOT_SUPPORTED,
                    "this build has no kernels for compute capability %d.%d; add %d to CMake's "
                    "SACCADE_CUDA_ARCHITECTURES",
                    capability / 10, capability % 10, capability);
    cudaLibrary_t made;
    TRY(check(cudaLibraryLoadData(&made, code->bytes, NULL, NULL, 0, NULL, NULL, 0), ST_DEVICE_FULL,
              "loading the kernels in", file, error));
    *library = made;
    for (int i = 0; i < KERNEL_COUNT; i++)
        if (strcmp(catalog[i].file, file) == 0)
            TRY(load_kernel(made, catalog[i].name, &gpu->kernels[i], error));
    return ST_OK;
}

static enum status load_files(struct loaded *gpu, int capability, struct error *error) {
    cudaLibrary_t libraries[KERNEL_COUNT] = {0};
    enum status status = ST_OK;
    for (int i = 0; i < KERNEL_COUNT && status == ST_OK; i++)
        if (!gpu->kernels[i])
            status = load_file(gpu, catalog[i].file, capability, &libraries[i], error);
    if (status == ST_OK) return ST_OK;
    for (int i = 0; i < KERNEL_COUNT; i++) {
        if (libraries[i] && cudaLibraryUnload(libraries[i]) != cudaSuccess) cudaGetLastError();
        gpu->kernels[i] = NULL;
    }
    return status;
}
#else
/* The build compiles no kernels for such a toolkit, so nothing comes this far. */
static enum status load_files(struct loaded *gpu, int capability, struct error *error) {
    (void)gpu, (void)capability;
    return FAIL(error, ST_NOT_SUPPORTED, "loading kernels needs CUDA 12.8 or later");
}
#endif

enum status launch_load_kernels(int ordinal, struct error *error) {
    int major, minor;
    TRY(read_attribute(cudaDevAttrComputeCapabilityMajor, ordinal, &major, error));
    TRY(read_attribute(cudaDevAttrComputeCapabilityMinor, ordinal, &minor, error));
    int capability = major * 10 + minor;
    if (capability < OLDEST_CAPABILITY)
        return FAIL(error, ST_NOT_SUPPORTED,
                    "the card's compute capability is %d.%d, and saccade's kernels need 8.0", major,
                    minor);
    if (!cuda_codes->file)
        return FAIL(error, ST_NOT_SUPPORTED, "this build has no kernels: %s", cuda_why_no_code);
    if (ordinal >= MAX_GPUS)
        return FAIL(error, ST_NOT_SUPPORTED, "saccade's kernels serve the first %d GPUs", MAX_GPUS);

    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    struct loaded *gpu = &gpus[ordinal];
    pthread_mutex_lock(&lock);
    enum status status = gpu->is_ready ? ST_OK : load_files(gpu, capability, error);
    gpu->is_ready = status == ST_OK;
    pthread_mutex_unlock(&lock);
    return status;
}

struct grid launch_grid(size_t threads, int items) {
    return (struct grid){divide_up(threads, BLOCK_THREADS), 1, items, BLOCK_THREADS};
}

enum status launch(void *stream, enum kernel kernel, struct grid grid, const void *arguments,
                   struct error *error) {
    if (grid.blocks > INT_MAX || grid.rows > LAUNCH_MAX_ITEMS || grid.items > LAUNCH_MAX_ITEMS)
        return FAIL_TOO_LARGE(error);
    if (!grid.blocks || !grid.items) return ST_OK;
    int ordinal;
    TRY(find_current_gpu(&ordinal, error));
    if (ordinal >= MAX_GPUS || !gpus[ordinal].is_ready)
        return FAIL(error, ST_INTERNAL, "the kernels were not loaded for cuda:%d", ordinal);
    dim3 blocks = {(unsigned)grid.blocks, (unsigned)grid.rows, (unsigned)grid.items};
    dim3 threads = {(unsigned)grid.threads, 1, 1};
    void *list[] = {(void *)arguments};
    return check(cudaLaunchKernel(gpus[ordinal].kernels[kernel], blocks, threads, list, 0, stream),
                 ST_INTERNAL, "launching the kernel", catalog[kernel].name, error);
}

enum status launch_count_multiprocessors(int *count, struct error *error) {
    int ordinal;
    TRY(find_current_gpu(&ordinal, error));
    return read_attribute(cudaDevAttrMultiProcessorCount, ordinal, count, error);
}
