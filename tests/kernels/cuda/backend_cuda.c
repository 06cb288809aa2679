/* The checker's memory on a CUDA runtime: the real one, or the simulated one. */
#include "tests/kernels/cuda/backend.h"

#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STAGING_BYTES = 64 << 20 };

const size_t backend_margin_bytes = 4096;
static cudaStream_t stream;
static void *staging;

static void check(cudaError_t code) {
    if (code == cudaSuccess) return;
    printf("FAILED with CUDA error %d (%s)\n", (int)code, cudaGetErrorString(code));
    fflush(stdout);
    _Exit(1);
}

static void close_backend(void) {
    cudaFreeHost(staging);
    cudaStreamDestroy(stream);
}

void *backend_open(void) {
    check(cudaSetDevice(0));
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check(cudaHostAlloc(&staging, STAGING_BYTES, cudaHostAllocPortable));
    if (atexit(close_backend)) abort();
    return stream;
}

void *backend_allocate(size_t bytes) {
    void *memory;
    check(cudaMalloc(&memory, bytes));
    return memory;
}

void backend_free(void *memory) {
    check(cudaFree(memory));
}

static void copy(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind) {
    check(cudaMemcpyAsync(to, from, bytes, kind, stream));
    check(cudaStreamSynchronize(stream));
}

void backend_upload(void *to, const void *from, size_t bytes) {
    if (bytes > STAGING_BYTES) abort();
    copy(to, memcpy(staging, from, bytes), bytes, cudaMemcpyHostToDevice);
}

void backend_download(void *to, const void *from, size_t bytes) {
    if (bytes > STAGING_BYTES) abort();
    copy(staging, from, bytes, cudaMemcpyDeviceToHost);
    memcpy(to, staging, bytes);
}
