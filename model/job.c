#include "model/job.h"

#include "model/pyramid.h"
#include "runtime/os/clock.h"

#include <inttypes.h>
#include <stdlib.h>

struct job_options job_default_options(const struct model *model) {
    return (struct job_options){.max_side = model->manifest.fit.max_side,
                                .decode = model->manifest.fit.decode,
                                .head = model->manifest.head_options};
}

void job_init(struct job *job, struct model *model) {
    *job = (struct job){
        .model = model,
        .options = job_default_options(model),
        .map = {.scale_x = 1, .scale_y = 1},
        .result = {.model = model->name, .version = model->version, .digest = model->digest}};
}

void job_change_model(struct job *job, struct model *model) {
    job->model = model;
    job->options.head = model->manifest.head_options;
    job->options.numbers = (struct engine_numbers){0};
    job->result = (struct result){model->name, model->version, model->digest};
}

enum status job_set_numbers(struct job *job) {
    const struct manifest *manifest = &job->model->manifest;
    job->input.tensors.numbers = job->options.numbers;
    if (!manifest->head->pass_arguments) return ST_OK;
    return manifest->head->pass_arguments(&job->options.head, &manifest->head_options,
                                          &job->model->signature.numbers,
                                          &job->input.tensors.numbers, &job->error);
}

void job_free_input(struct job *job) {
    buffer_free(&job->body);
    input_free(&job->input);
}

void job_free_gpu_picture(struct job *job) {
    if (job->gpu_picture) gpu_picture_dispose(job->gpu_picture);
    free(job->gpu_picture);
    job->gpu_picture = NULL;
}

void job_dispose(struct job *job) {
    job_free_gpu_picture(job);
    job_free_input(job);
    tensor_free(&job->picture);
    result_free_outputs(&job->result);
    parts_free(&job->reply);
    pyramid_destroy(job->pyramid);
    features_release(job->features);
    features_release(job->pair.sides[0]);
    features_release(job->pair.sides[1]);
    job->pyramid = NULL;
    job->features = job->pair.sides[0] = job->pair.sides[1] = NULL;
}

void job_explain_deadline(const struct job_options *options, struct error *error) {
    error_set(error, ST_DEADLINE_EXCEEDED,
              "there was no result within timeout_ms (%" PRId64 "), which includes the wait in the "
              "queue; raise it, or send less at once",
              options->timeout_ms);
}

bool job_shrinks_with_max_side(const struct job *job) {
    return job->model->manifest.fit.resize == RESIZE_NONE && job->options.format != RESULT_PNG &&
           (job->decodes_in_strips || job->result.image.width);
}

bool job_is_over(struct job *job) {
    if (job->error.status == ST_OK && job->deadline_ns && clock_now_ns() >= job->deadline_ns)
        job_explain_deadline(&job->options, &job->error);
    if (job->error.status == ST_OK && atomic_load(&job->cancelled))
        error_set(&job->error, ST_CANCELLED, "the client has left");
    return job->error.status != ST_OK;
}

static enum status report_progress(void *context, struct error *error) {
    struct job *job = context;
    if (!job_is_over(job)) return ST_OK;
    *error = job->error;
    return error->status;
}

struct decode_progress job_progress(struct job *job) {
    return (struct decode_progress){report_progress, job};
}

/* The RGB pixels, and the copy that resizing or a batch makes of them. */
enum status job_reserve_pixels(struct job *job, uint64_t pixels, struct error *error) {
    size_t bytes = 2 * (3 * pixels);
    if (!job->reserve || bytes <= job->reservation.wanted_bytes) return ST_OK;
    job->reservation.wanted_bytes = bytes;
    job->is_deferred = !job->reserve(job->reserve_context, job);
    return job->is_deferred ? FAIL_MEMORY(error) : ST_OK;
}

size_t job_decoded_bytes(const struct job *job) {
    size_t bytes = job->picture.data ? tensor_bytes(&job->picture) : 0;
    for (int i = 0; i < job->input.tensors.count; i++)
        bytes += tensor_bytes(&job->input.tensors.items[i].tensor);
    return 2 * bytes;
}

struct keypoints_plan job_plan(const struct job *job) {
    const struct manifest *manifest = &job->model->manifest;
    if (!manifest->head->plan || job_finds_nearest(job)) return (struct keypoints_plan){0};
    struct keypoints_plan plan =
        manifest->head->plan(&job->options.head, &manifest->head_options, &job->map);
    plan.halves = job->options.dtype == REPLY_FLOAT16;
    return plan;
}

const char *stage_name(enum stage stage) {
    static const char *const names[STAGE_COUNT] = {"decode", "queue", "model", "head", "encode"};
    return names[stage];
}

void job_queue_push(struct job_queue *queue, struct job *job) {
    job->next = NULL;
    if (queue->first)
        queue->last->next = job;
    else
        queue->first = job;
    queue->last = job;
}

struct job *job_queue_pop(struct job_queue *queue) {
    struct job *job = queue->first;
    if (job) queue->first = job->next;
    return job;
}

void job_queue_remove(struct job_queue *queue, const struct job *job) {
    struct job *before = NULL;
    for (struct job *each = queue->first; each != job; each = each->next) before = each;
    *(before ? &before->next : &queue->first) = job->next;
    if (!job->next) queue->last = before;
}

struct job *job_find_small(struct job *first, size_t most_bytes) {
    struct job *job = first;
    for (int i = 0; job && i < MAX_LOOKED_AT; i++, job = job->next)
        if (job->sent_bytes <= most_bytes) return job;
    return NULL;
}
