#include "model/load/models.h"

#include "model/load/placement.h"
#include "model/load/warmup.h"

#include <malloc.h>

const struct device *scheduler_device(const struct scheduler *scheduler, int index) {
    return scheduler->loaders[index] ? worker_device(scheduler->loaders[index]) : NULL;
}

static void return_memory(const struct scheduler *scheduler) {
    pool_trim(scheduler->config->pool);
    malloc_trim(0);
}

/* Each model has started for itself alone, so two on narrow teams would queue for one worker while
 * threads are free. They still do if no more can be started. */
static void start_workers_for_all(struct scheduler *scheduler) {
    struct error unused;
    int workers = 0;
    for (const struct model *model = LIST_FIRST(&scheduler->loaded); model;
         model = LIST_NEXT(model, among_loaded))
        if (!model_is_on_gpu(model)) workers += schedule_workers(&model->schedule);
    for (int level = 1; workers > 1 && level < scheduler->queue.batcher.team_sizes.count; level++)
        cpu_workers_start(&scheduler->cpu_workers, level, workers, &unused);
}

/* Without these workers, its batches wait for long ones. */
static void allow_overtaking(struct scheduler *scheduler, struct model *model) {
    const struct team_sizes *team_sizes = &scheduler->queue.batcher.team_sizes;
    struct error unused;
    for (int level = 0; level < team_sizes->count; level++)
        if (cpu_workers_start(&scheduler->cpu_workers, team_sizes_overtaking(team_sizes, level),
                              MAX_OVERTAKING, &unused) != ST_OK)
            return;
    model->schedule.may_overtake = true;
    model->schedule.is_reentrant =
        scheduler->config->engine->is_reentrant(model->networks[CPU_INDEX]);
}

enum status models_load(struct scheduler *scheduler, struct model *model, struct error *error) {
    /* Even a model that ends up on the CPU may be timed on a GPU. */
    scheduler->gpus_are_cold = true;
    model->allocator = pool_allocator(scheduler->config->pool);
    enum status status = placement_load(scheduler, model, error);
    if (status == ST_OK) {
        if (!model_is_on_gpu(model)) allow_overtaking(scheduler, model);
        LIST_INSERT_HEAD(&scheduler->loaded, model, among_loaded);
        start_workers_for_all(scheduler);
        return ST_OK;
    }
    return_memory(scheduler);
    if (status != ST_OUT_OF_MEMORY) return error->status = status;
    return FAIL(error, status, "it needs more memory than --max-memory %s; raise that",
                LIST_EMPTY(&scheduler->loaded) ? "allows" : "allows beside what is loaded");
}

void models_unload(struct scheduler *scheduler, struct model *model) {
    LIST_REMOVE(model, among_loaded);
    if (model_is_on_gpu(model)) scheduler->gpus_are_cold = true;
    placement_unload(scheduler, model);
    return_memory(scheduler);
}

/* What loading has left in its cache would be of no use to the worker that serves. */
static enum status trim_gpu(const struct executor *executor, void *argument, struct error *error) {
    (void)argument, (void)error;
    executor->engine->trim();
    return ST_OK;
}

/* A cache that cannot be filled now only makes the first requests slower. */
static enum status warm_gpu(const struct executor *executor, void *argument, struct error *error) {
    const struct scheduler *scheduler = argument;
    for (struct model *model = LIST_FIRST(&scheduler->loaded); model;
         model = LIST_NEXT(model, among_loaded))
        if (model->has_example && model->placed.devices & device_bit(executor->device_index) &&
            warm_cache(executor, scheduler->config, model, error) == ST_DEVICE_LOST)
            return ST_DEVICE_LOST;
    return ST_OK;
}

static void stop_workers(struct scheduler *scheduler, int index) {
    worker_stop(scheduler->gpu_workers[index]);
    worker_stop(scheduler->loaders[index]);
    scheduler->gpu_workers[index] = scheduler->loaders[index] = NULL;
}

enum status models_settle(struct scheduler *scheduler, struct error *error) {
    const struct scheduler_config *config = scheduler->config;
    uint64_t used = 0;
    if (!scheduler->gpus_are_cold) return ST_OK;
    scheduler->gpus_are_cold = false;
    for (const struct model *model = LIST_FIRST(&scheduler->loaded); model;
         model = LIST_NEXT(model, among_loaded))
        used |= model->placed.devices;
    for (int index = CPU_INDEX + 1; index <= config->gpus.count; index++) {
        if (!(used & device_bit(index))) {
            /* A GPU that serves nothing need not keep its pinned memory. */
            stop_workers(scheduler, index);
            pinned_remove(config->pinned, config->gpus.ordinals[index - 1]);
        } else if (!atomic_load(&scheduler->jobs)) { /* which these two would hold up */
            TRY(worker_call(scheduler->loaders[index], trim_gpu, NULL, error));
            TRY(worker_call(scheduler->gpu_workers[index], warm_gpu, scheduler, error));
        }
    }
    return ST_OK;
}

void models_unload_all(struct scheduler *scheduler) {
    while (!LIST_EMPTY(&scheduler->loaded))
        models_unload(scheduler, LIST_FIRST(&scheduler->loaded));
    for (int index = 0; index < MAX_DEVICES; index++) stop_workers(scheduler, index);
}
