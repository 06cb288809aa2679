/* The CPUs and memory that this process may really use, which on a cluster or in a container is
 * less than the machine has. Any thread; reads files. */
#ifndef SACCADE_RUNTIME_OS_BUDGET_H
#define SACCADE_RUNTIME_OS_BUDGET_H

#include <stdint.h>

enum { MAX_CPUS = 8192 };

struct budget {
    int cpus;
    const char *cpu_limit; /* what sets that number, in words */
    uint64_t memory_bytes;
    const char *memory_limit;
    double quota_cpus; /* what the cgroups and Slurm allow, each by itself; 0 for no limit */
    int slurm_cpus;
};

/* From the affinity mask and the machine's memory, lowered by cgroups and Slurm. */
struct budget budget_detect(void);

/* The lowering alone. root goes before /proc and /sys paths: "" except in tests. */
void budget_apply_cgroups(struct budget *budget, const char *root);
void budget_apply_slurm(struct budget *budget);

#endif
