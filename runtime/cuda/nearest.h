/* gpu_kernels.find_nearest. */
#ifndef SACCADE_RUNTIME_CUDA_NEAREST_H
#define SACCADE_RUNTIME_CUDA_NEAREST_H

#include "runtime/device/kernels.h"

enum status nearest_launch(void *stream, const struct nearest_search *search, struct error *error);

#endif
