#include "model/executor.h"

#include "runtime/clock.h"

#include <stdlib.h>
#include <string.h>

static struct model *model_of(const struct flight *flight) {
    return flight->batch.jobs[0]->model;
}

/* NULL if the outputs are the result. */
static const struct head *head_of(const struct flight *flight) {
    const struct head *head = model_of(flight)->manifest.head;
    return flight->method.raw || !head->apply ? NULL : head;
}

static bool head_reads_in_place(const struct executor *executor, const struct flight *flight) {
    return head_of(flight) && !executor->device->is_gpu;
}

static bool has_batch_axis(const struct tensor *output, int count) {
    return output->rank > 0 && output->shape[0] == count;
}

static struct named_tensor share_of(const struct flight *flight, int output, int item) {
    struct named_tensor share = flight->outputs.tensors[output];
    if (has_batch_axis(&share.tensor, flight->batch.count))
        share.tensor = tensor_row(&share.tensor, item);
    return share;
}

static enum status upload(const struct executor *executor, struct flight *flight,
                          struct error *error) {
    const struct batch *batch = &flight->batch;
    const struct job *first = batch->jobs[0];
    const struct tensor *item = &first->input.tensor;
    struct engine_call *call = &flight->call;
    *flight = (struct flight){*batch, flight->method, .start_ns = clock_now_ns()};
    *call = (struct engine_call){
        .input = {.dtype = item->dtype, .rank = item->rank + 1, .shape = {batch->count}},
        .is_image = first->input.is_image,
        .tuned = !flight->method.plain && first->input.finite};
    memcpy(call->input.shape + 1, item->shape, item->rank * sizeof *item->shape);
    if (head_of(flight) && executor->device->is_gpu) call->keypoints = job_plan(first);
    call->channels_last = first->model->manifest.head->channels_last;

    if (tensor_allocate(&call->input, executor->device->memory, error) != ST_OK)
        return executor->device->is_gpu ? FAIL_DEVICE_FULL(error) : error->status;
    void *items[BATCH_MAX_ITEMS];
    for (int i = 0; i < batch->count; i++) items[i] = batch->jobs[i]->input.tensor.data;
    return staging_upload(executor->staging, call->input.data,
                          (struct rows){items, batch->count, tensor_bytes(item)}, error);
}

static enum status compute(const struct executor *executor, struct flight *flight,
                           struct error *error) {
    struct engine_model *network = model_of(flight)->networks[executor->place];
    TRY(executor->engine->run(network, &flight->call, &flight->outputs, error));
    for (int i = 0; flight->batch.count > 1 && i < flight->outputs.count; i++)
        if (!has_batch_axis(&flight->outputs.tensors[i].tensor, flight->batch.count))
            return FAIL(error, ST_BAD_MODEL, "the first axis of %s is not the batch",
                        flight->outputs.tensors[i].name);
    return ST_OK;
}

/* Each output goes straight to its rows in the jobs' results. */
static enum status download(const struct executor *executor, struct flight *flight,
                            struct error *error) {
    int count = flight->batch.count;
    flight->rows = malloc(sizeof *flight->rows * flight->outputs.count * count);
    if (!flight->rows) return FAIL_MEMORY(error);
    for (int item = 0; item < count; item++)
        TRY(result_reserve(&flight->batch.jobs[item]->result, flight->outputs.count, error));
    for (int output = 0; output < flight->outputs.count; output++) {
        void **items = flight->rows + (size_t)output * count;
        struct rows rows = {items, count};
        for (int item = 0; item < count; item++) {
            struct named_tensor *own = &flight->batch.jobs[item]->result.outputs[output];
            *own = share_of(flight, output, item);
            TRY(tensor_allocate(&own->tensor, executor->allocator, error));
            items[item] = own->tensor.data;
            rows.item_bytes = tensor_bytes(&own->tensor);
        }
        const void *from = flight->outputs.tensors[output].tensor.data;
        TRY(staging_download(executor->staging, rows, from, error));
    }
    return ST_OK;
}

