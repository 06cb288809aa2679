#include "model/execute/workers.h"

#include <stdlib.h>

enum status workers_start_on_device(struct workers *workers, int device_index, bool is_loader,
                                    struct error *error) {
    struct worker **worker = &(is_loader ? workers->loaders : workers->on_gpus)[device_index];
    if (*worker) return ST_OK;
    return worker_start(workers->scheduler, (struct worker_slot){device_index, NO_LEVEL, is_loader},
                        workers->on_unverified, worker, error);
}

void workers_stop_on_device(struct workers *workers, int device_index) {
    worker_stop(workers->on_gpus[device_index]);
    worker_stop(workers->loaders[device_index]);
    workers->on_gpus[device_index] = workers->loaders[device_index] = NULL;
}

static enum status add_workers(struct workers *workers, int level, int count, struct error *error) {
    struct level_workers *started = &workers->on_cpu[level];
    int most = workers->scheduler->queue.batcher.team_sizes.levels[level].workers;
    if (!started->workers) started->workers = calloc(most, sizeof(struct worker *));
    if (!started->workers) return FAIL_MEMORY(error);
    for (; started->count < count && started->count < most; started->count++)
        TRY(worker_start(workers->scheduler, (struct worker_slot){CPU_INDEX, level},
                         workers->on_unverified, &started->workers[started->count], error));
    return ST_OK;
}

enum status workers_start_on_cpu(struct workers *workers, int level, int count,
                                 struct error *error) {
    pthread_mutex_lock(&workers->lock);
    enum status status = add_workers(workers, level, count, error);
    pthread_mutex_unlock(&workers->lock);
    return status;
}

void workers_stop(struct workers *workers) {
    for (int i = 0; i < MAX_DEVICES; i++) workers_stop_on_device(workers, i);
    for (struct level_workers *level = workers->on_cpu; level < workers->on_cpu + MAX_LEVELS;
         level++) {
        for (int i = 0; i < level->count; i++) worker_stop(level->workers[i]);
        free(level->workers);
    }
    pthread_mutex_destroy(&workers->lock);
}
