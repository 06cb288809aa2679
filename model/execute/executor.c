#include "model/execute/executor.h"

#include "model/execute/reply.h"
#include "model/schedule/loan.h"
#include "model/schedule/workplace.h"
#include "runtime/os/clock.h"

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

static bool belongs_to(const struct engine_output *output, int item) {
    return output->item == EVERY_ITEM || output->item == item;
}

/* Gives the item's result its share of the outputs, borrowed from the device. */
static enum status share_out(const struct flight *flight, int item, struct error *error) {
    const struct engine_outputs *outputs = &flight->outputs;
    struct result *result = &flight->batch.jobs[item]->result;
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

static enum status upload_input(const struct executor *executor, struct flight *flight, int index,
                                struct error *error) {
    const struct batch *batch = &flight->batch;
    const struct engine_input *item = &batch->jobs[0]->input.tensors.items[index];
    struct engine_input *whole = &flight->call.inputs.items[flight->call.inputs.count++];
    *whole = *item;
    whole->tensor =
        (struct tensor){item->tensor.dtype, item->tensor.rank + 1, .shape = {batch->count}};
    memcpy(whole->tensor.shape + 1, item->tensor.shape, item->tensor.rank * sizeof(int64_t));
    if (tensor_allocate(&whole->tensor, executor->device->memory, error) != ST_OK)
        return executor->device->is_gpu ? FAIL_DEVICE_FULL(error) : error->status;
    void *items[BATCH_MAX_ITEMS];
    for (int i = 0; i < batch->count; i++)
        items[i] = batch->jobs[i]->input.tensors.items[index].tensor.data;
    return staging_upload(executor->staging, whole->tensor.data,
                          (struct rows){items, batch->count, tensor_bytes(&item->tensor)}, error);
}

static enum status upload(const struct executor *executor, struct flight *flight,
                          struct error *error) {
    const struct job *first = flight->batch.jobs[0];
    const struct manifest *manifest = &first->model->manifest;
    *flight = (struct flight){flight->batch, flight->method, .start_ns = clock_now_ns()};
    stopwatch_begin(executor->stopwatch, &flight->lap, first);
    struct engine_call *call = &flight->call;
    call->recipe = &manifest->recipe;
    call->study = flight->method.study;
    bool tuned = !flight->method.plain && first->input.finite;
    call->bfloat16 = tuned && !executor->device->is_gpu &&
                     (flight->method.bfloat16 || atomic_load(&first->model->cpu_bfloat16));
    call->tuned = tuned && !call->bfloat16;
    call->channels_last = manifest->head->channels_last;
    call->defers = head_reads_in_place(executor, flight) && manifest->head->asks;
    if (head_of(flight) && executor->device->is_gpu) call->keypoints = job_plan(first);
    for (int i = 0; i < first->input.tensors.count; i++)
        TRY(upload_input(executor, flight, i, error));
    return ST_OK;
}

static enum status compute(const struct executor *executor, struct flight *flight,
                           struct error *error) {
    struct engine_model *network = model_of(flight)->networks[executor->place];
    return executor->engine->run(network, &flight->call, &flight->outputs, error);
}

/* Each output goes straight to its rows in the jobs' results. */
static enum status download(const struct executor *executor, struct flight *flight,
                            struct error *error) {
    const struct engine_outputs *outputs = &flight->outputs;
    int count = flight->batch.count;
    int filled[BATCH_MAX_ITEMS] = {0};
    flight->rows = malloc(sizeof *flight->rows * (outputs->count * count + 1));
    if (!flight->rows) return FAIL_MEMORY(error);
    for (int item = 0; item < count; item++) TRY(share_out(flight, item, error));
    for (int i = 0; i < outputs->count; i++) {
        void **items = flight->rows + (size_t)i * count;
        struct rows rows = {items};
        for (int item = 0; item < count; item++) {
            if (!belongs_to(&outputs->list[i], item)) continue;
            struct tensor *own = &flight->batch.jobs[item]->result.outputs[filled[item]++].tensor;
            TRY(tensor_allocate(own, executor->allocator, error));
            items[rows.count++] = own->data;
            rows.item_bytes = tensor_bytes(own);
        }
        TRY(staging_download(executor->staging, rows, outputs->list[i].value.tensor.data, error));
    }
    return ST_OK;
}

/* On the CPU, in place of a download. */
static enum status detach(const struct executor *executor, const struct flight *flight,
                          struct error *error) {
    for (int item = 0; item < flight->batch.count; item++) {
        TRY(share_out(flight, item, error));
        TRY(reply_detach(flight->batch.jobs[item], executor->allocator, error));
    }
    return ST_OK;
}

static void release(const struct executor *executor, struct flight *flight) {
    executor->engine->release(&flight->outputs);
    for (int i = 0; i < flight->call.inputs.count; i++)
        tensor_free(&flight->call.inputs.items[i].tensor);
    free(flight->rows);
    flight->rows = NULL;
    flight->end_ns = clock_now_ns();
    stopwatch_end(executor->stopwatch, &flight->lap);
}

static void drop_results(const struct flight *flight) {
    for (int i = 0; i < flight->batch.count; i++) reply_undo(flight->batch.jobs[i]);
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
        status = executor->device->is_gpu ? download(executor, flight, error)
                                          : detach(executor, flight, error);
    if (status == ST_OK) status = staging_mark(executor->staging, &flight->mark, error);
    return status == ST_OK ? ST_OK : abandon(executor, flight, status, error);
}

struct asking {
    const struct engine *engine;
    const struct flight *flight;
    uint64_t took_ns; /* which is the model's time, and not the head's */
};

static enum status answer_head(const struct head_call *call, const void *data,
                               const uint8_t *wanted, struct error *error) {
    struct asking *asking = call->context;
    if (!asking->flight->call.defers) return ST_OK;
    uint64_t start_ns = clock_now_ns();
    enum status status = asking->engine->complete(&asking->flight->outputs, data, wanted, error);
    asking->took_ns += clock_now_ns() - start_ns;
    return status;
}

static enum status apply_head(const struct executor *executor, const struct flight *flight,
                              int item, struct asking *asking) {
    struct job *job = flight->batch.jobs[item];
    struct head_call call = {.options = &job->options.head,
                             .map = &job->map,
                             .labels = &job->model->manifest.labels,
                             .allocator = executor->allocator,
                             .ask = answer_head,
                             .context = asking};
    if (flight->call.keypoints.count) {
        head_of(flight)->finish(&call, &job->result);
        return ST_OK;
    }
    if (head_reads_in_place(executor, flight)) TRY(share_out(flight, item, &job->error));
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
        struct asking asking = {executor->engine, flight};
        if (head_of(flight)) apply_head(executor, flight, i, &asking);
        job->stage_ns[STAGE_HEAD] = clock_now_ns() - head_start_ns - asking.took_ns;
        job->stage_ns[STAGE_MODEL] = model_ns + asking.took_ns - job->stage_ns[STAGE_ENCODE];
        job->stage_ns[STAGE_QUEUE] =
            flight->start_ns - job->submitted_ns - job->stage_ns[STAGE_DECODE];
        job->batch_size = flight->batch.count;
    }
    release(executor, flight);
    if (status != ST_OK) drop_results(flight);
    return status;
}

