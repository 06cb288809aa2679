/* The kernels have no threads of their own, and borrow the caller's. */
#ifndef SACCADE_RUNTIME_CPU_TEAM_H
#define SACCADE_RUNTIME_CPU_TEAM_H

#include <stddef.h>
#include <stdint.h>

enum { KERNEL_ALIGNMENT = 64 }; /* of packed filters and scratch memory */

/* Another thread's request that a team leave it some cores. Both are accessed atomically. */
struct team_yield {
    int threads;       /* that take no more tasks, though the first always does */
    uint64_t until_ns; /* 0 if it has never been asked */
};

struct team {
    int threads;
    /* Calls work(context, i) for each i below threads, in parallel where it can, then returns. */
    void (*run)(int threads, void (*work)(void *context, int thread), void *context);
    const struct team_yield *yield; /* may be NULL */
};

typedef void task_fn(const void *plan, size_t task, float *scratch);

/* Calls run once for each task. Each thread has its own thread_floats of the scratch memory. */
void team_share(struct team team, size_t tasks, task_fn *run, const void *plan, float *scratch,
                size_t thread_floats);

#endif
