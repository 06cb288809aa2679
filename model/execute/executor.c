#include "model/execute/executor.h"

#include "model/execute/reply.h"
#include "runtime/os/clock.h"

#include <stdlib.h>
#include <string.h>

static struct model *model_of(const struct inflight_batch *inflight) {
    return inflight->batch.jobs[0]->model;
}

/* NULL if the outputs are the result. */
static const struct head *head_of(const struct inflight_batch *inflight) {
    if (job_finds_nearest(inflight->batch.jobs[0])) return &head_nearest;
    const struct head *head = model_of(inflight)->manifest.head;
    return inflight->method.raw || !head->apply ? NULL : head;
}

static bool head_reads_in_place(const struct executor *executor,
                                const struct inflight_batch *inflight) {
    return head_of(inflight) && !executor->device->is_gpu;
}

static bool belongs_to(const struct engine_output *output, int item) {
    return output->item == EVERY_ITEM || output->item == item;
}

/* Gives the item's result its share of the outputs, borrowed from the device. */
static enum status share_out(const struct inflight_batch *inflight, int item, struct error *error) {
    const struct engine_outputs *outputs = &inflight->outputs;
    struct result *result = &inflight->batch.jobs[item]->result;
    int count = 0;
    for (int i = 0; i < outputs->count; i++) count += belongs_to(&outputs->list[i], item);
    TRY(result_reserve(result, count, error));
    struct named_tensor *share = result->outputs;
    for (const struct engine_output *output = outputs->list;
         output < outputs->list + outputs->count; output++) {
        if (!belongs_to(output, item)) continue;
        *share = output->value;
        if (output->item == EVERY_ITEM) share->tensor = tensor_row(&share->tensor, item);
        share++;
    }
    return ST_OK;
}

static enum status upload_input(const struct executor *executor, struct inflight_batch *inflight,
                                int index, struct error *error) {
    const struct batch *batch = &inflight->batch;
    const struct engine_input *item = &batch->jobs[0]->input.tensors.items[index];
    struct engine_input *whole = &inflight->call.inputs.items[inflight->call.inputs.count++];
    *whole = *item;
    whole->tensor =
        (struct tensor){item->tensor.dtype, item->tensor.rank + 1, .shape = {batch->count}};
    memcpy(whole->tensor.shape + 1, item->tensor.shape, item->tensor.rank * sizeof(int64_t));
    if (tensor_allocate(&whole->tensor, executor->device->memory, error) != ST_OK)
        return executor->device->is_gpu ? FAIL_DEVICE_FULL(error) : error->status;
    void *items[BATCH_MAX_ITEMS];
    struct gpu_picture *pictures[BATCH_MAX_ITEMS];
    for (int i = 0; i < batch->count; i++) {
        items[i] = batch->jobs[i]->input.tensors.items[index].tensor.data;
        pictures[i] = batch->jobs[i]->gpu_picture;
    }
    if (executor->jpeg.decoder)
        TRY(hardware_jpeg_decode(&executor->jpeg, pictures, &whole->tensor, &inflight->jpeg_scratch,
                                 error));
    return staging_upload(executor->staging, whole->tensor.data,
                          (struct rows){items, batch->count, tensor_bytes(&item->tensor)}, error);
}

static enum status upload(const struct executor *executor, struct inflight_batch *inflight,
                          struct error *error) {
    const struct job *first = inflight->batch.jobs[0];
    const struct manifest *manifest = &first->model->manifest;
    *inflight =
        (struct inflight_batch){inflight->batch, inflight->method, .start_ns = clock_now_ns()};
    run_timer_begin(executor->run_timer, &inflight->timed_run, first);
    struct engine_call *call = &inflight->call;
    call->inputs.numbers = first->input.tensors.numbers;
    call->recipe = &manifest->recipe;
    call->finds_nearest = job_finds_nearest(first);
    call->probe_batch = inflight->method.probe_batch;
    /* On the CPU, requests run between the steps of a verification, whose kernels may yet fail. */
    bool is_early =
        first->done && !executor->device->is_gpu && !atomic_load(&first->model->verified.is_done);
    bool tuned = !inflight->method.plain && first->input.finite && !is_early;
    call->bfloat16 =
        tuned && !executor->device->is_gpu &&
        (inflight->method.bfloat16 || atomic_load(&first->model->verified.cpu_bfloat16));
    call->tuned = tuned && !call->bfloat16;
    call->may_capture =
        call->tuned && executor->device->is_gpu && first->done && !call->finds_nearest;
    call->channels_last = manifest->head->channels_last;
    call->defers = head_reads_in_place(executor, inflight) && manifest->head->asks;
    if (head_of(inflight) && executor->device->is_gpu) call->keypoints = job_plan(first);
    for (int i = 0; i < first->input.tensors.count; i++)
        TRY(upload_input(executor, inflight, i, error));
    return ST_OK;
}

