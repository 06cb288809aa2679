/* A job's whole way: decode on a codec thread, run on a worker, encode on a codec thread. Decoding
 * and encoding that are quick stay on the thread that has the job. It knows nothing of HTTP. */
#ifndef SACCADE_MODEL_SCHEDULE_SCHEDULER_H
#define SACCADE_MODEL_SCHEDULE_SCHEDULER_H

#include "model/schedule/codec_threads.h"

struct scheduler {
    const struct scheduler_config *config;
    struct queue queue;
    struct codec_threads codecs;
    struct run_timers run_timers;
    atomic_int models; /* that may get jobs */
};

/* Workers are started by models_load. The config must outlive the scheduler. */
enum status scheduler_start(const struct scheduler_config *config, struct scheduler **scheduler,
                            struct error *error);

/* Every job must be done, and models_stop called. Blocks until the threads have ended. */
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

/* Any thread; never waits for a model. */
struct longest_run scheduler_longest_run(struct scheduler *scheduler);

#endif
