/* Jobs on their way to the batcher: which to decode next, and which a newer one replaces. Decoding
 * runs only a little ahead of the devices, so a long queue holds files and not pixels, and little
 * is spent on a job that expires. It has no lock, never blocks, and allocates nothing. */
#ifndef SACCADE_MODEL_SCHEDULE_DECODE_QUEUE_H
#define SACCADE_MODEL_SCHEDULE_DECODE_QUEUE_H

#include "model/schedule/batcher.h"

/* Zeroed is empty. */
struct decode_queue {
    uint64_t batch_pixels; /* the most in a batch of several items */
    struct model *models;  /* that have jobs to decode, in the order of their turns */
    uint64_t serials;
    bool holds_cpu_jobs; /* decode_queue_take passes over them */
};

/* Whether a job with this `latest` key would replace one. */
bool decode_queue_would_replace(const struct model *model, const char *latest);

/* Returns the job that this one has replaced, which is now the caller's, or NULL. */
struct job *decode_queue_add(struct decode_queue *decode_queue, struct job *job);

/* Jobs that are held count too. */
bool decode_queue_has_work(const struct decode_queue *decode_queue);
/* The next job to decode, or NULL. The caller passes it to decode_queue_pass_on or
 * decode_queue_remove. */
struct job *decode_queue_take(struct decode_queue *decode_queue);
/* One that may be decoded now and is no larger than that, or NULL. It stays until it is taken. */
struct job *decode_queue_find_small(const struct decode_queue *decode_queue, size_t most_bytes);
void decode_queue_take_job(struct decode_queue *decode_queue, struct job *job);
/* Takes a job that was just added, whichever model's turn it is. False, with the job left
 * waiting, unless it is its model's only one to decode and may be decoded now. */
bool decode_queue_take_new(struct decode_queue *decode_queue, struct job *job);

/* Gives a decoded job to the batcher. Returns a job that is superseded, which may be this one, or
 * NULL. */
struct job *decode_queue_pass_on(struct job *job, struct batcher *batcher, uint64_t now_ns);

/* A job that has not been passed on. */
void decode_queue_remove(struct decode_queue *decode_queue, struct job *job);

#endif