static enum status compute(const struct executor *executor, struct inflight_batch *inflight,
                           struct error *error) {
    struct engine_model *network = model_of(inflight)->networks[executor->device_index];
    return executor->engine->run(network, &inflight->call, &inflight->outputs, error);
}

/* Each output goes straight to its rows in the jobs' results. */
static enum status download(const struct executor *executor, struct inflight_batch *inflight,
                            struct error *error) {
    const struct engine_outputs *outputs = &inflight->outputs;
    int count = inflight->batch.count;
    int filled[BATCH_MAX_ITEMS] = {0};
    inflight->rows = malloc(sizeof *inflight->rows * (outputs->count * count + 1));
    if (!inflight->rows) return FAIL_MEMORY(error);
    for (int item = 0; item < count; item++) TRY(share_out(inflight, item, error));
    for (int i = 0; i < outputs->count; i++) {
        void **items = inflight->rows + (size_t)i * count;
        struct rows rows = {items};
        for (int item = 0; item < count; item++) {
            if (!belongs_to(&outputs->list[i], item)) continue;
            struct tensor *own = &inflight->batch.jobs[item]->result.outputs[filled[item]++].tensor;
            TRY(tensor_allocate(own, model_of(inflight)->allocator, error));
            items[rows.count++] = own->data;
            rows.item_bytes = tensor_bytes(own);
        }
        TRY(staging_download(executor->staging, rows, outputs->list[i].value.tensor.data, error));
    }
    if (!outputs->bad_index) return ST_OK;
    void **flag = inflight->rows + (size_t)outputs->count * count;
    *flag = &inflight->bad_index;
    return staging_download(executor->staging, (struct rows){flag, 1, 1}, outputs->bad_index,
                            error);
}

/* On the CPU, in place of a download. */
static enum status detach(const struct executor *executor, const struct inflight_batch *inflight,
                          struct error *error) {
    for (int item = 0; item < inflight->batch.count; item++) {
        TRY(share_out(inflight, item, error));
        TRY(reply_detach(inflight->batch.jobs[item], executor->allocator, error));
    }
    return ST_OK;
}

static void release(const struct executor *executor, struct inflight_batch *inflight) {
    executor->engine->release(&inflight->outputs);
    for (int i = 0; i < inflight->call.inputs.count; i++)
        tensor_free(&inflight->call.inputs.items[i].tensor);
    tensor_free(&inflight->jpeg_scratch);
    free(inflight->rows);
    inflight->rows = NULL;
    inflight->end_ns = clock_now_ns();
    inflight->held_ns = run_timer_end(executor->run_timer, &inflight->timed_run);
}

static void drop_results(const struct inflight_batch *inflight) {
    for (int i = 0; i < inflight->batch.count; i++) reply_undo(inflight->batch.jobs[i]);
}

/* Waits out whatever was queued. That also shows whether a failure was the device's own, since
 * libtorch reports a lost GPU as it does any other error. */
static enum status abandon(const struct executor *executor, struct inflight_batch *inflight,
                           enum status status, struct error *error) {
    if (staging_drain(executor->staging, error) != ST_OK) status = error->status;
    release(executor, inflight);
    drop_results(inflight);
    return status;
}

enum status executor_launch(const struct executor *executor, struct inflight_batch *inflight,
                            struct error *error) {
    enum status status = upload(executor, inflight, error);
    if (status == ST_OK) status = compute(executor, inflight, error);
    if (status == ST_OK && !head_reads_in_place(executor, inflight))
        status = executor->device->is_gpu ? download(executor, inflight, error)
                                          : detach(executor, inflight, error);
    if (status == ST_OK) status = staging_mark(executor->staging, &inflight->mark, error);
    return status == ST_OK ? ST_OK : abandon(executor, inflight, status, error);
}

struct asking {
    const struct engine *engine;
    const struct inflight_batch *inflight;
    uint64_t took_ns; /* which is the model's time, and not the head's */
};

static enum status answer_head(const struct head_call *call, const void *data,
                               const uint8_t *wanted, struct error *error) {
    struct asking *asking = call->context;
    if (!asking->inflight->call.defers) return ST_OK;
    uint64_t start_ns = clock_now_ns();
    enum status status = asking->engine->complete(&asking->inflight->outputs, data, wanted, error);
    asking->took_ns += clock_now_ns() - start_ns;
    return status;
}

