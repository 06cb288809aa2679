/* A job's whole way: decode on a codec thread, run on a worker, encode on a codec thread. Decoding
 * and encoding that are quick stay on the thread that has the job. It knows nothing of HTTP. */
#ifndef SACCADE_MODEL_SCHEDULE_SCHEDULER_H
#define SACCADE_MODEL_SCHEDULE_SCHEDULER_H

#include "model/config.h"
#include "model/schedule/codec_threads.h"
#include "model/schedule/cpu_workers.h"
#include "model/schedule/queue.h"
#include "model/schedule/run_timer.h"

struct scheduler {
    const struct scheduler_config *config;
    struct queue queue;
    struct codec_threads codecs;
    struct cpu_workers cpu_workers;
    atomic_int jobs;      /* at all stages together */
    atomic_int models;    /* that may get jobs */
    pthread_mutex_t lock; /* over the list of run timers */
    struct run_timer *run_timers;

    /* For model/load/models.h. */
    struct worker *loaders[MAX_DEVICES];     /* NULL for a device that is not in use */
    struct worker *gpu_workers[MAX_DEVICES]; /* that serve; NULL until a model is placed there */
    LIST_HEAD(, model) loaded;
    bool gpus_are_cold;
};

/* Starts no worker yet. The config must outlive the scheduler. */
enum status scheduler_start(const struct scheduler_config *config, struct scheduler **scheduler,
                            struct error *error);

/* Every job must be done, and models_unload_all called. Blocks until the threads have ended. */
void scheduler_stop(struct scheduler *scheduler);

/* These four are for one thread, and never block.
 * ST_OK: the scheduler owns the job until it calls job->done, once, from any thread. That may
 * be this one, before the return.
 * ST_QUEUE_FULL, in job->error: the caller keeps the job, and done is never called. */
enum status scheduler_submit(struct scheduler *scheduler, struct job *job);

/* Due after submitting, before the thread sleeps: jobs that came together wake a worker once. */
void scheduler_flush(struct scheduler *scheduler);

/* Whether a job for this model and `latest` key would be taken now: ST_OK or ST_QUEUE_FULL. */
enum status scheduler_check_room(struct scheduler *scheduler, struct model *model,
                                 const char *latest, struct error *error);

/* For a job that was submitted, and whose done may have been called already. What is left of its
 * work is skipped, and if it waits, it leaves the queue at once. */
void scheduler_cancel(struct scheduler *scheduler, struct job *job);

/* How many models may get jobs. With several, none may fill the queue. */
void scheduler_expect_models(struct scheduler *scheduler, int count);

/* Gives jobs that are over, of which there may be none, back to their submitter. Any thread. */
void scheduler_hand_back(struct scheduler *scheduler, struct job_queue jobs);

/* For a worker, from its start to its end. */
void scheduler_add_run_timer(struct scheduler *scheduler, struct run_timer *run_timer);
void scheduler_remove_run_timer(struct scheduler *scheduler, struct run_timer *run_timer);

/* Any thread; never waits for a model. */
struct longest_run scheduler_longest_run(struct scheduler *scheduler);

#endif
