/* The workers that serve on the CPU. Each keeps one size of team for life, since OpenMP and oneDNN
 * rebuild their state when it changes. There are more of them than may run at once: the queue keeps
 * the budget, and the others sleep. Any thread. */
#ifndef SACCADE_MODEL_SCHEDULE_CPU_WORKERS_H
#define SACCADE_MODEL_SCHEDULE_CPU_WORKERS_H

#include "model/schedule/team_sizes.h"
#include "proto/core/status.h"

#include <pthread.h>

struct worker;
struct scheduler;

struct cpu_workers {
    struct scheduler *scheduler;
    pthread_mutex_t lock;
    struct level_workers {
        struct worker **workers;
        int count;
    } levels[MAX_LEVELS];
};

void cpu_workers_init(struct cpu_workers *cpu_workers, struct scheduler *scheduler);

/* Blocks until the level has `count` workers, or as many as fit in the budget. They stay. */
enum status cpu_workers_start(struct cpu_workers *cpu_workers, int level, int count,
                              struct error *error);

/* One that has been started. */
struct worker *cpu_workers_get(struct cpu_workers *cpu_workers, int level, int index);

/* Once no job is left. */
void cpu_workers_stop(struct cpu_workers *cpu_workers);

#endif
