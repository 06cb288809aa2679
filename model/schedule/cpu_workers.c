#include "model/schedule/cpu_workers.h"

#include "model/execute/worker.h"

#include <stdlib.h>

void cpu_workers_init(struct cpu_workers *cpu_workers, struct scheduler *scheduler) {
    *cpu_workers = (struct cpu_workers){scheduler};
    pthread_mutex_init(&cpu_workers->lock, NULL);
}

static enum status add_workers(struct cpu_workers *cpu_workers, int level, int count,
                               struct error *error) {
    struct level_workers *started = &cpu_workers->levels[level];
    int most = cpu_workers->scheduler->queue.batcher.team_sizes.levels[level].workers;
    if (!started->workers) started->workers = calloc(most, sizeof(struct worker *));
    if (!started->workers) return FAIL_MEMORY(error);
    for (; started->count < count && started->count < most; started->count++)
        TRY(worker_start(cpu_workers->scheduler, (struct worker_slot){CPU_INDEX, level},
                         &started->workers[started->count], error));
    return ST_OK;
}

enum status cpu_workers_start(struct cpu_workers *cpu_workers, int level, int count,
                              struct error *error) {
    pthread_mutex_lock(&cpu_workers->lock);
    enum status status = add_workers(cpu_workers, level, count, error);
    pthread_mutex_unlock(&cpu_workers->lock);
    return status;
}

struct worker *cpu_workers_get(struct cpu_workers *cpu_workers, int level, int index) {
    return cpu_workers->levels[level].workers[index];
}

void cpu_workers_stop(struct cpu_workers *cpu_workers) {
    for (struct level_workers *level = cpu_workers->levels;
         level < cpu_workers->levels + MAX_LEVELS; level++) {
        for (int i = 0; i < level->count; i++) worker_stop(level->workers[i]);
        free(level->workers);
    }
    pthread_mutex_destroy(&cpu_workers->lock);
}
