/* All of a scheduler's workers, which are started as models need them. Each on the CPU keeps one
 * size of team for life, since OpenMP and oneDNN rebuild their state when it changes. There are
 * more of those than may run at once: the queue keeps the budget, and the others sleep. */
#ifndef SACCADE_MODEL_EXECUTE_WORKERS_H
#define SACCADE_MODEL_EXECUTE_WORKERS_H

#include "model/execute/worker.h"

struct workers {
    struct scheduler *scheduler;
    struct unverified_hook on_unverified;

    /* By device. Only the thread that loads models changes these, and not while one is there. */
    struct worker *loaders[MAX_DEVICES]; /* NULL for a device that is not in use */
    struct worker *on_gpus[MAX_DEVICES]; /* that serve; NULL until a model is placed there */

    pthread_mutex_t lock; /* for adding to on_cpu */
    struct level_workers {
        struct worker **workers;
        int count;
    } on_cpu[MAX_LEVELS];
};

/* These block. The first does nothing if that worker has been started. */
enum status workers_start_on_device(struct workers *workers, int device_index, bool is_loader,
                                    struct error *error);
void workers_stop_on_device(struct workers *workers, int device_index);

/* Any thread. Gives the level `count` workers, or as many as fit in the budget. They stay. */
enum status workers_start_on_cpu(struct workers *workers, int level, int count,
                                 struct error *error);

/* Once no job is left, and no model. */
void workers_stop(struct workers *workers);

#endif
