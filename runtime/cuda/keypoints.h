/* The keypoints head on a GPU. The functions are as in struct gpu_kernels. */
#ifndef SACCADE_RUNTIME_CUDA_KEYPOINTS_H
#define SACCADE_RUNTIME_CUDA_KEYPOINTS_H

#include "runtime/device/kernels.h"

size_t keypoints_scratch_bytes(const struct gpu_keypoints *head);
enum status keypoints_find(void *stream, const struct gpu_keypoints *head, struct error *error);
/* It changes neither `found` nor the scratch memory, so it may be repeated with another count. */
enum status keypoints_describe(void *stream, const struct gpu_keypoints *head, struct error *error);

#endif