enum status executor_run(const struct executor *executor, struct flight *flight,
                         struct error *error) {
    if (executor->is_loader) loan_begin(&executor->workplace->queue, false);
    enum status status = executor_launch(executor, flight, error);
    if (status == ST_OK) status = executor_land(executor, flight, error);
    if (executor->is_loader) loan_end(&executor->workplace->queue);
    TRY(status);
    for (int i = 0; i < flight->batch.count; i++) {
        *error = flight->batch.jobs[i]->error;
        TRY(error->status);
    }
    return ST_OK;
}

static void begin_turn(void *context) {
    const struct executor *executor = context;
    if (executor->is_loader) loan_begin(&executor->workplace->queue, false);
}

static void end_turn(void *context) {
    const struct executor *executor = context;
    if (executor->is_loader) loan_end(&executor->workplace->queue);
}

enum status executor_tune(const struct executor *executor, struct flight *flight,
                          struct engine_tuning tuning, int *swapped, struct error *error) {
    struct engine_model *network = model_of(flight)->networks[executor->place];
    tuning.begin_turn = begin_turn;
    tuning.end_turn = end_turn;
    tuning.context = (void *)executor;
    enum status status = upload(executor, flight, error);
    if (status == ST_OK)
        status = executor->engine->tune(network, &flight->call, &tuning, swapped, error);
    return abandon(executor, flight, status, error);
}

enum status executor_capture(const struct executor *executor, struct flight *flight,
                             struct error *error) {
    struct engine_model *network = model_of(flight)->networks[executor->place];
    enum status status = upload(executor, flight, error);
    if (status == ST_OK) status = executor->engine->capture(network, &flight->call, error);
    return abandon(executor, flight, status, error);
}
