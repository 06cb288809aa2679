#include "model/executor.h"

#include "runtime/clock.h"

#include <stdlib.h>
#include <string.h>

static bool has_batch_axis(const struct tensor *output, int count) {
    return output->rank > 0 && output->shape[0] == count;
}

enum status executor_forward(const struct executor *executor, const struct model *model,
                             const struct model_input *const *inputs, int count, bool tuned,
                             struct pass *pass, struct error *error) {
    const struct tensor *item = &inputs[0]->tensor;
    struct engine_call call = {
        .input = {.dtype = item->dtype, .rank = item->rank + 1, .shape = {count}},
        .is_image = inputs[0]->is_image,
        .tuned = tuned,
        .channels_last = model->manifest.head->channels_last};
    memcpy(call.input.shape + 1, item->shape, item->rank * sizeof *item->shape);
    *pass = (struct pass){.count = count};
    TRY(tensor_allocate(&call.input, executor->device->memory, error));
    pass->input = call.input.data;

    const void *rows[BATCH_MAX_ITEMS];
    for (int i = 0; i < count; i++) rows[i] = inputs[i]->tensor.data;
    TRY(staging_upload(executor->staging, pass->input, rows, count, tensor_bytes(item), error));
    TRY(executor->engine->run(model->network, &call, &pass->outputs, error));

    for (int i = 0; count > 1 && i < pass->outputs.count; i++)
        if (!has_batch_axis(&pass->outputs.tensors[i].tensor, count))
            return FAIL(error, ST_BAD_MODEL, "the first axis of %s is not the batch",
                        pass->outputs.tensors[i].name);
    return ST_OK;
}

void executor_release(const struct executor *executor, struct pass *pass) {
    executor->engine->release(&pass->outputs);
    executor->device->memory->release(executor->device->memory, pass->input);
    pass->input = NULL;
}

enum status executor_apply_head(const struct executor *executor, const struct pass *pass, int item,
                                const struct head *head, struct job *job) {
    int count = pass->outputs.count;
    struct named_tensor *own = malloc(count * sizeof *own);
    if (!own) return FAIL_MEMORY(&job->error);
    for (int i = 0; i < count; i++) {
        own[i] = pass->outputs.tensors[i];
        if (has_batch_axis(&own[i].tensor, pass->count))
            own[i].tensor = tensor_row(&own[i].tensor, item);
    }
    struct head_call call = {.options = &job->options.head,
                             .outputs = own,
                             .output_count = count,
                             .scale_x = job->scale_x,
                             .scale_y = job->scale_y,
                             .allocator = executor->allocator,
                             .staging = executor->staging};
    enum status status = head->apply(&call, &job->result, &job->error);
    free(own);
    return status;
}

static void explain_failure(struct job *job, const struct error *cause) {
    const struct tensor *input = &job->input.tensor;
    char shape[TENSOR_TEXT_BYTES];
    job->error = *cause;
    if (cause->status == ST_BAD_MODEL) error_prefix(&job->error, "the model cannot be served: ");
    if (cause->status != ST_MODEL_REJECTED_INPUT) return;
    if (!job->input.is_image) {
        error_set(&job->error, cause->status,
                  "the model refused the array, %s (%s); send one item, with no batch axis",
                  tensor_describe(input, shape), cause->message);
        return;
    }
    /* Only the model knows its least size, and these are the words in which PyTorch says so. */
    bool small =
        strstr(cause->message, "too small") || strstr(cause->message, "can't be greater than");
    error_set(&job->error, small ? ST_IMAGE_TOO_SMALL : cause->status,
              "the model refused the %dx%d %s image (%s); send %s", (int)input->shape[1],
              (int)input->shape[0], input->shape[2] == 1 ? "gray" : "RGB", cause->message,
              small ? "a larger one" : "the size and type that it takes");
}

static enum status run_together(const struct executor *executor, struct job *const *jobs, int count,
                                struct error *error) {
    struct model *model = jobs[0]->model;
    const struct model_input *inputs[BATCH_MAX_ITEMS];
    for (int i = 0; i < count; i++) inputs[i] = &jobs[i]->input;

    struct pass pass;
    uint64_t start_ns = clock_now_ns();
    enum status status =
        executor_forward(executor, model, inputs, count, jobs[0]->input.finite, &pass, error);
    uint64_t model_ns = clock_now_ns() - start_ns;
    for (int i = 0; status == ST_OK && i < count; i++) {
        uint64_t head_start_ns = clock_now_ns();
        executor_apply_head(executor, &pass, i, model->manifest.head, jobs[i]);
        jobs[i]->stage_ns[STAGE_HEAD] = clock_now_ns() - head_start_ns;
        jobs[i]->stage_ns[STAGE_MODEL] = model_ns;
        jobs[i]->stage_ns[STAGE_QUEUE] = start_ns - jobs[i]->queued_ns;
        jobs[i]->batch_size = count;
    }
    executor_release(executor, &pass);
    return status;
}

void executor_run(const struct executor *executor, struct job *const *jobs, int count) {
    struct error error;
    if (count > 1 && run_together(executor, jobs, count, &error) == ST_OK) return;
    /* Each job still has its own input, so a model that wrote into the batch spoiled nothing. */
    for (int i = 0; i < count; i++)
        if (run_together(executor, &jobs[i], 1, &error) != ST_OK) explain_failure(jobs[i], &error);
}
