/* Loads the kernels for each GPU, and launches them on the calling thread's. Any thread. */
#ifndef SACCADE_RUNTIME_CUDA_LAUNCH_H
#define SACCADE_RUNTIME_CUDA_LAUNCH_H

#include "proto/core/status.h"
#include "runtime/cuda/kernels/arguments.h"
#include "runtime/cuda/kernels/catalog.h"

#include <stddef.h>

#define KERNEL_ENUMERATOR(file, name, ...) KERNEL_##name,
enum kernel { ALL_KERNELS(KERNEL_ENUMERATOR) KERNEL_COUNT };

enum {
    LAUNCH_MAX_ITEMS = 65535, /* CUDA's limit on a grid's y and z */
    /* Of pixels or quads. The kernels count those in ints, and need room to round up. */
    LAUNCH_MAX_INDEX = 1 << 30,
};

struct grid {
    size_t blocks, rows; /* its x and y */
    int items;           /* its z */
    int threads;
};

/* Blocks of BLOCK_THREADS, with at least that many threads for each item. */
struct grid launch_grid(size_t threads, int items);

/* As cuda_kernels_open. */
enum status launch_load_kernels(int ordinal, struct error *error);

/* `arguments` is the struct of the kernel's file. An empty grid launches nothing. */
enum status launch(void *stream, enum kernel kernel, struct grid grid, const void *arguments,
                   struct error *error);

enum status launch_count_multiprocessors(int *count, struct error *error);

#define FAIL_TOO_LARGE(error)                                                                      \
    FAIL(error, ST_DEVICE_FULL, "the work is too large for the GPU's kernels to index")

#endif
