#include "runtime/budget.h"

#include "proto/text.h"
#include "runtime/file.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_CPUS = 8192, MAX_TABLE_BYTES = 16 << 20 };

static void lower_cpus(struct budget *budget, int64_t cpus, const char *limit) {
    if (cpus < 1) cpus = 1;
    if (cpus >= budget->cpus) return;
    budget->cpus = (int)cpus;
    budget->cpu_limit = limit;
}

static void lower_memory(struct budget *budget, int64_t bytes) {
    if (bytes > 0 && (uint64_t)bytes < budget->memory_bytes) budget->memory_bytes = bytes;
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
static void apply_group(struct budget *budget, const char *folder) {
    int64_t period = 0;
    int64_t quota = read_limit(folder, "cpu.max", &period);
    if (!quota) {
        quota = read_limit(folder, "cpu.cfs_quota_us", NULL);
        period = read_limit(folder, "cpu.cfs_period_us", NULL);
    }
    /* Rounded down: a team that is throttled part of the time waits for its slowest thread. */
    if (quota > 0 && period > 0) lower_cpus(budget, quota / period, "the cgroup's CPU quota");
    lower_memory(budget, read_limit(folder, "memory.max", NULL));
    lower_memory(budget, read_limit(folder, "memory.high", NULL));
    lower_memory(budget, read_limit(folder, "memory.limit_in_bytes", NULL));
}

static bool list_has(const char *list, const char *word) {
    size_t length = strlen(word);
    for (const char *at = list; (at = strstr(at, word)); at += length)
        if ((at == list || at[-1] == ',') && strchr(",:\n", at[length])) return true;
    return false;
}

/* Finds our group in /proc/self/cgroup, whose lines are ID:CONTROLLERS:PATH. Version 2, asked for
 * with "", lists no controllers. */
static bool find_group(const char *groups, const char *controller, char path[PATH_MAX]) {
    for (const char *line = groups; *line; line += strspn(line, "\n")) {
        char controllers[128] = "";
        if (*controller ? sscanf(line, "%*[0-9]:%127[^:]:%4095[^\n]", controllers, path) == 2 &&
                              list_has(controllers, controller)
                        : sscanf(line, "0::%4095[^\n]", path) == 1)
            return true;
        line += strcspn(line, "\n");
    }
    return false;
}

struct mount {
    char top[PATH_MAX]; /* the group that appears at the mount point; not "/" in some containers */
    char point[PATH_MAX];
    char type[16], options[256];
};

static void apply_hierarchy(struct budget *budget, const char *root, const struct mount *mount,
                            const char *groups, const char *controller) {
    char group[PATH_MAX];
    if (!find_group(groups, controller, group)) return;
    size_t hidden = strcmp(mount->top, "/") == 0 ? 0 : strlen(mount->top);
    bool below = strncmp(group, mount->top, hidden) == 0 && strchr("/", group[hidden]) &&
                 strncmp(group, "/..", 3) != 0;
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s%s%s", root, mount->point,
                 below ? group + hidden : "") >= PATH_MAX)
        return;
    char *ancestors = folder + strlen(root) + strlen(mount->point);
    for (;;) {
        apply_group(budget, folder);
        char *last = strrchr(ancestors, '/');
        if (!last) return;
        *last = '\0';
    }
}

static void apply_mount(struct budget *budget, const char *root, const char *line,
                        const char *groups) {
    struct mount mount;
    const char *tail = strstr(line, " - ");
    if (!tail || sscanf(line, "%*s %*s %*s %4095s %4095s", mount.top, mount.point) != 2 ||
        sscanf(tail, " - %15s %*s %255s", mount.type, mount.options) != 2)
        return;
    if (strcmp(mount.type, "cgroup2") == 0) apply_hierarchy(budget, root, &mount, groups, "");
    if (strcmp(mount.type, "cgroup") != 0) return;
    if (list_has(mount.options, "cpu")) apply_hierarchy(budget, root, &mount, groups, "cpu");
    if (list_has(mount.options, "memory")) apply_hierarchy(budget, root, &mount, groups, "memory");
}

static bool read_table(const char *root, const char *name, struct buffer *text) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/proc/self/%s", root, name);
    return file_read(path, MAX_TABLE_BYTES, text) == 0;
}

void budget_apply_cgroups(struct budget *budget, const char *root) {
    struct buffer groups = {0};
    struct buffer mounts = {0};
    if (read_table(root, "cgroup", &groups) && read_table(root, "mountinfo", &mounts)) {
        char *rest = mounts.data;
        for (char *line; (line = strsep(&rest, "\n"));)
            apply_mount(budget, root, line, groups.data);
    }
    buffer_free(&groups);
    buffer_free(&mounts);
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

    int64_t allotted = on_node ? on_node : per_task ? per_task : budget->cpus;
    int64_t megabytes = slurm_number("SLURM_MEM_PER_NODE");
    if (!megabytes) megabytes = slurm_number("SLURM_MEM_PER_CPU") * allotted;
    if (megabytes <= INT32_MAX) lower_memory(budget, megabytes << 20);
}

struct budget budget_detect(void) {
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    struct budget budget = {.cpus = online > 0 ? (int)online : 1,
                            .cpu_limit = "all of the machine's CPUs",
                            .memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) *
                                            (uint64_t)sysconf(_SC_PAGESIZE)};
    cpu_set_t mask[MAX_CPUS / CPU_SETSIZE];
    if (sched_getaffinity(0, sizeof mask, mask) == 0)
        lower_cpus(&budget, CPU_COUNT_S(sizeof mask, mask), "the affinity mask");
    budget_apply_cgroups(&budget, "");
    budget_apply_slurm(&budget);
    return budget;
}
