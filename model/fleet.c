#include "model/fleet.h"

#include "model/placement.h"

#include <stdlib.h>
#include <string.h>

struct fleet {
    struct workplace workplace;
    struct worker *workers[MAX_PLACES];
    pthread_t loader;
};

static enum status load_models(struct fleet *fleet, struct error *error) {
    const struct fleet_config *config = fleet->workplace.config;
    uint64_t used = place_set(PLACE_CPU);
    TRY(worker_start(&fleet->workplace, PLACE_CPU, &fleet->workers[PLACE_CPU], error));
    for (int i = 0; i < config->model_count; i++) {
        struct model *model = &config->models[i];
        enum status status = place_model(&fleet->workplace, fleet->workers, model, error);
        used |= model->places;
        if (status == ST_OK) continue;
        if (status == ST_OUT_OF_MEMORY)
            error_set(error, status, "it needs more memory than --max-memory allows; raise that");
        error_prefix(error, "cannot load %s: ", model->path ? model->path : model->name);
        return status;
    }
    /* A GPU that lost every timing need not keep its pinned memory. */
    for (int place = 0; place < MAX_PLACES; place++) {
        if (used & place_set(place)) continue;
        worker_stop(fleet->workers[place]);
        fleet->workers[place] = NULL;
    }
    return ST_OK;
}

static void *run_loader(void *argument) {
    struct fleet *fleet = argument;
    const struct fleet_config *config = fleet->workplace.config;
    struct error outcome;
    if (load_models(fleet, &outcome) == ST_OK) outcome = (struct error){ST_OK, ""};
    config->loaded(config->context, &outcome);
    return NULL;
}

static void destroy(struct fleet *fleet) {
    queue_dispose(&fleet->workplace.queue);
    free(fleet);
}

enum status fleet_start(const struct fleet_config *config,
                        void (*finished)(void *context, struct job *job), void *context,
                        struct fleet **started, struct error *error) {
    struct fleet *fleet = calloc(1, sizeof *fleet);
    if (!fleet) return FAIL_MEMORY(error);
    fleet->workplace = (struct workplace){config, .finished = finished, .context = context};
    queue_init(&fleet->workplace.queue, config->max_batch_pixels, config->max_wait_ns);
    int failure = pthread_create(&fleet->loader, NULL, run_loader, fleet);
    if (failure) {
        destroy(fleet);
        return FAIL(error, ST_INTERNAL, "cannot start a thread: %s", strerror(failure));
    }
    *started = fleet;
    return ST_OK;
}

void fleet_submit(struct fleet *fleet, struct job *job) {
    queue_add(&fleet->workplace.queue, job);
}

const struct device *fleet_device(const struct fleet *fleet, int place) {
    return fleet->workers[place] ? worker_device(fleet->workers[place]) : NULL;
}

void fleet_stop(struct fleet *fleet) {
    pthread_join(fleet->loader, NULL);
    for (int place = 0; place < MAX_PLACES; place++) worker_stop(fleet->workers[place]);
    destroy(fleet);
}
