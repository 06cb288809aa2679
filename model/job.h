/* One item on its way from bytes to a reply: the request type that every route translates to.
 * It belongs to one thread at a time, and each stage fills in the next part. */
#ifndef SACCADE_MODEL_JOB_H
#define SACCADE_MODEL_JOB_H

#include "model/match/features.h"
#include "model/model.h"
#include "model/preprocess/gpu_picture.h"
#include "model/preprocess/input.h"
#include "proto/array/stored_array.h"
#include "proto/image/frame.h"

enum orient { ORIENT_EXIF, ORIENT_STORED };
enum reply_dtype { REPLY_FLOAT32, REPLY_FLOAT16 };

struct job_options {
    int64_t format;     /* enum result_format */
    int64_t dtype;      /* enum reply_dtype; REPLY_FLOAT16 only with npz or safetensors */
    int64_t max_side;   /* 0 for none */
    int64_t orient;     /* enum orient */
    int64_t decode;     /* enum decode */
    char outputs[2048]; /* names between commas; empty for all */
    int64_t timeout_ms; /* 0 for none; the submitter makes it deadline_ns */
    int64_t priority;   /* higher goes first */
    char latest[256];   /* a newer job of this model and key replaces one that waits; or empty */
    bool skips_head;    /* only where the manifest is from metadata */
    union head_options head;
    struct engine_numbers numbers; /* the model's own arguments */
};

enum { MAX_PRIORITY = 100 }; /* and its negative is the least */

enum stage { STAGE_DECODE, STAGE_QUEUE, STAGE_MODEL, STAGE_HEAD, STAGE_ENCODE, STAGE_COUNT };

/* An input that the submitter has already found in a request, and keeps until the job is done. */
struct given_input {
    const char *name;
    struct stored_array array; /* checked */
    bool is_file;              /* its bytes are an image's */
};

/* First in, first out. Zeroed is empty. */
struct job_queue {
    struct job *first, *last;
};

struct job {
    /* From the submitter. */
    struct model *model;
    struct job_options options;
    struct buffer body;
    struct frame frame;        /* that the body stands for */
    struct given_input *given; /* in place of a body, if there are any; borrowed */
    int given_count;
    bool follows_metadata; /* an array that is as the model's metadata says is not preprocessed */
    uint64_t sender;       /* a number, above 0, that only jobs of its connection have */
    bool is_exclusive;     /* no other job is decoded or run beside it, so it has all the memory */
    bool keeps_outputs;    /* in the result, in place of a reply */
    bool gives_features;   /* to be matched: its body may be a file of them, which no model sees */
    struct pair pair;      /* in place of a body, if it has sides */
    uint64_t deadline_ns;  /* 0 for none; it does not begin to run after this */
    void (*done)(struct job_queue jobs); /* gets it once, with those that ended beside it */
    atomic_bool cancelled;               /* by scheduler_cancel */

    /* On the way. */
    struct model_input input;
    /* If not NULL, the input has no data yet, since a GPU is to decode this. */
    struct gpu_picture *gpu_picture;
    bool checks_first;   /* its sender has sent a damaged JPEG, so a GPU gets only checked ones */
    bool decodes_on_cpu; /* because a GPU's decoder has failed on it */
    bool decodes_in_strips; /* or would, if it were scaled down */
    struct image_map map;
    struct pyramid *pyramid; /* NULL unless it runs at several scales */
    bool skips_model;        /* decoding has given it its outcome */
    struct tensor picture;   /* only for RESULT_PNG: the image as sent, turned upright */
    uint64_t submitted_ns;
    /* Unless NULL, asks for reservation.wanted_bytes. If it refuses, decoding begins anew later. */
    bool (*reserve)(void *context, struct job *job);
    void *reserve_context;
    bool is_deferred;  /* by such a refusal */
    size_t sent_bytes; /* which stand for its size until it is decoded */
    struct job *next;  /* in whichever queue or job list holds it */

    /* Under the queue's lock. */
    struct job_list *list; /* NULL unless it waits */
    struct job *previous;
    uint64_t serial;    /* in the order of submission */
    uint64_t ticket;    /* its own serial, or that of the first job that it stands in for */
    uint64_t queued_ns; /* when it was ready for a batch */
    bool is_overtaken;  /* by a newer job of its key, while it was decoded */
    bool has_left;      /* It no longer counts against --max-queue. */
    struct reservation {
        size_t wanted_bytes, bytes;
        bool is_held, is_waiting;
        int times_passed; /* while it waited */
        TAILQ_ENTRY(job) link;
    } reservation;
    bool runs_alone; /* it has failed beside others */

    /* The outcome: an error, or a reply and the result that it describes. */
    struct error error;
    struct result result;
    struct features *features; /* in place of the result, from such a file */
    struct parts reply;
    bool is_encoded;
    bool had_damaged_jpeg;     /* or another image that could not be read */
    uint64_t earlier_refusals; /* the pool's count when an exclusive job began */
    uint64_t stage_ns[STAGE_COUNT];
    int batch_size;
};

/* These two need a model that is loaded. A job starts from its defaults. */
struct job_options job_default_options(const struct model *model);
void job_init(struct job *job, struct model *model);
/* Before it is submitted. The head's options and the arguments become that model's defaults. */
void job_change_model(struct job *job, struct model *model);
/* Frees what it holds, but not the struct. */
void job_dispose(struct job *job);
void job_free_gpu_picture(struct job *job);

/* Once it has run. That includes the body, which the input may be a view of. */
void job_free_input(struct job *job);

/* The error of a job whose deadline has passed. Any thread. */
void job_explain_deadline(const struct job_options *options, struct error *error);

/* For a job that lacked memory: whether a lower max_side would make it need less where it failed.
 */
bool job_shrinks_with_max_side(const struct job *job);

/* True, with error set, if it has failed, has expired or has been cancelled. */
bool job_is_over(struct job *job);
/* Ends a decode once that is so. */
struct decode_progress job_progress(struct job *job);

/* Once an image's header has given its size. ST_OUT_OF_MEMORY ends the decode, with is_deferred
 * set, and the job must then keep its body. */
enum status job_reserve_pixels(struct job *job, uint64_t pixels, struct error *error);

/* What a job that is decoded still needs of that. */
size_t job_decoded_bytes(const struct job *job);

/* Whether it is a pair that the engine matches itself, on its model's device. */
static inline bool job_finds_nearest(const struct job *job) {
    return job->pair.sides[0] && !job->pair.has_matcher;
}

/* Gives its input the request's numbers, and those that the head passes on. Fails in job->error. */
enum status job_set_numbers(struct job *job);

/* What a GPU can do of the head's work for this job. */
struct keypoints_plan job_plan(const struct job *job);

const char *stage_name(enum stage stage);

void job_queue_push(struct job_queue *queue, struct job *job);
/* NULL if it is empty. */
struct job *job_queue_pop(struct job_queue *queue);
void job_queue_remove(struct job_queue *queue, const struct job *job);

enum { MAX_LOOKED_AT = 64 }; /* jobs of one list, in a search under the queue's lock */

/* Among this job and the few behind it, the first with no more sent_bytes than that, or NULL. */
struct job *job_find_small(struct job *first, size_t most_bytes);

#endif
