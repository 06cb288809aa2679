/* The calls that runtime/cuda makes of CUDA, over the emulator, and the checker's memory there. */
#include "runtime/cuda/code.h"
#include "runtime/cuda/launch.h"
#include "tests/kernels/cuda/backend.h"
#include "tests/kernels/cuda/emulator/emulator.h"
#include "tests/kernels/harness.h"

#include <string.h>

#define CALLER(file, name, ...)                                                                    \
    void name(struct file##_arguments arguments);                                                  \
    static void call_##name(const void *arguments) {                                               \
        name(*(const struct file##_arguments *)arguments);                                         \
    }
ALL_KERNELS(CALLER)

#define ENTRY(file, name, ...) {#name, call_##name},
static struct CUkern_st {
    const char *name;
    void (*call)(const void *arguments);
} kernels[] = {ALL_KERNELS(ENTRY)};

#define CODE(file, name, ...) {#file, 90, false, #file},
const struct cuda_code cuda_codes[] = {ALL_KERNELS(CODE){0}};
const char cuda_why_no_code[] = "";

cudaError_t cudaGetDevice(int *gpu) {
    *gpu = 0;
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int gpu) {
    (void)gpu;
    *value = attribute == cudaDevAttrComputeCapabilityMinor ? 0 : 9;
    return cudaSuccess;
}

cudaError_t cudaGetLastError(void) {
    return cudaSuccess;
}

const char *cudaGetErrorString(cudaError_t code) {
    (void)code;
    return "the emulator gives no errors";
}

cudaError_t cudaLibraryLoadData(cudaLibrary_t *library, const void *code,
                                enum cudaJitOption *jit_options, void **jit_values,
                                unsigned jit_count, enum cudaLibraryOption *options, void **values,
                                unsigned count) {
    (void)jit_options, (void)jit_values, (void)jit_count, (void)options, (void)values, (void)count;
    *library = (cudaLibrary_t)code;
    return cudaSuccess;
}

cudaError_t cudaLibraryUnload(cudaLibrary_t library) {
    (void)library;
    return cudaSuccess;
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t *kernel, cudaLibrary_t library, const char *name) {
    (void)library;
    for (*kernel = kernels; strcmp((*kernel)->name, name) != 0;) ++*kernel;
    return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *kernel) {
    (void)attributes, (void)kernel;
    return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void *kernel, dim3 blocks, dim3 threads, void **arguments,
                             size_t shared_bytes, cudaStream_t stream) {
    (void)shared_bytes, (void)stream;
    const struct CUkern_st *entry = kernel;
    emulator_launch(entry->name, blocks, threads.x, entry->call, arguments[0]);
    return cudaSuccess;
}

const size_t backend_margin_bytes = 0;

void *backend_open(void) {
    return NULL;
}

void *backend_allocate(size_t bytes) {
    return random_between(0, 2) ? guarded(bytes, 1) : guarded_before(bytes);
}

/* release_blocks does it. */
void backend_free(void *memory) {
    (void)memory;
}

void backend_upload(void *to, const void *from, size_t bytes) {
    memcpy(to, from, bytes);
}

void backend_download(void *to, const void *from, size_t bytes) {
    memcpy(to, from, bytes);
}
