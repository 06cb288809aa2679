/* Where a model runs, as placement.c has decided. Constant once it is loaded. */
#ifndef SACCADE_MODEL_LOAD_PLACED_H
#define SACCADE_MODEL_LOAD_PLACED_H

#include "runtime/device/gpu.h"

/* Devices have an index: the CPU, and then the GPUs in use, from 1. A set of them is a bit mask. */
enum { CPU_INDEX, MAX_DEVICES = 1 + MAX_GPUS };

static inline uint64_t device_bit(int index) {
    return UINT64_C(1) << index;
}

struct placed {
    uint64_t devices; /* the set that serves it: the CPU, or some GPUs */

    /* On GPUs. */
    int cuda_graphs; /* that loading made, on each */
    bool decodes_jpeg;
    uint64_t batch_pixels; /* from the timing, in place of --max-batch-pixels; 0 for none */
    bool rounds_batches;   /* as round_batch does, so that each has a CUDA graph */
};

#endif
