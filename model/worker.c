#include "model/worker.h"

#include "model/warmup.h"
#include "runtime/clock.h"
#include "runtime/log.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { STAGING_SLOTS = 4, STAGING_SLOT_BYTES = 512 << 10 };

struct worker {
    struct worker_config config;
    worker_finished_fn *finished;
    void *context;
    struct executor executor;
    pthread_t thread;

    pthread_mutex_t lock; /* over what follows */
    pthread_cond_t changed;
    struct batcher batcher;
    bool stopping;
};

static enum status load_models(struct worker *worker, struct error *error) {
    const struct worker_config *config = &worker->config;
    TRY(config->engine->attach_thread(config->threads, error));
    /* Only now, so that the team inherits the name and the idle pool that libtorch made does not.
     */
    pthread_setname_np(pthread_self(), "saccade-model");
    if (staging_create(config->device, STAGING_SLOTS, STAGING_SLOT_BYTES, &worker->executor.staging,
                       error) != ST_OK) {
        error_prefix(error, "cannot make the staging buffers within --max-memory: ");
        return error->status;
    }
    for (int i = 0; i < config->model_count; i++) {
        struct model *model = &config->models[i];
        enum status status = model_load(model, config->engine, error);
        if (status == ST_OK)
            status = warm_up(&worker->executor, &config->tuning, config->pool, model, error);
        if (status == ST_OK) continue;
        if (status == ST_OUT_OF_MEMORY)
            error_set(error, status, "it needs more memory than --max-memory allows; raise that");
        error_prefix(error, "cannot load %s: ", model->path ? model->path : model->name);
        return status;
    }
    *error = (struct error){ST_OK, ""};
    return ST_OK;
}

/* False once the worker is stopping and nothing waits. */
static bool wait_for_batch(struct worker *worker, struct batch *batch) {
    uint64_t wake_ns;
    pthread_mutex_lock(&worker->lock);
    while (!batcher_take(&worker->batcher, worker->stopping ? UINT64_MAX : clock_now_ns(), batch,
                         &wake_ns) &&
           !worker->stopping) {
        struct timespec wake = {(time_t)(wake_ns / NS_PER_S), (long)(wake_ns % NS_PER_S)};
        if (wake_ns)
            pthread_cond_timedwait(&worker->changed, &worker->lock, &wake);
        else
            pthread_cond_wait(&worker->changed, &worker->lock);
    }
    pthread_mutex_unlock(&worker->lock);
    return batch->count > 0;
}

static void count_job(const struct job *job, bool first_of_batch) {
    struct model *model = job->model;
    if (!job->batch_size) return;
    atomic_fetch_add(&model->items, 1);
    if (first_of_batch || job->batch_size == 1) atomic_fetch_add(&model->batches, 1);
    if (job->batch_size > atomic_load(&model->largest_batch))
        atomic_store(&model->largest_batch, job->batch_size);
}

/* The job is answered first, so its client does not wait for the proofs. */
static void finish_and_prove(struct worker *worker, struct job *job) {
    struct model *model = job->model;
    struct model_input input = job->input;
    bool prove =
        !atomic_load(&model->proved) && job->error.status == ST_OK && proof_can_use(&input);
    job->input = (struct model_input){0};
    if (!prove) tensor_free(&input.tensor);
    worker->finished(worker->context, job);
    if (!prove) return;
    prove_model(&worker->executor, &worker->config.tuning, model, &input);
    tensor_free(&input.tensor);
    log_line("%s: proved on a real input: %d convolutions swapped, batches of up to %d",
             model->name, atomic_load(&model->swapped_convolutions),
             atomic_load(&model->max_batch));
}

static void serve_batch(struct worker *worker, struct batch *batch) {
    int live = 0;
    for (int i = 0; i < batch->count; i++) {
        if (job_is_over(batch->jobs[i]))
            worker->finished(worker->context, batch->jobs[i]);
        else
            batch->jobs[live++] = batch->jobs[i];
    }
    executor_run(&worker->executor, batch->jobs, live);
    for (int i = 0; i < live; i++) {
        count_job(batch->jobs[i], i == 0);
        finish_and_prove(worker, batch->jobs[i]);
    }
}

static void *run_worker(void *argument) {
    struct worker *worker = argument;
    const struct worker_config *config = &worker->config;
    struct error outcome;
    load_models(worker, &outcome);
    config->loaded(config->loaded_context, &outcome);

    struct batch batch = {0};
    while (wait_for_batch(worker, &batch)) serve_batch(worker, &batch);
    for (int i = 0; i < config->model_count; i++) model_unload(&config->models[i], config->engine);
    staging_destroy(worker->executor.staging);
    return NULL;
}

static void destroy(struct worker *worker) {
    pthread_cond_destroy(&worker->changed);
    pthread_mutex_destroy(&worker->lock);
    free(worker);
}

enum status worker_start(const struct worker_config *config, worker_finished_fn *finished,
                         void *context, struct worker **started, struct error *error) {
    struct worker *worker = malloc(sizeof *worker);
    if (!worker) return FAIL_MEMORY(error);
    *worker = (struct worker){
        .config = *config,
        .finished = finished,
        .context = context,
        .executor = {config->engine, config->device, .allocator = pool_allocator(config->pool)},
        .batcher = {.max_pixels = config->max_batch_pixels, .max_wait_ns = config->max_wait_ns}};
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&worker->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_mutex_init(&worker->lock, NULL);

    int failure = pthread_create(&worker->thread, NULL, run_worker, worker);
    if (failure) {
        destroy(worker);
        return FAIL(error, ST_INTERNAL, "cannot start a thread: %s", strerror(failure));
    }
    *started = worker;
    return ST_OK;
}

void worker_submit(struct worker *worker, struct job *job) {
    pthread_mutex_lock(&worker->lock);
    batcher_add(&worker->batcher, job, clock_now_ns());
    pthread_cond_signal(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
}

void worker_stop(struct worker *worker) {
    pthread_mutex_lock(&worker->lock);
    worker->stopping = true;
    pthread_cond_signal(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
    pthread_join(worker->thread, NULL);
    destroy(worker);
}
