/* Finding GPUs. CUDA is reached through a module, runtime/cuda, so that a machine without it loads
 * next to nothing more. Every failure names its cause and its remedy. */
#ifndef SACCADE_RUNTIME_DEVICE_GPU_H
#define SACCADE_RUNTIME_DEVICE_GPU_H

#include "runtime/device/device.h"

enum { MAX_GPUS = 63, EVERY_GPU = -1 };

/* What the module exports. */
struct gpu_driver {
    /* At least one, on success. Neither this nor check takes any of a GPU's memory. */
    enum status (*count)(int *count, struct error *error);
    enum status (*check)(int ordinal, struct error *error);
    /* For the calling thread. Nothing is left to close after a failure. */
    enum status (*open)(int ordinal, struct device *device, struct error *error);
};

struct gpus {
    const struct gpu_driver *driver;
    int ordinals[MAX_GPUS];
    int count;
};

/* Lists one GPU, or EVERY_GPU that is visible and recent enough. Fails if that leaves none. */
enum status gpus_find(int ordinal, struct gpus *gpus, struct error *error);

#endif
