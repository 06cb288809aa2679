#include "runtime/os/budget.h"

#include "proto/core/text.h"
#include "runtime/os/cgroup.h"
#include "runtime/os/file.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void lower_cpus(struct budget *budget, int64_t cpus, const char *limit) {
    if (cpus < 1) cpus = 1;
    if (cpus >= budget->cpus) return;
    budget->cpus = (int)cpus;
    budget->cpu_limit = limit;
}

static void lower_memory(struct budget *budget, int64_t bytes, const char *limit) {
    if (bytes <= 0 || (uint64_t)bytes >= budget->memory_bytes) return;
    budget->memory_bytes = bytes;
    budget->memory_limit = limit;
}

/* Up to two numbers. A missing file and "max" both read as 0: no limit. */
static int64_t read_limit(const char *folder, const char *name, int64_t *second) {
    char path[PATH_MAX + 32];
    struct buffer text = {0};
    snprintf(path, sizeof path, "%s/%s", folder, name);
    if (file_read(path, 256, &text) != 0) return 0;
    char *rest;
    int64_t first = strtoll(text.data, &rest, 10);
    if (second) *second = strtoll(rest, NULL, 10);
    buffer_free(&text);
    return first;
}

/* Version 1's and version 2's files have different names, so one function reads both. */
static void apply_group(void *context, const char *folder) {
    static const char *const memory_files[] = {"memory.max", "memory.high",
                                               "memory.limit_in_bytes"};
    struct budget *budget = context;
    int64_t period = 0;
    int64_t quota = read_limit(folder, "cpu.max", &period);
    if (!quota) {
        quota = read_limit(folder, "cpu.cfs_quota_us", NULL);
        period = read_limit(folder, "cpu.cfs_period_us", NULL);
    }
    if (quota > 0 && period > 0) {
        /* Rounded down: a team that is throttled part of the time waits for its slowest thread. */
        lower_cpus(budget, quota / period, "the cgroup's CPU quota");
        double share = (double)quota / (double)period;
        if (budget->quota_cpus == 0 || share < budget->quota_cpus) budget->quota_cpus = share;
    }
    for (int i = 0; i < LENGTH(memory_files); i++)
        lower_memory(budget, read_limit(folder, memory_files[i], NULL), "the cgroup's limit");
}

void budget_apply_cgroups(struct budget *budget, const char *root) {
    cgroups_visit(root, apply_group, budget);
}

static int64_t slurm_number(const char *name) {
    const char *text = getenv(name);
    int64_t value = 0;
    if (text) text_to_integer(text, 0, INT32_MAX, &value);
    return value;
}

void budget_apply_slurm(struct budget *budget) {
    int64_t on_node = slurm_number("SLURM_CPUS_ON_NODE");
    int64_t per_task = slurm_number("SLURM_CPUS_PER_TASK");
    if (per_task) lower_cpus(budget, per_task, "SLURM_CPUS_PER_TASK");
    if (on_node) lower_cpus(budget, on_node, "SLURM_CPUS_ON_NODE");
    budget->slurm_cpus = (int)(per_task && (!on_node || per_task < on_node) ? per_task : on_node);

    int64_t allotted = on_node ? on_node : per_task ? per_task : budget->cpus;
    int64_t megabytes = slurm_number("SLURM_MEM_PER_NODE");
    if (!megabytes) megabytes = slurm_number("SLURM_MEM_PER_CPU") * allotted;
    if (megabytes <= INT32_MAX) lower_memory(budget, megabytes << 20, "Slurm's allocation");
}

struct budget budget_detect(void) {
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    struct budget budget = {.cpus = online > 0 ? (int)online : 1,
                            .cpu_limit = "all of the machine's CPUs",
                            .memory_bytes =
                                (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE),
                            .memory_limit = "all of the machine's memory"};
    cpu_set_t mask[MAX_CPUS / CPU_SETSIZE];
    if (sched_getaffinity(0, sizeof mask, mask) == 0)
        lower_cpus(&budget, CPU_COUNT_S(sizeof mask, mask), "the affinity mask");
    budget_apply_cgroups(&budget, "");
    budget_apply_slurm(&budget);
    return budget;
}
