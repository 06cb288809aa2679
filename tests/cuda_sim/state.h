/* What the simulated runtime's files share. All of it is under one lock. */
#ifndef SACCADE_TESTS_CUDA_SIM_STATE_H
#define SACCADE_TESTS_CUDA_SIM_STATE_H

#include "tests/cuda_sim/sim.h"

#include <pthread.h>
#include <stdint.h>

enum { SIM_MAX_GPUS = 8, SIM_MAX_STREAMS = 96 };

/* For each stream, a number of its tasks. */
struct progress {
    uint64_t tasks[SIM_MAX_STREAMS];
};

struct CUstream_st {
    int id, gpu;
    struct progress after; /* what its next task is ordered behind, its own tasks included */
    struct task *first, *last;
    uint64_t last_copy;   /* the number of its tasks up to its last copy */
    double clock_us;      /* what events read */
    long owed_us;         /* of its delays, not slept yet */
    pthread_cond_t given; /* a task, or the order to stop */
    unsigned seed;
    bool stopping;
    pthread_t thread;
};

extern struct state {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct progress done;
    struct progress known; /* to the host, through its waits */
    cudaStream_t streams[SIM_MAX_STREAMS];
    int stream_count;
    cudaError_t failures[SIM_MAX_GPUS];
    bool waits_sleep[SIM_MAX_GPUS];
    int live_objects;
} sim;

/* Holds the lock until the end of the block. */
#define LOCKED __attribute__((cleanup(state_unlock), unused)) int locked = state_lock()
int state_lock(void);
void state_unlock(const int *unused);

bool state_thread_is(const char *name);
bool state_has_file(const char *name);
bool state_remove_file(const char *name);
uint64_t state_now_ns(void);
void state_trace(int gpu, const char *kind, uint64_t start_ns, size_t bytes);

/* Makes a failure the thread's last error, and returns it. */
cudaError_t state_report(cudaError_t code);

/* Checks the stream's next task against all that may still be under way, and remembers it. */
void memory_use(cudaStream_t stream, const void *address, size_t bytes, bool writes,
                bool on_device);

/* Waits for every stream of the GPU. */
cudaError_t streams_drain(int gpu);

#endif