static enum status apply_head(const struct executor *executor,
                              const struct inflight_batch *inflight, int item,
                              struct asking *asking) {
    struct job *job = inflight->batch.jobs[item];
    if (job->options.skips_head) {
        if (!head_reads_in_place(executor, inflight)) return ST_OK;
        TRY(share_out(inflight, item, &job->error));
        return reply_detach(job, executor->allocator, &job->error);
    }
    struct head_call call = {.options = &job->options.head,
                             .map = &job->map,
                             .labels = &job->model->manifest.labels,
                             .allocator = executor->allocator,
                             .ask = answer_head,
                             .context = asking,
                             .has_finite_input = job->input.finite,
                             .pair = job->pair.sides[0] ? &job->pair : NULL};
    if (inflight->call.keypoints.count) {
        head_of(inflight)->finish(&call, &job->result);
        return ST_OK;
    }
    if (head_reads_in_place(executor, inflight)) TRY(share_out(inflight, item, &job->error));
    struct result dense = job->result;
    job->result.outputs = NULL;
    job->result.output_count = 0;
    call.outputs = dense.outputs;
    call.output_count = dense.output_count;
    enum status status = head_of(inflight)->apply(&call, &job->result, &job->error);
    result_free_outputs(&dense);
    return status;
}

enum status executor_finish(const struct executor *executor, struct inflight_batch *inflight,
                            struct error *error) {
    enum status status = staging_deliver(executor->staging, inflight->mark, error);
    if (status == ST_OK && inflight->bad_index)
        status = FAIL(error, ST_MODEL_REJECTED_INPUT, "index out of range");
    uint64_t model_ns = clock_now_ns() - inflight->start_ns;
    for (int i = 0; status == ST_OK && i < inflight->batch.count; i++) {
        struct job *job = inflight->batch.jobs[i];
        uint64_t head_start_ns = clock_now_ns();
        struct asking asking = {executor->engine, inflight};
        if (head_of(inflight)) apply_head(executor, inflight, i, &asking);
        job->stage_ns[STAGE_HEAD] = clock_now_ns() - head_start_ns - asking.took_ns;
        job->stage_ns[STAGE_MODEL] = model_ns + asking.took_ns - job->stage_ns[STAGE_ENCODE];
        job->stage_ns[STAGE_QUEUE] =
            inflight->start_ns - job->submitted_ns - job->stage_ns[STAGE_DECODE];
        job->batch_size = inflight->batch.count;
    }
    release(executor, inflight);
    if (status != ST_OK) drop_results(inflight);
    return status;
}

static void reserve_cpu(void *context) {
    const struct executor *executor = context;
    if (executor->is_loader && !executor->device->is_gpu) queue_reserve_cpu(executor->queue);
}

static void release_cpu(void *context) {
    const struct executor *executor = context;
    if (executor->is_loader && !executor->device->is_gpu) queue_release_cpu(executor->queue);
}

enum status executor_run(const struct executor *executor, struct inflight_batch *inflight,
                         struct error *error) {
    reserve_cpu((void *)executor);
    queue_hold_model(executor->queue, model_of(inflight));
    enum status status = executor_launch(executor, inflight, error);
    if (status == ST_OK) status = executor_finish(executor, inflight, error);
    queue_release_model(executor->queue, model_of(inflight));
    release_cpu((void *)executor);
    TRY(status);
    for (int i = 0; i < inflight->batch.count; i++) {
        *error = inflight->batch.jobs[i]->error;
        TRY(error->status);
    }
    return ST_OK;
}

static void add_note(void *model, const char *line) {
    model_note(model, "%s", line);
}

enum status executor_tune(const struct executor *executor, struct inflight_batch *inflight,
                          struct engine_tuning tuning, int *swapped, struct error *error) {
    struct engine_model *network = model_of(inflight)->networks[executor->device_index];
    tuning.reserve_cpu = reserve_cpu;
    tuning.release_cpu = release_cpu;
    tuning.context = (void *)executor;
    tuning.note = add_note;
    tuning.model = model_of(inflight);
    queue_hold_model(executor->queue, model_of(inflight));
    enum status status = upload(executor, inflight, error);
    if (status == ST_OK)
        status = executor->engine->tune(network, &inflight->call, &tuning, swapped, error);
    status = abandon(executor, inflight, status, error);
    queue_release_model(executor->queue, model_of(inflight));
    return status;
}

void executor_drop_tuning(const struct executor *executor, struct model *model) {
    queue_hold_model(executor->queue, model);
    executor->engine->drop_tuning(model->networks[executor->device_index]);
    queue_release_model(executor->queue, model);
}

enum status executor_measure(const struct executor *executor, struct inflight_batch *inflight,
                             struct engine_cost *cost, struct error *error) {
    struct engine_model *network = model_of(inflight)->networks[executor->device_index];
    enum status status = upload(executor, inflight, error);
    if (status == ST_OK) status = executor->engine->measure(network, &inflight->call, cost, error);
    return abandon(executor, inflight, status, error);
}

enum status executor_capture(const struct executor *executor, struct inflight_batch *inflight,
                             struct error *error) {
    struct engine_model *network = model_of(inflight)->networks[executor->device_index];
    enum status status = upload(executor, inflight, error);
    if (status == ST_OK) status = executor->engine->capture(network, &inflight->call, error);
    return abandon(executor, inflight, status, error);
}
