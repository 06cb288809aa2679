/* A simulated CUDA runtime, on which the daemon's own CUDA files run unchanged.
 *
 * Each stream is a thread that takes a seeded time over each copy and kernel. Whether two accesses
 * are ordered is worked out from events, as vector clocks, so a missing wait is found however the
 * threads happen to run. A mistake prints "simulated CUDA: ..." and exits with status 97. A device
 * address has a high bit set, so the host faults if it reads one.
 *
 * Variables:
 *   SIM_GPUS       each GPU's compute capability, as in "90,70"; "-" before one makes it busy
 *   SIM_DRIVER     the driver's CUDA version, as in 13000; 0 for none
 *   SIM_MEMORY_MB  of each GPU; SIM_PINNED_MB, of the host's that can be pinned
 *   SIM_SEED, SIM_COPY_US, SIM_KERNEL_US   each delay is from a half to three halves of these
 *   SIM_OWN_KERNEL_US   for saccade's own kernels, in place of the last. Events time a stream by
 *                  these means, and 100 GB/s for what kernels touch, so timings never vary
 *   SIM_JPEG       "absent" for a card with no decoder, and "wrong" for one that is 5 levels out
 *   SIM_OPERATORS  1 to trace each of libtorch's operators by its name
 *   SIM_FOLDER     holds these files:
 *     ready  the daemon is serving while this exists
 *     hold   no kernel ends while this exists
 *     slow   a thread that loads a model stops at its next kernel while this exists
 *     fault  the next kernel to end meets an illegal address, and removes this. A stream's
 *            first SIM_FAULT_AFTER tasks are spared
 *     trace  gets a line "GPU KIND START_NS END_NS BYTES SERVING" for all that happens */
#ifndef SACCADE_TESTS_CUDA_SIM_H
#define SACCADE_TESTS_CUDA_SIM_H

#include <cuda_runtime_api.h>
#include <stdbool.h>

#pragma GCC visibility push(default)

/* The rest is for the stand-in for libtorch's CUDA half, and acts on the current GPU. */

__attribute__((noreturn, format(printf, 1, 2))) void sim_mistake(const char *format, ...);
bool sim_is_serving(void);
/* Whether, too, this thread has been a GPU's serving worker since before that. */
bool sim_thread_serves(void);
long sim_setting(const char *name, long otherwise);
void sim_note(const char *kind);
int sim_current_gpu(void);

/* The sticky error, if there is one. */
cudaError_t sim_failure(void);
void sim_break(cudaError_t code);

/* Where a device address's bytes really are. */
void *sim_host_address(const void *device_address);

/* A kernel's work is done by its caller, between these two, and only its time passes later. First
 * each stretch of memory is declared, which blocks until the stream's inputs have arrived. */
void sim_kernel_uses(cudaStream_t stream, const void *address, size_t bytes, bool writes);
/* Returns the task's number, by which to ask whether the host knows it to be done. */
unsigned long sim_launch(cudaStream_t stream, int kernels, int own_kernels);
bool sim_has_passed(cudaStream_t stream, unsigned long task);

/* The stream that libtorch's pool gives. Work may be captured on it, but not run. */
cudaStream_t sim_pool_stream(void);

/* Calls work with a copy of the argument, which may declare memory and compute, and then lets one
 * kernel's time pass. While this thread captures a graph, each replay does that instead. It is in
 * tests/cuda_sim/torch, with the graphs. */
void sim_run_kernel(cudaStream_t stream, void (*work)(cudaStream_t stream, const void *argument),
                    const void *argument, size_t bytes);

/* A wait that libtorch makes for a model, as opposed to one that saccade makes. */
void sim_wait_for(cudaStream_t stream);

#pragma GCC visibility pop

#endif
