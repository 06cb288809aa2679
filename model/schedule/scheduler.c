#include "model/schedule/scheduler.h"

#include "model/preprocess/preprocess.h"
#include "runtime/os/clock.h"

#include <stdlib.h>

/* A batch of items that take so long is hardly faster than they are one by one. */
#define MAX_SHARED_BATCH_NS (50 * NS_PER_MS)

/* Among several models, one may fill at most 80% of the room that the others have left in the
 * queue. That always leaves some for a model which holds few, however many others are busy. */
enum { HELD_PER_FREE_SLOT = 4 };

enum status scheduler_start(const struct scheduler_config *config, struct scheduler **started,
                            struct error *error) {
    struct scheduler *scheduler = calloc(1, sizeof *scheduler);
    if (!scheduler) return FAIL_MEMORY(error);
    scheduler->config = config;
    queue_init(&scheduler->queue,
               (struct batcher){.max_pixels = config->max_batch_pixels,
                                .max_wait_ns = config->max_wait_ns,
                                .team_sizes = team_sizes_make(config->threads, config->workers),
                                .max_shared_ns =
                                    config->tuning.max_batch_chosen ? 0 : MAX_SHARED_BATCH_NS},
               pool_usage(config->pool).limit_bytes);
    pthread_mutex_init(&scheduler->run_timers.lock, NULL);
    enum status status = codec_threads_start(&scheduler->codecs, config, &scheduler->queue,
                                             &scheduler->run_timers, error);
    if (status == ST_OK)
        *started = scheduler;
    else
        scheduler_stop(scheduler);
    return status;
}

void scheduler_stop(struct scheduler *scheduler) {
    codec_threads_stop(&scheduler->codecs);
    queue_dispose(&scheduler->queue);
    pthread_mutex_destroy(&scheduler->run_timers.lock);
    free(scheduler);
}

enum status scheduler_check_room(struct scheduler *scheduler, struct model *model,
                                 const char *latest, struct error *error) {
    int most = scheduler->config->max_jobs;
    int free_slots = most - atomic_load(&scheduler->queue.jobs);
    int held = atomic_load(&model->schedule.accepted);
    bool has_share = atomic_load(&scheduler->models) < 2 || held < HELD_PER_FREE_SLOT * free_slots;
    if ((free_slots > 0 && has_share) || queue_would_replace(&scheduler->queue, model, latest))
        return ST_OK;
    if (free_slots > 0)
        return FAIL(error, ST_QUEUE_FULL,
                    "this model has %d items in the queue, which is its share of --max-queue (%d); "
                    "retry shortly",
                    held, most);
    return FAIL(error, ST_QUEUE_FULL,
                "the queue is full, at the %d items that --max-queue allows; retry shortly", most);
}

enum status scheduler_submit(struct scheduler *scheduler, struct job *job) {
    TRY(scheduler_check_room(scheduler, job->model, job->options.latest, &job->error));
    atomic_fetch_add(&scheduler->queue.jobs, 1);
    atomic_fetch_add(&job->model->schedule.accepted, 1);
    job->has_left = false;
    job->submitted_ns = clock_now_ns();
    job->sent_bytes = job->body.size;
    for (int i = 0; i < job->given_count; i++) job->sent_bytes += job->given[i].array.bytes;
    job->reservation.wanted_bytes =
        2 * job->sent_bytes; /* an array's copy, and its row in a batch */
    job->runs_alone = job->is_exclusive;
    if (queue_add(&scheduler->queue, job, preprocess_is_quick(job)))
        codec_decode(&scheduler->codecs, job, WAKE_IF_FULL);
    return ST_OK;
}

void scheduler_flush(struct scheduler *scheduler) {
    queue_flush(&scheduler->queue);
}

void scheduler_cancel(struct scheduler *scheduler, struct job *job) {
    atomic_store(&job->cancelled, true);
    queue_withdraw(&scheduler->queue, job);
}

void scheduler_expect_models(struct scheduler *scheduler, int count) {
    atomic_store(&scheduler->models, count);
}

struct longest_run scheduler_longest_run(struct scheduler *scheduler) {
    return run_timers_longest(&scheduler->run_timers);
}
