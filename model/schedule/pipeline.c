/* The codec threads, and the limit on jobs. */
#include "model/schedule/pipeline.h"

#include "model/execute/reply.h"
#include "runtime/os/clock.h"
#include "runtime/os/thread.h"

#include <stdlib.h>

/* Among several models, one may hold this many times the places that are still free. That always
 * leaves some for a model which holds few, however many others are busy. */
enum { HELD_PER_FREE_PLACE = 4 };

struct pipeline {
    struct pipeline_config config;
    struct fleet *fleet;
    struct scheduler *scheduler;
    struct queue *queue;
    pthread_t codecs[MAX_CODEC_THREADS];
    int codec_count;
    atomic_int models;
};

static void complete(struct pipeline *pipeline, struct job *job) {
    struct job_queue jobs = {0};
    job_queue_push(&jobs, job);
    scheduler_hand_back(pipeline->scheduler, jobs);
}

static void decode(struct pipeline *pipeline, struct job *job, enum wake wake) {
    uint64_t start_ns = clock_now_ns();
    if (!job_is_over(job) && preprocess(job, pipeline->config.limits,
                                        pool_allocator(pipeline->config.fleet.pool)) == ST_OK)
        job->stage_ns[STAGE_DECODE] = clock_now_ns() - start_ns;
    if (!queue_decoded(pipeline->queue, job, wake)) complete(pipeline, job);
}

static void encode(struct pipeline *pipeline, struct job *job) {
    reply_write(job, pool_allocator(pipeline->config.fleet.pool));
    complete(pipeline, job);
}

static void *run_codec(void *argument) {
    struct pipeline *pipeline = argument;
    pthread_setname_np(pthread_self(), "saccade-codec");
    for (struct codec codec = {0};;) {
        switch (queue_take_codec_work(pipeline->queue, &codec)) {
        case CODEC_DECODE: decode(pipeline, codec.job, WAKE_NOW); break;
        case CODEC_ENCODE: encode(pipeline, codec.job); break;
        case CODEC_STOP: return NULL;
        }
    }
}

static enum status start_threads(struct pipeline *pipeline, struct error *error) {
    TRY(fleet_start(&pipeline->config.fleet, &pipeline->fleet, error));
    pipeline->scheduler = fleet_scheduler(pipeline->fleet);
    pipeline->queue = &pipeline->scheduler->queue;
    /* At least two, so that one huge image does not hold up every other request. */
    int wanted = pipeline->config.fleet.threads < 2 ? 2 : pipeline->config.fleet.threads;
    for (; pipeline->codec_count < wanted && pipeline->codec_count < MAX_CODEC_THREADS;
         pipeline->codec_count++) {
        TRY(thread_start(&pipeline->codecs[pipeline->codec_count], run_codec, pipeline, error));
    }
    return ST_OK;
}

enum status pipeline_start(const struct pipeline_config *config, struct pipeline **started,
                           struct error *error) {
    struct pipeline *pipeline = malloc(sizeof *pipeline);
    if (!pipeline) return FAIL_MEMORY(error);
    *pipeline = (struct pipeline){.config = *config};
    enum status status = start_threads(pipeline, error);
    if (status == ST_OK)
        *started = pipeline;
    else
        pipeline_stop(pipeline);
    return status;
}

enum status pipeline_check_room(struct pipeline *pipeline, struct model *model, const char *latest,
                                struct error *error) {
    int most = pipeline->config.max_jobs;
    int free_places = most - atomic_load(&pipeline->scheduler->jobs);
    int held = atomic_load(&model->schedule.accepted);
    bool has_share = atomic_load(&pipeline->models) < 2 || held < HELD_PER_FREE_PLACE * free_places;
    if ((free_places > 0 && has_share) || queue_would_replace(pipeline->queue, model, latest))
        return ST_OK;
    if (free_places > 0)
        return FAIL(error, ST_QUEUE_FULL,
                    "this model has %d items in the queue, which is its share of --max-queue (%d); "
                    "retry shortly",
                    held, most);
    return FAIL(error, ST_QUEUE_FULL,
                "the queue is full, at the %d items that --max-queue allows; retry shortly", most);
}

enum status pipeline_submit(struct pipeline *pipeline, struct job *job) {
    TRY(pipeline_check_room(pipeline, job->model, job->options.latest, &job->error));
    atomic_fetch_add(&pipeline->scheduler->jobs, 1);
    atomic_fetch_add(&job->model->schedule.accepted, 1);
    job->submitted_ns = clock_now_ns();
    if (queue_add(pipeline->queue, job, preprocess_is_quick(job)))
        decode(pipeline, job, WAKE_IF_FULL);
    return ST_OK;
}

void pipeline_flush(struct pipeline *pipeline) {
    queue_flush(pipeline->queue);
}

void pipeline_cancel(struct pipeline *pipeline, struct job *job) {
    atomic_store(&job->cancelled, true);
    queue_withdraw(pipeline->queue, job);
}

void pipeline_expect_models(struct pipeline *pipeline, int count) {
    atomic_store(&pipeline->models, count);
}

struct fleet *pipeline_fleet(const struct pipeline *pipeline) {
    return pipeline->fleet;
}

void pipeline_stop(struct pipeline *pipeline) {
    if (pipeline->fleet) queue_stop_codecs(pipeline->queue);
    for (int i = 0; i < pipeline->codec_count; i++) pthread_join(pipeline->codecs[i], NULL);
    if (pipeline->fleet) fleet_stop(pipeline->fleet);
    free(pipeline);
}
