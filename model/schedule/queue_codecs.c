/* The part of the queue that decides what each codec thread does next. */
#include "model/schedule/queue.h"

enum { LARGE_FILE_BYTES = 64 << 10 }; /* a smaller one is hardly worth overtaking */

static bool codecs_are_full(const struct queue *queue) {
    return queue->max_codecs && queue->busy_codec_count >= queue->max_codecs;
}

/* A job for the one codec thread that may work beside a full set of them. */
static struct job *find_small_codec_job(const struct queue *queue) {
    if (queue->busy_codec_count > queue->max_codecs) return NULL;
    size_t least_bytes = SIZE_MAX;
    for (const struct codec *codec = queue->busy_codecs; codec; codec = codec->next) {
        if (codec->sent_bytes < LARGE_FILE_BYTES) return NULL;
        if (codec->sent_bytes < least_bytes) least_bytes = codec->sent_bytes;
    }
    size_t most_bytes = least_bytes / OVERTAKING_RATIO;
    struct job *job = job_find_small(queue->to_encode.first, most_bytes);
    return job ? job : decode_queue_find_small(&queue->decode_queue, most_bytes);
}

static bool has_codec_work(const struct queue *queue) {
    if (codecs_are_full(queue)) return find_small_codec_job(queue);
    return queue->to_encode.first || queue->to_check || admission_has_ready(&queue->admission) ||
           decode_queue_has_work(&queue->decode_queue);
}

void queue_wake_codec(struct queue *queue) {
    if (has_codec_work(queue)) queue->owed.codec = true;
}

static struct job *take_to_check(struct queue *queue) {
    struct job *job = queue->to_check;
    if (job) queue->to_check = job->gpu_picture->next_to_check;
    return job;
}

static enum codec_work take_codec_job(struct queue *queue, struct job **job) {
    if (codecs_are_full(queue)) {
        if (!(*job = find_small_codec_job(queue))) return CODEC_STOP;
        bool is_undecoded = (*job)->list;
        if (is_undecoded)
            decode_queue_take_job(&queue->decode_queue, *job);
        else
            job_queue_remove(&queue->to_encode, *job);
        return is_undecoded ? CODEC_DECODE : CODEC_ENCODE;
    }
    /* Replies first: they free memory, and decoding takes more. */
    if ((*job = job_queue_pop(&queue->to_encode))) return CODEC_ENCODE;
    if ((*job = take_to_check(queue))) return CODEC_CHECK;
    if ((*job = admission_take(&queue->admission))) return CODEC_DECODE;
    return (*job = decode_queue_take(&queue->decode_queue)) ? CODEC_DECODE : CODEC_STOP;
}

static void begin_codec_work(struct queue *queue, struct codec *codec) {
    codec->works_for_cpu = !model_is_on_gpu(codec->job->model);
    codec->sent_bytes = codec->job->sent_bytes;
    codec->next = queue->busy_codecs;
    queue->busy_codecs = codec;
    queue->busy_codec_count++;
    queue->cpu_codecs += codec->works_for_cpu;
}

static void end_codec_work(struct queue *queue, const struct codec *codec) {
    struct codec **link = &queue->busy_codecs;
    while (*link != codec) link = &(*link)->next;
    *link = codec->next;
    queue->busy_codec_count--;
    if (codec->works_for_cpu && !--queue->cpu_codecs) pthread_cond_broadcast(&queue->run_ended);
}

enum codec_work queue_take_codec_work(struct queue *queue, struct codec *codec) {
    enum codec_work work;
    pthread_mutex_lock(&queue->lock);
    if (codec->job) end_codec_work(queue, codec);
    for (;;) {
        uint64_t reservation_end_ns = queue_notice_reservation(queue);
        work = take_codec_job(queue, &codec->job);
        if (codec->job || queue->codecs_stop) break;
        queue_sleep(queue, &queue->for_codecs, reservation_end_ns);
    }
    if (codec->job) begin_codec_work(queue, codec);
    queue_wake_codec(queue);
    queue_unlock(queue);
    return work;
}

bool queue_reserve_memory(void *context, struct job *job) {
    struct queue *queue = context;
    pthread_mutex_lock(&queue->lock);
    bool is_reserved = admission_reserve(&queue->admission, job);
    if (!is_reserved) queue_wake_codec(queue); /* for what it has given up */
    queue_unlock(queue);
    return is_reserved;
}

/* It stays among its model's jobs that are being decoded, so that few more headers are read. */
bool queue_await_memory(struct queue *queue, struct job *job) {
    pthread_mutex_lock(&queue->lock);
    job->error.status = ST_OK;
    bool waits = !job_is_over(job);
    if (waits) admission_wait(&queue->admission, job);
    queue_wake_codec(queue);
    queue_unlock(queue);
    return waits;
}

void queue_count_memory_user(struct queue *queue, int change) {
    pthread_mutex_lock(&queue->lock);
    queue->admission.holders += change;
    queue_wake_codec(queue);
    queue_unlock(queue);
}

void queue_to_encode(struct queue *queue, struct job *job) {
    pthread_mutex_lock(&queue->lock);
    job_queue_push(&queue->to_encode, job);
    queue_wake_codec(queue);
    queue_unlock(queue);
}

void queue_stop_codecs(struct queue *queue) {
    pthread_mutex_lock(&queue->lock);
    queue->codecs_stop = true;
    pthread_cond_broadcast(&queue->for_codecs);
    queue_unlock(queue);
}
