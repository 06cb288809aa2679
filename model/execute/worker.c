#include "model/execute/worker.h"

#include "model/execute/serving.h"
#include "runtime/os/thread.h"

#include <stdlib.h>

enum { RING_SLOTS = 32 };

struct worker {
    struct serving serving;
    struct device device;
    struct stopwatch stopwatch;
    pthread_t thread;
    _Atomic(struct errand *) errand;
    sem_t errand_done;
    bool stopping;
};

static enum status make_staging(struct worker *worker, struct error *error) {
    struct executor *executor = &worker->serving.executor;
    struct device *device = &worker->device;
    size_t pinned_bytes = worker->serving.workplace->config->pinned_bytes;
    size_t slot_bytes = pinned_bytes / RING_SLOTS / 2 & -(size_t)ALLOCATOR_ALIGNMENT;
    enum status status = staging_create(device, RING_SLOTS, slot_bytes, &executor->staging, error);
    if (status != ST_OUT_OF_MEMORY) return status;
    return FAIL(error, ST_DEVICE_FULL, "cannot pin memory for %s; lower --pinned-memory",
                device->name);
}

static int team_size(const struct serving *serving) {
    const struct ladder *ladder = &serving->workplace->queue.batcher.ladder;
    if (serving->seat.rung != NO_RUNG) return ladder->rungs[serving->seat.rung].threads;
    return serving->executor.is_loader ? ladder->rungs[0].threads : 1;
}

static enum status open_device(const struct executor *executor, void *argument,
                               struct error *error) {
    struct worker *worker = argument;
    const struct fleet_config *config = worker->serving.workplace->config;
    struct device opened = device_cpu(executor->allocator);
    if (executor->place != PLACE_CPU)
        TRY(config->gpus.driver->open(config->gpus.ordinals[executor->place - 1], &opened, error));
    worker->device = opened;
    if (config->engine->attach_thread(&worker->device, team_size(&worker->serving), error) !=
        ST_OK) {
        return FAIL(error, ST_DEVICE_FULL,
                    "libtorch cannot use %s (%s); build against one that supports it", opened.name,
                    error->message);
    }
    /* Only now, so that the team inherits the name and libtorch's idle pool does not. */
    pthread_setname_np(pthread_self(), opened.is_gpu         ? "saccade-gpu"
                                       : executor->is_loader ? "saccade-load"
                                                             : "saccade-model");
    if (opened.is_gpu) TRY(make_staging(worker, error));
    return serving_open(&worker->serving, error);
}

static enum status close_device(const struct executor *executor, void *argument,
                                struct error *error) {
    (void)error;
    struct worker *worker = argument;
    worker->stopping = true;
    serving_close(&worker->serving);
    staging_destroy(executor->staging);
    if (worker->device.close) worker->device.close(&worker->device);
    return ST_OK;
}

static void *run_worker(void *argument) {
    struct worker *worker = argument;
    while (!worker->stopping) {
        serving_step(&worker->serving);
        struct errand *errand = atomic_exchange(&worker->errand, NULL);
        if (!errand) continue;
        serving_land_all(&worker->serving);
        errand->status = errand->run(&worker->serving.executor, errand->argument, &errand->error);
        sem_post(&worker->errand_done);
    }
    return NULL;
}

static void destroy(struct worker *worker) {
    workplace_remove_stopwatch(worker->serving.workplace, &worker->stopwatch);
    sem_destroy(&worker->errand_done);
    free(worker);
}

static enum status start(struct workplace *workplace, struct seat seat, struct worker **started,
                         struct error *error) {
    const struct fleet_config *config = workplace->config;
    struct worker *worker = calloc(1, sizeof *worker);
    if (!worker) return FAIL_MEMORY(error);
    worker->serving.workplace = workplace;
    worker->serving.seat = seat;
    worker->serving.executor =
        (struct executor){.engine = config->engine,
                          .device = &worker->device,
                          .allocator = pool_allocator(config->pool),
                          .place = seat.place,
                          .workplace = workplace,
                          .stopwatch = &worker->stopwatch,
                          .is_loader = seat.place == PLACE_CPU && seat.rung == NO_RUNG};
    sem_init(&worker->errand_done, 0, 0);
    workplace_add_stopwatch(workplace, &worker->stopwatch);
    if (thread_start(&worker->thread, run_worker, worker, error) != ST_OK) {
        destroy(worker);
        return ST_INTERNAL;
    }
    enum status status = worker_call(worker, open_device, worker, error);
    if (status == ST_OK)
        *started = worker;
    else
        worker_stop(worker);
    return status;
}

enum status worker_start(struct workplace *workplace, int place, struct worker **worker,
                         struct error *error) {
    return start(workplace, (struct seat){place, NO_RUNG}, worker, error);
}

enum status worker_start_on_rung(struct workplace *workplace, int rung, struct worker **worker,
                                 struct error *error) {
    return start(workplace, (struct seat){PLACE_CPU, rung}, worker, error);
}

void worker_send(struct worker *worker, struct errand *errand) {
    atomic_store(&worker->errand, errand);
    queue_nudge(&worker->serving.workplace->queue, &worker->serving.seat);
}

enum status worker_await(struct worker *worker, const struct errand *errand) {
    semaphore_wait(&worker->errand_done);
    return errand->status;
}

enum status worker_call(struct worker *worker, errand_fn *run, void *argument,
                        struct error *error) {
    struct errand errand = {run, argument};
    worker_send(worker, &errand);
    if (worker_await(worker, &errand) != ST_OK) *error = errand.error;
    return errand.status;
}

void worker_stop(struct worker *worker) {
    if (!worker) return;
    struct error unused;
    worker_call(worker, close_device, worker, &unused);
    pthread_join(worker->thread, NULL);
    destroy(worker);
}

const struct device *worker_device(const struct worker *worker) {
    return &worker->device;
}
