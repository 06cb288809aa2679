/* Monotonic time. Any thread. */
#ifndef SACCADE_RUNTIME_OS_CLOCK_H
#define SACCADE_RUNTIME_OS_CLOCK_H

#include <stdint.h>
#include <time.h>

#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

static inline uint64_t clock_now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

enum { UNPAUSED_CLOCK_TICK_MS = 25 };

/* Leaves out the time for which the process was paused, as by SIGSTOP or a cgroup's freezer. The
 * freezer gives no notice, so a pause is any long gap between two readings. Whoever measures with
 * this clock must see that it is read at every tick meanwhile. It is never 0. */
uint64_t clock_unpaused_ns(void);

#endif
