/* Kernel launches in the simulated runtime. The daemon's host code runs unchanged, and each kernel
 * is a plain function with the same arguments. tests/kernels/cuda runs the kernels themselves.
 *
 * Variables:
 *   SIM_WRONG_KERNEL  gather, tiled, stem, depthwise, keypoints or image: its values are a little
 *                     wrong. "load" makes the kernels fail to load, for want of memory */
#ifndef SACCADE_TESTS_CUDA_SIM_LAUNCH_H
#define SACCADE_TESTS_CUDA_SIM_LAUNCH_H

#include "runtime/cuda/launch.h"
#include "tests/cuda_sim/sim.h"

#pragma GCC visibility push(default)

struct sim_call {
    enum kernel kernel;
    int items; /* the grid's z */
    union {
        struct gather_arguments gather;
        struct tiled_arguments tiled;
        struct depthwise_arguments depthwise;
        struct layout_arguments layout;
        struct suppress_arguments suppress;
        struct keypoints_arguments keypoints;
        struct nearest_arguments nearest;
        struct image_arguments image;
    };
};

/* The stand-in for libtorch's CUDA half sets this when it is loaded, since it has the functions. */
extern cudaError_t (*sim_dispatch)(cudaStream_t stream, const struct sim_call *call);

bool sim_kernel_is_wrong(const char *name);

/* These are in C, which the sanitizers' builds still optimise. */
void sim_image_pass(cudaStream_t stream, const struct image_arguments *pass);
void sim_find_nearest(cudaStream_t stream, const struct nearest_arguments *search);

#pragma GCC visibility pop

#endif
