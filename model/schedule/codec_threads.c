#include "model/schedule/codec_threads.h"

#include "model/execute/reply.h"
#include "model/preprocess/preprocess.h"
#include "model/schedule/scheduler.h"
#include "runtime/os/clock.h"
#include "runtime/os/thread.h"

static void complete(struct scheduler *scheduler, struct job *job) {
    struct job_queue jobs = {0};
    job_queue_push(&jobs, job);
    scheduler_hand_back(scheduler, jobs);
}

void codec_decode(struct scheduler *scheduler, struct job *job, enum wake wake) {
    const struct scheduler_config *config = scheduler->config;
    uint64_t start_ns = clock_now_ns();
    if (!job_is_over(job) && preprocess(job, config->limits, pool_allocator(config->pool)) == ST_OK)
        job->stage_ns[STAGE_DECODE] = clock_now_ns() - start_ns;
    if (!queue_decoded(&scheduler->queue, job, wake)) complete(scheduler, job);
}

static void encode(struct scheduler *scheduler, struct job *job) {
    reply_write(job, pool_allocator(scheduler->config->pool));
    complete(scheduler, job);
}

static void *run_codec(void *argument) {
    struct scheduler *scheduler = argument;
    pthread_setname_np(pthread_self(), "saccade-codec");
    for (struct codec codec = {0};;) {
        switch (queue_take_codec_work(&scheduler->queue, &codec)) {
        case CODEC_DECODE: codec_decode(scheduler, codec.job, WAKE_NOW); break;
        case CODEC_ENCODE: encode(scheduler, codec.job); break;
        case CODEC_STOP: return NULL;
        }
    }
}

enum status codec_threads_start(struct scheduler *scheduler, struct error *error) {
    struct codec_threads *codecs = &scheduler->codecs;
    /* At least two, so that one huge image does not hold up every other request. */
    int wanted = scheduler->config->threads < 2 ? 2 : scheduler->config->threads;
    for (; codecs->count < wanted && codecs->count < MAX_CODEC_THREADS; codecs->count++)
        TRY(thread_start(&codecs->threads[codecs->count], run_codec, scheduler, error));
    return ST_OK;
}

void codec_threads_stop(struct scheduler *scheduler) {
    queue_stop_codecs(&scheduler->queue);
    for (int i = 0; i < scheduler->codecs.count; i++)
        pthread_join(scheduler->codecs.threads[i], NULL);
}