static void release(const struct executor *executor, struct flight *flight) {
    executor->engine->release(&flight->outputs);
    tensor_free(&flight->call.input);
    free(flight->rows);
    flight->rows = NULL;
}

static void drop_results(const struct flight *flight) {
    for (int i = 0; i < flight->batch.count; i++)
        result_free_outputs(&flight->batch.jobs[i]->result);
}

/* Waits out whatever was queued. That also shows whether a failure was the device's own, since
 * libtorch reports a lost GPU as it does any other error. */
static enum status abandon(const struct executor *executor, struct flight *flight,
                           enum status status, struct error *error) {
    if (staging_mark(executor->staging, &flight->mark, error) != ST_OK ||
        staging_deliver(executor->staging, flight->mark, error) != ST_OK)
        status = error->status;
    release(executor, flight);
    drop_results(flight);
    return status;
}

enum status executor_launch(const struct executor *executor, struct flight *flight,
                            struct error *error) {
    enum status status = upload(executor, flight, error);
    if (status == ST_OK) status = compute(executor, flight, error);
    if (status == ST_OK && !head_reads_in_place(executor, flight))
        status = download(executor, flight, error);
    if (status == ST_OK) status = staging_mark(executor->staging, &flight->mark, error);
    return status == ST_OK ? ST_OK : abandon(executor, flight, status, error);
}

static enum status apply_head(const struct executor *executor, const struct flight *flight,
                              int item) {
    struct job *job = flight->batch.jobs[item];
    struct head_call call = {.options = &job->options.head,
                             .map = &job->map,
                             .labels = &job->model->manifest.labels,
                             .allocator = executor->allocator};
    if (flight->call.keypoints.count) {
        head_of(flight)->finish(&call, &job->result);
        return ST_OK;
    }
    if (head_reads_in_place(executor, flight)) {
        TRY(result_reserve(&job->result, flight->outputs.count, &job->error));
        for (int i = 0; i < flight->outputs.count; i++)
            job->result.outputs[i] = share_of(flight, i, item);
    }
    struct result dense = job->result;
    job->result.outputs = NULL;
    job->result.output_count = 0;
    call.outputs = dense.outputs;
    call.output_count = dense.output_count;
    enum status status = head_of(flight)->apply(&call, &job->result, &job->error);
    result_free_outputs(&dense);
    return status;
}

enum status executor_land(const struct executor *executor, struct flight *flight,
                          struct error *error) {
    enum status status = staging_deliver(executor->staging, flight->mark, error);
    uint64_t model_ns = clock_now_ns() - flight->start_ns;
    for (int i = 0; status == ST_OK && i < flight->batch.count; i++) {
        struct job *job = flight->batch.jobs[i];
        uint64_t head_start_ns = clock_now_ns();
        if (head_of(flight)) apply_head(executor, flight, i);
        job->stage_ns[STAGE_HEAD] = clock_now_ns() - head_start_ns;
        job->stage_ns[STAGE_MODEL] = model_ns;
        job->stage_ns[STAGE_QUEUE] = flight->start_ns - job->queued_ns;
        job->batch_size = flight->batch.count;
    }
    release(executor, flight);
    if (status != ST_OK) drop_results(flight);
    return status;
}

enum status executor_run(const struct executor *executor, struct flight *flight,
                         struct error *error) {
    TRY(executor_launch(executor, flight, error));
    TRY(executor_land(executor, flight, error));
    for (int i = 0; i < flight->batch.count; i++) {
        *error = flight->batch.jobs[i]->error;
        TRY(error->status);
    }
    return ST_OK;
}

enum status executor_capture(const struct executor *executor, struct flight *flight,
                             struct error *error) {
    struct engine_model *network = model_of(flight)->networks[executor->place];
    enum status status = upload(executor, flight, error);
    if (status == ST_OK) status = executor->engine->capture(network, &flight->call, error);
    return abandon(executor, flight, status, error);
}
