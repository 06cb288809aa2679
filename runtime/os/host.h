/* What any user may learn of the machine from /proc and /sys. What cannot be read is zero or empty.
 * root goes before those paths: "" except in tests. Any thread; reads files. */
#ifndef SACCADE_RUNTIME_OS_HOST_H
#define SACCADE_RUNTIME_OS_HOST_H

#include "proto/core/buffer.h"

#include <stdint.h>

struct host {
    char processor[96];
    int online_cpus, affinity_cpus;
    int cores;                             /* that the affinity mask's CPUs belong to */
    char governor[32], cpufreq_driver[32]; /* of the first of them */
    uint64_t memory_bytes, available_bytes;
    char gpu_driver[32]; /* NVIDIA's version */
};

void host_inspect(const char *root, struct host *host);

/* Whether the processor has instructions that multiply in bfloat16. */
bool host_has_bfloat16(void);

/* Counters that only rise, so that the difference of two samples describes the time between. */
struct pressure {
    /* Of the quota's periods, in whichever cgroup has been throttled most. */
    uint64_t periods, throttled_periods, throttled_ns;
    uint64_t ticks, stolen_ticks;    /* of the whole machine; a hypervisor steals */
    uint64_t running_ns, waiting_ns; /* this process's threads, on a CPU and in line for one */
};

struct pressure host_pressure(const char *root);
struct pressure pressure_since(struct pressure earlier, struct pressure later);

/* These append texts that each end in a NUL. */

/* The real paths of the OpenMP runtimes that are loaded. */
void host_list_openmp(struct buffer *paths);
/* NAME=VALUE for each variable that steers OpenMP, MKL or oneDNN. */
void host_list_variables(struct buffer *variables);

/* Steps through such a list, starting from NULL. NULL at the end. */
const char *host_list_next(const struct buffer *list, const char *previous);

#endif
