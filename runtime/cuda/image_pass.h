/* A pass over an image on a GPU, as in struct gpu_kernels. */
#ifndef SACCADE_RUNTIME_CUDA_IMAGE_PASS_H
#define SACCADE_RUNTIME_CUDA_IMAGE_PASS_H

#include "runtime/device/kernels.h"

enum status image_pass_launch(void *stream, const struct gpu_image_pass *pass, struct error *error);

#endif
