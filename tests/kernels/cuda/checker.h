/* What the checks of the GPU's kernels share. Each runs the product's own host code. */
#ifndef SACCADE_TESTS_KERNELS_CUDA_CHECKER_H
#define SACCADE_TESTS_KERNELS_CUDA_CHECKER_H

#include "runtime/cuda/launch.h"
#include "runtime/device/kernels.h"
#include "tests/kernels/harness.h"

extern struct checker {
    const struct gpu_kernels *kernels;
    void *stream;
    struct error error;

    /* What the host code is told, so that small shapes reach the variants for large ones. */
    int multiprocessors;
    /* NULL, or called for each launch. If it returns false, the kernel does not run. */
    bool (*on_launch)(enum kernel kernel, struct grid grid, const void *arguments);
    /* Prints the present case. */
    void (*describe)(void);
} checker;

/* Device memory, until the case ends. With no content it is all NaN. */
void *device_buffer(const void *content, size_t bytes, size_t alignment);
void *device_read(const void *buffer, size_t bytes);
/* Checks that nothing was written beside the buffers, and frees them. */
void device_release(void);

/* Counts a check. If it fails, prints the case and exits. */
void expect_within(const char *subject, double error, double tolerance);
void expect_ok(enum status status);

/* Each makes up one case. The number goes up by one, so that they can take each kind in turn. */
void check_gpu_chain(int number);
void check_gpu_activation(int number);
void check_gpu_keypoints(int number);
void check_gpu_image(int number);
void check_gpu_nearest(int number);
/* These have one case. */
void check_gpu_slices(void);
void check_gpu_limits(void);
void check_gpu_code_choice(void);

#endif
