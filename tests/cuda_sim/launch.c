/* The simulated runtime's libraries of kernels, and their launches. */
#include "tests/cuda_sim/launch.h"

#include "tests/cuda_sim/state.h"

#include <stdlib.h>
#include <string.h>

#pragma GCC visibility push(default)
#include "runtime/cuda/code.h"
#pragma GCC visibility pop

/* A file's "code" is its name, and so is its library. */
#define CODE(file, name, ...) {#file, 80, true, #file},
const struct cuda_code cuda_codes[] = {ALL_KERNELS(CODE){0}};
const char cuda_why_no_code[] = "";

#define ENTRY(file, name, ...) {#file, #name, sizeof(struct file##_arguments)},
static struct CUkern_st {
    const char *file, *name;
    size_t argument_bytes;
    bool is_loaded[SIM_MAX_GPUS];
} kernels[] = {ALL_KERNELS(ENTRY)};

cudaError_t (*sim_dispatch)(cudaStream_t stream, const struct sim_call *call);

bool sim_kernel_is_wrong(const char *name) {
    const char *wrong = getenv("SIM_WRONG_KERNEL");
    return wrong && strcmp(wrong, name) == 0;
}

cudaError_t cudaGetDevice(int *gpu) {
    *gpu = sim_current_gpu();
    return cudaSuccess;
}

cudaError_t cudaLibraryLoadData(cudaLibrary_t *library, const void *code,
                                enum cudaJitOption *jit_options, void **jit_values,
                                unsigned jit_count, enum cudaLibraryOption *options, void **values,
                                unsigned count) {
    (void)jit_options, (void)jit_values, (void)options, (void)values;
    if (jit_count || count) sim_mistake("a library's options are not simulated");
    *library = (cudaLibrary_t)code;
    return cudaSuccess;
}

cudaError_t cudaLibraryUnload(cudaLibrary_t library) {
    LOCKED;
    for (int i = 0; i < KERNEL_COUNT; i++)
        if (strcmp(kernels[i].file, (const char *)library) == 0)
            kernels[i].is_loaded[sim_current_gpu()] = false;
    return cudaSuccess;
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t *kernel, cudaLibrary_t library, const char *name) {
    for (*kernel = kernels; *kernel < kernels + KERNEL_COUNT; ++*kernel)
        if (strcmp((*kernel)->file, (const char *)library) == 0 &&
            strcmp((*kernel)->name, name) == 0)
            return cudaSuccess;
    sim_mistake("%s.cu has no kernel %s", (const char *)library, name);
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *kernel) {
    LOCKED;
    /* Part of the way through, so that there is something to undo. */
    if (kernel == &kernels[KERNEL_depthwise] && sim_kernel_is_wrong("load"))
        return state_report(cudaErrorMemoryAllocation);
    ((cudaKernel_t)kernel)->is_loaded[sim_current_gpu()] = true;
    *attributes = (struct cudaFuncAttributes){0};
    return cudaSuccess;
}

static cudaError_t check_launch(const struct CUkern_st *kernel, cudaStream_t stream) {
    LOCKED;
    if (!stream) sim_mistake("%s went to the default stream, which stops overlap", kernel->name);
    if (!kernel->is_loaded[stream->gpu])
        sim_mistake("a launch waited for %s to load", kernel->name);
    if (!sim_dispatch) sim_mistake("%s was launched before libtorch's CUDA half", kernel->name);
    return sim.failures[stream->gpu];
}

cudaError_t cudaLaunchKernel(const void *kernel, dim3 blocks, dim3 threads, void **arguments,
                             size_t shared_bytes, cudaStream_t stream) {
    const struct CUkern_st *entry = kernel;
    if (!blocks.x || !blocks.y || !blocks.z || blocks.y > 65535 || blocks.z > 65535 ||
        threads.x > 1024 || shared_bytes)
        sim_mistake("CUDA would refuse the grid of %s", entry->name);
    struct sim_call call = {(enum kernel)(entry - kernels), (int)blocks.z};
    memcpy(&call.gather, arguments[0], entry->argument_bytes);
    cudaError_t code = check_launch(entry, stream);
    return state_report(code == cudaSuccess ? sim_dispatch(stream, &call) : code);
}
