#include "model/load/late_verification.h"

#include "model/load/thread_timing.h"
#include "model/load/verification.h"

#include <stdlib.h>

struct late_verification {
    struct workers *workers;
    struct model *model;
    struct model_input input;
};

static enum status verify(const struct executor *executor, void *argument, struct error *error) {
    struct late_verification *late = argument;
    struct model *model = late->model;
    const struct scheduler_config *config = executor->config;
    bool is_gpu = executor->device->is_gpu;
    queue_count_memory_user(executor->queue, 1);
    /* A GPU has --precision only in tuned calls, so its requests could not avoid the new kernels.
     */
    if (is_gpu) queue_hold_model(executor->queue, model);
    enum status status = verify_model(executor, &config->tuning, model, &late->input, error);
    if (status != ST_OK) config->lost(config->context, error);
    if (is_gpu) queue_release_model(executor->queue, model);
    if (status == ST_OK && !is_gpu) thread_timing_run(executor, late->workers, model, &late->input);
    if (status == ST_OK)
        model_note(model, "verified on a real input: %d convolutions swapped, batches of up to %d",
                   atomic_load(&model->verified.swapped), atomic_load(&model->verified.max_batch));
    input_free(&late->input);
    free(late);
    queue_count_memory_user(executor->queue, -1);
    return status;
}

/* The job keeps the model loaded, so the command reaches the loader before any that unloads it. */
void late_verification_offer(void *workers, struct job *job, int device_index) {
    atomic_bool *has_begun = &job->model->verified.has_begun;
    if (atomic_load(has_begun) || !verification_can_use(&job->input) ||
        atomic_exchange(has_begun, true))
        return;
    struct late_verification *late = malloc(sizeof *late);
    if (late) *late = (struct late_verification){workers, job->model, job->input};
    if (late && worker_post(late->workers->loaders[device_index], verify, late)) {
        job->input = (struct model_input){0};
        return;
    }
    free(late);
    atomic_store(has_begun, false);
}
