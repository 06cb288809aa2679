/* saccade's own kernels, loaded for a GPU. */
#ifndef SACCADE_RUNTIME_CUDA_LIBRARY_H
#define SACCADE_RUNTIME_CUDA_LIBRARY_H

#include "runtime/device/kernels.h"

/* Any thread whose current GPU is that one, any number of times. The first call loads every kernel
 * onto the card, so that no launch waits for one, and they stay until the process ends. It fails
 * with ST_NOT_SUPPORTED if the card is too old or the build has no kernels for it, and with
 * ST_DEVICE_FULL if CUDA cannot load them. */
enum status cuda_kernels_open(int ordinal, const struct gpu_kernels **kernels, struct error *error);

#endif
