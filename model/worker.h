/* The thread that owns a device: it loads the models, then runs batch after batch. One worker
 * serves every model, so together they stay within the thread budget. */
#ifndef SACCADE_MODEL_WORKER_H
#define SACCADE_MODEL_WORKER_H

#include "model/proof.h"
#include "runtime/pool.h"

struct worker_config {
    const struct engine *engine;
    struct device *device;
    struct pool *pool;
    struct model *models; /* initialised but not loaded; they outlive the worker */
    int model_count;
    int threads;
    struct tuning tuning;
    uint64_t max_batch_pixels, max_wait_ns;
    /* Called once, on the worker's thread, when every model is warm or one has failed. */
    void (*loaded)(void *context, const struct error *outcome);
    void *loaded_context;
};

/* Takes back a job that now has a result or an error. Called on the worker's thread. */
typedef void worker_finished_fn(void *context, struct job *job);

struct worker;

enum status worker_start(const struct worker_config *config, worker_finished_fn *finished,
                         void *context, struct worker **worker, struct error *error);

/* Any thread, once the models are loaded. The job must have its input. */
void worker_submit(struct worker *worker, struct job *job);

/* Blocks until the jobs that wait are finished, unloads the models and frees the worker. */
void worker_stop(struct worker *worker);

#endif
