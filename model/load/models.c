#include "model/load/models.h"

#include "model/load/late_verification.h"
#include "model/load/placement.h"
#include "model/load/warmup.h"

#include <malloc.h>
#include <stdlib.h>

struct models {
    const struct scheduler_config *config;
    struct workers workers;
    LIST_HEAD(, model) loaded;
    bool gpus_are_cold;
};

enum status models_start(struct scheduler *scheduler, struct models **started,
                         struct error *error) {
    struct models *models = *started = malloc(sizeof *models);
    if (!models) return FAIL_MEMORY(error);
    *models = (struct models){scheduler->config,
                              {scheduler, {late_verification_offer, &models->workers}}};
    pthread_mutex_init(&models->workers.lock, NULL);
    return ST_OK;
}

const struct device *models_device(const struct models *models, int index) {
    return models->workers.loaders[index] ? worker_device(models->workers.loaders[index]) : NULL;
}

struct worker *models_loader(const struct models *models, const struct model *model) {
    return models->workers.loaders[__builtin_ctzll(model->placed.devices)];
}

static void return_memory(const struct models *models) {
    pool_trim(models->config->pool);
    malloc_trim(0);
}

/* Each model has started for itself alone, so two on narrow teams would queue for one worker while
 * threads are free. They still do if no more can be started. */
static void start_workers_for_all(struct models *models) {
    struct error unused;
    int levels = models->workers.scheduler->queue.batcher.team_sizes.count;
    int workers = 0;
    for (const struct model *model = LIST_FIRST(&models->loaded); model;
         model = LIST_NEXT(model, among_loaded))
        if (!model_is_on_gpu(model)) workers += schedule_workers(&model->schedule);
    for (int level = 1; workers > 1 && level < levels; level++)
        workers_start_on_cpu(&models->workers, level, workers, &unused);
}

static void start_overtaking_workers(struct models *models) {
    struct queue *queue = &models->workers.scheduler->queue;
    const struct team_sizes *team_sizes = &queue->batcher.team_sizes;
    struct error unused;
    for (int level = 0; level < team_sizes->count; level++)
        if (workers_start_on_cpu(&models->workers, team_sizes_overtaking(team_sizes, level),
                                 MAX_OVERTAKING, &unused) != ST_OK)
            return;
    atomic_store(&queue->overtaking.has_workers, true);
}

enum status models_load(struct models *models, struct model *model, struct error *error) {
    /* Even a model that ends up on the CPU may be timed on a GPU. */
    models->gpus_are_cold = true;
    model->allocator = pool_allocator(models->config->pool);
    enum status status = placement_load(&models->workers, model, error);
    if (status == ST_OK) {
        if (!model_is_on_gpu(model)) start_overtaking_workers(models);
        LIST_INSERT_HEAD(&models->loaded, model, among_loaded);
        start_workers_for_all(models);
        return ST_OK;
    }
    return_memory(models);
    if (status != ST_OUT_OF_MEMORY) return error->status = status;
    return FAIL(error, status, "it needs more memory than --max-memory %s; raise that",
                LIST_EMPTY(&models->loaded) ? "allows" : "allows beside what is loaded");
}

void models_unload(struct models *models, struct model *model) {
    LIST_REMOVE(model, among_loaded);
    if (model_is_on_gpu(model)) models->gpus_are_cold = true;
    placement_unload(&models->workers, model);
    return_memory(models);
}

/* What loading has left in its cache would be of no use to the worker that serves. */
static enum status trim_gpu(const struct executor *executor, void *argument, struct error *error) {
    (void)argument, (void)error;
    executor->engine->trim();
    return ST_OK;
}

/* A cache that cannot be filled now only makes the first requests slower. */
static enum status warm_gpu(const struct executor *executor, void *argument, struct error *error) {
    const struct models *models = argument;
    for (struct model *model = LIST_FIRST(&models->loaded); model;
         model = LIST_NEXT(model, among_loaded))
        if (model->has_example && model->placed.devices & device_bit(executor->device_index) &&
            warm_cache(executor, models->config, model, error) == ST_DEVICE_LOST)
            return ST_DEVICE_LOST;
    return ST_OK;
}

enum status models_settle(struct models *models, struct error *error) {
    const struct scheduler_config *config = models->config;
    uint64_t used = 0;
    if (!models->gpus_are_cold) return ST_OK;
    models->gpus_are_cold = false;
    for (const struct model *model = LIST_FIRST(&models->loaded); model;
         model = LIST_NEXT(model, among_loaded))
        used |= model->placed.devices;
    for (int index = CPU_INDEX + 1; index <= config->gpus.count; index++) {
        if (!(used & device_bit(index))) {
            /* A GPU that serves nothing need not keep its pinned memory. */
            workers_stop_on_device(&models->workers, index);
            pinned_remove(config->pinned, config->gpus.ordinals[index - 1]);
        } else if (!atomic_load(&models->workers.scheduler->queue
                                     .jobs)) { /* which these two would hold up */
            TRY(worker_call(models->workers.loaders[index], trim_gpu, NULL, error));
            TRY(worker_call(models->workers.on_gpus[index], warm_gpu, models, error));
        }
    }
    return ST_OK;
}

void models_stop(struct models *models) {
    if (!models) return;
    while (!LIST_EMPTY(&models->loaded)) models_unload(models, LIST_FIRST(&models->loaded));
    workers_stop(&models->workers);
    free(models);
}
