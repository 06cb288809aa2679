#include "model/load/fleet.h"

#include "model/load/placement.h"
#include "model/load/warmup.h"

#include <malloc.h>
#include <stdlib.h>

struct fleet {
    struct scheduler scheduler;
    struct worker *workers[MAX_PLACES];
    LIST_HEAD(, model) loaded;
    bool gpus_are_cold;
};

enum status fleet_start(const struct scheduler_config *config, struct fleet **started,
                        struct error *error) {
    struct fleet *fleet = calloc(1, sizeof *fleet);
    if (!fleet) return FAIL_MEMORY(error);
    scheduler_open(&fleet->scheduler, config);
    *started = fleet;
    return ST_OK;
}

struct scheduler *fleet_scheduler(struct fleet *fleet) {
    return &fleet->scheduler;
}

struct worker *fleet_worker(const struct fleet *fleet, int place) {
    return fleet->workers[place];
}

const struct device *fleet_device(const struct fleet *fleet, int place) {
    return fleet->workers[place] ? worker_device(fleet->workers[place]) : NULL;
}

static void return_memory(const struct fleet *fleet) {
    pool_trim(fleet->scheduler.config->pool);
    malloc_trim(0);
}

/* Each model has started for itself alone, so two on narrow teams would queue for one worker while
 * threads are free. They still do if no more can be started. */
static void start_workers_for_all(struct fleet *fleet) {
    struct scheduler *scheduler = &fleet->scheduler;
    struct error unused;
    int workers = 0;
    for (const struct model *model = LIST_FIRST(&fleet->loaded); model;
         model = LIST_NEXT(model, in_fleet))
        if (!model_is_on_gpu(model)) workers += schedule_workers(&model->schedule);
    for (int level = 1; workers > 1 && level < scheduler->queue.batcher.team_sizes.count; level++)
        cpu_workers_start(&scheduler->cpu_workers, level, workers, &unused);
}

enum status fleet_load(struct fleet *fleet, struct model *model, struct error *error) {
    /* Even a model that ends up on the CPU may be timed on a GPU. */
    fleet->gpus_are_cold = true;
    enum status status = place_model(&fleet->scheduler, fleet->workers, model, error);
    if (status == ST_OK) {
        LIST_INSERT_HEAD(&fleet->loaded, model, in_fleet);
        start_workers_for_all(fleet);
        return ST_OK;
    }
    return_memory(fleet);
    if (status != ST_OUT_OF_MEMORY) return error->status = status;
    return FAIL(error, status, "it needs more memory than --max-memory %s; raise that",
                LIST_EMPTY(&fleet->loaded) ? "allows" : "allows beside what is loaded");
}

void fleet_unload(struct fleet *fleet, struct model *model) {
    LIST_REMOVE(model, in_fleet);
    if (model_is_on_gpu(model)) fleet->gpus_are_cold = true;
    unplace_model(&fleet->scheduler, fleet->workers, model);
    return_memory(fleet);
}

/* A cache that cannot be filled now only makes the first requests slower. */
static enum status warm_gpu(const struct executor *executor, void *argument, struct error *error) {
    const struct fleet *fleet = argument;
    for (struct model *model = LIST_FIRST(&fleet->loaded); model;
         model = LIST_NEXT(model, in_fleet))
        if (model->has_example && model->places & place_set(executor->place) &&
            warm_cache(executor, fleet->scheduler.config, model, error) == ST_DEVICE_LOST)
            return ST_DEVICE_LOST;
    return ST_OK;
}

enum status fleet_settle(struct fleet *fleet, struct error *error) {
    uint64_t used = 0;
    if (!fleet->gpus_are_cold) return ST_OK;
    fleet->gpus_are_cold = false;
    for (const struct model *model = LIST_FIRST(&fleet->loaded); model;
         model = LIST_NEXT(model, in_fleet))
        used |= model->places;
    for (int place = PLACE_CPU + 1; place < MAX_PLACES; place++) {
        if (used & place_set(place)) {
            TRY(worker_call(fleet->workers[place], warm_gpu, fleet, error));
            continue;
        }
        /* A GPU that serves nothing need not keep its pinned memory. */
        worker_stop(fleet->workers[place]);
        fleet->workers[place] = NULL;
    }
    return ST_OK;
}

void fleet_stop(struct fleet *fleet) {
    while (!LIST_EMPTY(&fleet->loaded)) fleet_unload(fleet, LIST_FIRST(&fleet->loaded));
    for (int place = 0; place < MAX_PLACES; place++) worker_stop(fleet->workers[place]);
    scheduler_close(&fleet->scheduler);
    free(fleet);
}
