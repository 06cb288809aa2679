#include "model/schedule/codec_threads.h"

#include "model/execute/reply.h"
#include "model/preprocess/preprocess.h"
#include "runtime/os/clock.h"
#include "runtime/os/thread.h"

/* For the hang check. NULL on the loop, which decodes only what is a short copy. */
static _Thread_local struct run_timer *own_timer;

static void complete(struct codec_threads *codecs, struct job *job) {
    struct job_queue jobs = {0};
    job_queue_push(&jobs, job);
    queue_hand_back(codecs->queue, jobs);
}

/* The result, or the model's complaint, may have come of another client's pixels, so none of it is
 * kept. libjpeg then decodes the file, or says what is wrong with it. */
static void start_again_on_cpu(struct codec_threads *codecs, struct job *job) {
    job_free_input(job);
    result_free_outputs(&job->result);
    job->input = (struct model_input){0};
    job->result.image = (struct image_info){0};
    job->error.status = ST_OK;
    job->body = buffer_take(&job->gpu_picture->body);
    job->decodes_on_cpu = true;
    job_free_gpu_picture(job);
    queue_add(codecs->queue, job, false);
}

/* Every job comes here on its way back, and one that a GPU decodes may come three times, in any
 * order: from the queue, and from each check of its scan. Only the last goes on. */
static void encode(struct codec_threads *codecs, struct job *job) {
    struct gpu_picture *picture = job->gpu_picture;
    if (picture) {
        if (atomic_fetch_sub(&picture->unfinished, 1) > 1) return;
        bool is_damaged = atomic_load(&picture->is_damaged);
        enum status status = job->error.status;
        bool has_ended = status == ST_DEVICE_LOST || status == ST_SUPERSEDED;
        if ((is_damaged || picture->is_refused) && !has_ended) {
            start_again_on_cpu(codecs, job);
            return;
        }
        job_free_gpu_picture(job);
    }
    reply_write(job, pool_allocator(codecs->config->pool));
    complete(codecs, job);
}

static atomic_uint_fast64_t *record_of_sender(struct codec_threads *codecs, const struct job *job) {
    return &codecs->damaged_senders[job->sender % REMEMBERED_SENDERS];
}

/* Another thread may have the job meanwhile, but leaves its picture and its sender alone. */
static void check(struct codec_threads *codecs, struct job *job,
                  bool (*passes)(struct slice file)) {
    struct gpu_picture *picture = job->gpu_picture;
    if (!passes(picture->jpeg.file)) {
        atomic_store(&picture->is_damaged, true);
        atomic_store(record_of_sender(codecs, job), job->sender);
    }
    encode(codecs, job);
}

static enum status timed_preprocess(struct codec_threads *codecs, struct job *job) {
    struct timed_run run;
    if (own_timer) run_timer_begin_decode(own_timer, &run, job);
    enum status status = preprocess(job, codecs->config->limits);
    if (own_timer) run_timer_end(own_timer, &run);
    return status;
}

void codec_decode(struct codec_threads *codecs, struct job *job, enum wake wake) {
    uint64_t start_ns = clock_now_ns();
    job->checks_first = atomic_load(record_of_sender(codecs, job)) == job->sender;
    job->reserve = queue_reserve_memory;
    job->reserve_context = codecs->queue;
    job->is_deferred = !queue_reserve_memory(codecs->queue, job);
    if (job->is_exclusive) job->earlier_refusals = pool_usage(codecs->config->pool).refusals;
    if (!job->is_deferred && !job_is_over(job) && timed_preprocess(codecs, job) == ST_OK)
        job->stage_ns[STAGE_DECODE] = clock_now_ns() - start_ns;
    if (job->is_deferred && queue_await_memory(codecs->queue, job)) return;
    if (job->had_damaged_jpeg) atomic_store(record_of_sender(codecs, job), job->sender);
    bool is_unchecked = job->gpu_picture && job->gpu_picture->is_unchecked;
    bool skips_model = job->skips_model;
    if (!queue_decoded(codecs->queue, job, wake))
        (skips_model ? encode : complete)(codecs, job);
    else if (is_unchecked)
        check(codecs, job, jpeg_passes_libjpeg);
}

static void serve(struct codec_threads *codecs) {
    for (struct codec codec = {0};;) {
        switch (queue_take_codec_work(codecs->queue, &codec)) {
        case CODEC_DECODE: codec_decode(codecs, codec.job, WAKE_NOW); break;
        case CODEC_ENCODE: encode(codecs, codec.job); break;
        case CODEC_CHECK: check(codecs, codec.job, jpeg_passes_bit_count); break;
        case CODEC_STOP: return;
        }
    }
}

static void *run_codec(void *argument) {
    struct codec_threads *codecs = argument;
    struct run_timer timer;
    pthread_setname_np(pthread_self(), "saccade-codec");
    run_timers_add(codecs->run_timers, &timer);
    own_timer = &timer;
    serve(codecs);
    own_timer = NULL;
    run_timers_remove(codecs->run_timers, &timer);
    return NULL;
}

enum status codec_threads_start(struct codec_threads *codecs, const struct scheduler_config *config,
                                struct queue *queue, struct run_timers *run_timers,
                                struct error *error) {
    codecs->config = config;
    codecs->queue = queue;
    codecs->run_timers = run_timers;
    int threads = config->threads;
    /* The one thread more is for small files, while large ones hold all the others. */
    queue->max_codecs = threads < MAX_CODEC_THREADS ? threads : MAX_CODEC_THREADS - 1;
    if (threads < 2) queue->max_codecs = 2; /* a small file may hold a huge image */
    for (; codecs->count <= queue->max_codecs; codecs->count++)
        TRY(thread_start(&codecs->threads[codecs->count], run_codec, codecs, error));
    return ST_OK;
}

void codec_threads_stop(struct codec_threads *codecs) {
    queue_stop_codecs(codecs->queue);
    for (int i = 0; i < codecs->count; i++) pthread_join(codecs->threads[i], NULL);
}
