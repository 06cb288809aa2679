/* The one queue that feeds the codec threads and every worker, and where each of them
 * sleeps. It also keeps the CPU's workers within the thread budget. Any thread. */
#ifndef SACCADE_MODEL_SCHEDULE_QUEUE_H
#define SACCADE_MODEL_SCHEDULE_QUEUE_H

#include "model/schedule/admission.h"
#include "model/schedule/decode_queue.h"
#include "model/schedule/overtaking.h"

#include <pthread.h>

struct queue {
    atomic_int jobs;      /* at all stages together */
    pthread_mutex_t lock; /* over the rest, and over each model's schedule */
    pthread_cond_t for_codecs;
    pthread_cond_t for_levels[MAX_LEVELS];
    pthread_cond_t for_gpus, for_loaders;
    pthread_cond_t run_ended;
    struct signals { /* that are given once the lock is free, or who woke would wait for it */
        bool codec;
        unsigned levels; /* a set */
    } owed;

    struct decode_queue decode_queue;
    struct admission admission;
    struct batcher batcher;
    struct overtaking overtaking;
    struct job_queue to_encode; /* and those that are over, to be given back */
    struct job *to_check;       /* whose gpu_picture waits for its second check */
    bool codecs_stop;
    int max_codecs; /* at work, but for one more that overtakes them; 0 for no limit */
    int busy_codec_count;
    struct codec *busy_codecs;

    uint64_t idle_gpus; /* a set of devices */
    int busy_threads;
    int cpu_codecs;          /* that are at work for models on the CPU */
    struct cpu_reservation { /* queue_reservation.c's */
        bool is_wanted;
        uint64_t until_ns; /* no batch or decoding begins for the CPU before this */
        uint64_t slice_began_ns, slice_ns, rest_end_ns;
    } reservation;
};

enum { NO_LEVEL = -1 };

/* A worker, as the queue knows it. Only one that serves on the CPU has a level. */
struct worker_slot {
    int device_index, level;
    bool is_loader; /* and so takes no batches */

    /* The queue's. */
    bool is_interrupted;
    struct team_yield yield;
};

/* How much a worker has on its device. */
enum load { LOAD_NONE, LOAD_SOME, LOAD_FULL };

/* When workers hear of a decoded job. With the second, queue_flush is due. */
enum wake { WAKE_NOW, WAKE_IF_FULL };

enum codec_work { CODEC_STOP, CODEC_DECODE, CODEC_ENCODE, CODEC_CHECK };

/* A codec thread, as the queue knows it. Zeroed at first. */
struct codec {
    struct job *job;

    /* The queue's. */
    bool works_for_cpu;
    size_t sent_bytes; /* of its job */
    struct codec *next;
};

void queue_init(struct queue *queue, struct batcher limits, size_t memory_bytes);
void queue_dispose(struct queue *queue);

/* Gives jobs that are over, of which there may be none, back to their submitter. */
void queue_hand_back(struct queue *queue, struct job_queue jobs);

/* Whether a job with this `latest` key would replace one, and so need no room. */
bool queue_would_replace(struct queue *queue, const struct model *model, const char *latest);
/* True if the caller offers to decode it and may do so now. queue_decoded is then due. */
bool queue_add(struct queue *queue, struct job *job, bool offers_to_decode);
/* If the job waits, it goes straight to CODEC_ENCODE. */
void queue_withdraw(struct queue *queue, struct job *job);

/* Sleeps until it has a job for the thread. After CODEC_DECODE, queue_decoded is due. */
enum codec_work queue_take_codec_work(struct queue *queue, struct codec *codec);
/* For a job that is being decoded, as admission_reserve. After false, queue_await_memory is due. */
bool queue_reserve_memory(void *queue, struct job *job);
/* The job comes again as CODEC_DECODE. False if it is over, and then queue_decoded is still due. */
bool queue_await_memory(struct queue *queue, struct job *job);
/* With 1 and then -1, around other work whose memory an exclusive job must not meet. */
void queue_count_memory_user(struct queue *queue, int change);
/* The job has its input. With an error or its outcome instead, it stays the caller's and this
 * returns false. One with an unchecked gpu_picture also goes to a codec thread, once, as
 * CODEC_CHECK. */
bool queue_decoded(struct queue *queue, struct job *job, enum wake wake);
void queue_flush(struct queue *queue);
void queue_to_encode(struct queue *queue, struct job *job);
void queue_stop_codecs(struct queue *queue);

/* Sleeps until there is a batch for the worker slot, or returns false once it has been interrupted.
 * A busy GPU leaves to an idle one what that one can run. With LOAD_FULL the last two may be NULL.
 */
bool queue_take(struct queue *queue, struct worker_slot *slot, enum load load, struct batch *batch,
                struct batch_run *run);
/* Takes back a job of a batch that is still running, for another run. */
void queue_run_again(struct queue *queue, struct job *job);
/* Due for each batch that was taken, as the worker's last use of its model. run_ns is the time of
 * one whole run that succeeded, or 0. */
void queue_end_run(struct queue *queue, const struct batch_run *run, uint64_t held_ns,
                   uint64_t run_ns);

/* Ends the worker slot's present or next queue_take. */
void queue_interrupt(struct queue *queue, struct worker_slot *slot);

/* Sleeps until no batch of the model runs, and lets none begin until the release. Holds nest. */
void queue_hold_model(struct queue *queue, struct model *model);
void queue_release_model(struct queue *queue, struct model *model);

/* For the CPU's loader. Sleeps until no batch runs on the CPU, and none of its items is decoded or
 * encoded. Requests go on after two seconds whether or not it has been released, so that a new file
 * which hangs stops no other model. */
void queue_reserve_cpu(struct queue *queue);
void queue_release_cpu(struct queue *queue);

/* With the lock held. The wakes take effect at queue_unlock or queue_sleep. */
void queue_wake_cpu(struct queue *queue);
void queue_wake_codec(struct queue *queue);
void queue_unlock(struct queue *queue);
/* Tells the decode queue whether to hold the CPU's jobs. Returns when a reservation that is running
 * ends, or 0. */
uint64_t queue_notice_reservation(struct queue *queue);
/* wake_ns may be 0 for never. */
void queue_sleep(struct queue *queue, pthread_cond_t *condition, uint64_t wake_ns);

#endif
