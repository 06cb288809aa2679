/* A job's whole way: decode on a codec thread, run on a worker, encode on a codec thread. Decoding
 * and encoding that are quick stay on the thread that has the job. It knows nothing of HTTP. */
#ifndef SACCADE_MODEL_SCHEDULE_PIPELINE_H
#define SACCADE_MODEL_SCHEDULE_PIPELINE_H

#include "model/load/fleet.h"
#include "model/preprocess/preprocess.h"

enum { MAX_CODEC_THREADS = 8 };

struct pipeline_config {
    struct scheduler_config fleet;
    struct input_limits limits;
    int max_jobs; /* at all stages together */
};

struct pipeline;

/* Returns at once; fleet.loaded says when jobs may be submitted. */
enum status pipeline_start(const struct pipeline_config *config, struct pipeline **pipeline,
                           struct error *error);

/* These four are for one thread, and never block.
 * ST_OK: the pipeline owns the job until it calls job->done, once, from any thread. That may
 * be this one, before the return.
 * ST_QUEUE_FULL, in job->error: the caller keeps the job, and done is never called. */
enum status pipeline_submit(struct pipeline *pipeline, struct job *job);

/* Due after submitting, before the thread sleeps: jobs that came together wake a worker once. */
void pipeline_flush(struct pipeline *pipeline);

/* Whether a job for this model and `latest` key would be taken now: ST_OK or ST_QUEUE_FULL. */
enum status pipeline_check_room(struct pipeline *pipeline, struct model *model, const char *latest,
                                struct error *error);

/* For a job that was submitted, and whose done may have been called already. What is left of its
 * work is skipped, and if it waits, it leaves the queue at once. */
void pipeline_cancel(struct pipeline *pipeline, struct job *job);

/* How many models may get jobs. With several, none may fill the queue. */
void pipeline_expect_models(struct pipeline *pipeline, int count);

struct fleet *pipeline_fleet(const struct pipeline *pipeline);

/* Every job must be done. Blocks until the threads have ended. */
void pipeline_stop(struct pipeline *pipeline);

#endif
