#include "model/schedule/scheduler.h"

#include "runtime/os/clock.h"

/* A batch of items that take so long is hardly faster than they are one by one. */
#define MAX_SHARED_BATCH_NS (50 * NS_PER_MS)

void scheduler_open(struct scheduler *scheduler, const struct scheduler_config *config) {
    *scheduler = (struct scheduler){config};
    queue_init(&scheduler->queue,
               (struct batcher){.max_pixels = config->max_batch_pixels,
                                .max_wait_ns = config->max_wait_ns,
                                .team_sizes = team_sizes_make(config->threads, config->workers),
                                .max_shared_ns =
                                    config->tuning.max_batch_chosen ? 0 : MAX_SHARED_BATCH_NS});
    cpu_workers_init(&scheduler->cpu_workers, scheduler);
    pthread_mutex_init(&scheduler->lock, NULL);
}

void scheduler_close(struct scheduler *scheduler) {
    cpu_workers_stop(&scheduler->cpu_workers);
    queue_dispose(&scheduler->queue);
    pthread_mutex_destroy(&scheduler->lock);
}

void scheduler_hand_back(struct scheduler *scheduler, struct job_queue jobs) {
    for (struct job *job = jobs.first; job; job = job->next) {
        if (job->error.status != ST_OK) job_dispose(job);
        pool_explain_refusal(scheduler->config->pool, &job->error);
        atomic_fetch_sub(&job->model->schedule.accepted, 1);
        atomic_fetch_sub(&scheduler->jobs, 1);
    }
    if (jobs.first) jobs.first->done(jobs);
}

void scheduler_add_run_timer(struct scheduler *scheduler, struct run_timer *run_timer) {
    pthread_mutex_lock(&scheduler->lock);
    *run_timer = (struct run_timer){.next = scheduler->run_timers};
    pthread_mutex_init(&run_timer->lock, NULL);
    scheduler->run_timers = run_timer;
    pthread_mutex_unlock(&scheduler->lock);
}

void scheduler_remove_run_timer(struct scheduler *scheduler, struct run_timer *run_timer) {
    pthread_mutex_lock(&scheduler->lock);
    struct run_timer **link = &scheduler->run_timers;
    while (*link != run_timer) link = &(*link)->next;
    *link = run_timer->next;
    pthread_mutex_unlock(&scheduler->lock);
    pthread_mutex_destroy(&run_timer->lock);
}

struct longest_run scheduler_longest_run(struct scheduler *scheduler) {
    struct longest_run longest = {0};
    pthread_mutex_lock(&scheduler->lock);
    for (struct run_timer *each = scheduler->run_timers; each; each = each->next)
        run_timer_read(each, &longest);
    pthread_mutex_unlock(&scheduler->lock);
    return longest;
}
