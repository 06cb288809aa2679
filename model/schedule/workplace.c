#include "model/schedule/workplace.h"

#include "runtime/os/clock.h"

/* A batch of items that take so long is hardly faster than they are one by one. */
#define MAX_SHARED_BATCH_NS (50 * NS_PER_MS)

void workplace_open(struct workplace *workplace, const struct fleet_config *config) {
    *workplace = (struct workplace){config};
    queue_init(&workplace->queue,
               (struct batcher){.max_pixels = config->max_batch_pixels,
                                .max_wait_ns = config->max_wait_ns,
                                .ladder = ladder_make(config->threads, config->workers),
                                .max_shared_ns =
                                    config->tuning.max_batch_chosen ? 0 : MAX_SHARED_BATCH_NS});
    crew_init(&workplace->crew, workplace);
    pthread_mutex_init(&workplace->lock, NULL);
}

void workplace_close(struct workplace *workplace) {
    crew_dismiss(&workplace->crew);
    queue_dispose(&workplace->queue);
    pthread_mutex_destroy(&workplace->lock);
}

void workplace_hand_back(struct workplace *workplace, struct job_queue jobs) {
    for (struct job *job = jobs.first; job; job = job->next) {
        if (job->error.status != ST_OK) job_dispose(job);
        pool_explain_refusal(workplace->config->pool, &job->error);
        atomic_fetch_sub(&job->model->schedule.accepted, 1);
        atomic_fetch_sub(&workplace->jobs, 1);
    }
    if (jobs.first) jobs.first->done(jobs);
}

void workplace_add_stopwatch(struct workplace *workplace, struct stopwatch *stopwatch) {
    pthread_mutex_lock(&workplace->lock);
    *stopwatch = (struct stopwatch){.next = workplace->stopwatches};
    pthread_mutex_init(&stopwatch->lock, NULL);
    workplace->stopwatches = stopwatch;
    pthread_mutex_unlock(&workplace->lock);
}

void workplace_remove_stopwatch(struct workplace *workplace, struct stopwatch *stopwatch) {
    pthread_mutex_lock(&workplace->lock);
    struct stopwatch **link = &workplace->stopwatches;
    while (*link != stopwatch) link = &(*link)->next;
    *link = stopwatch->next;
    pthread_mutex_unlock(&workplace->lock);
    pthread_mutex_destroy(&stopwatch->lock);
}

struct longest_run workplace_longest_run(struct workplace *workplace) {
    struct longest_run longest = {0};
    pthread_mutex_lock(&workplace->lock);
    for (struct stopwatch *each = workplace->stopwatches; each; each = each->next)
        stopwatch_read(each, &longest);
    pthread_mutex_unlock(&workplace->lock);
    return longest;
}
