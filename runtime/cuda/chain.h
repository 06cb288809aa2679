/* A chain of convolutions on a GPU. Both functions are as in struct gpu_kernels. */
#ifndef SACCADE_RUNTIME_CUDA_CHAIN_H
#define SACCADE_RUNTIME_CUDA_CHAIN_H

#include "runtime/device/kernels.h"

size_t chain_scratch_bytes(const struct gpu_chain *chain);
enum status chain_launch(void *stream, const struct gpu_chain *chain, struct error *error);

#endif
