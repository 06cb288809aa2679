#include "model/warmup.h"

#include "proto/image.h"
#include "runtime/log.h"

#include <malloc.h>

/* The plain graph is slow and large at a camera's size, so a small example is tried first, then
 * the manifest's sizes, then those that fixed-size models are usually made for. */
static const struct image_size preferred_size = {224, 224};
static const int usual_sides[] = {256, 128, 64, 32, 28};

static enum status make_noise(const struct model *model, struct image_size size,
                              struct allocator *allocator, struct model_input *input,
                              struct error *error) {
    *input = (struct model_input){.is_image = model->takes_images || !model->conv_channels,
                                  .finite = true};
    if (input->is_image)
        input->tensor = image_layout(DT_UINT8, size.width, size.height, model->image_channels);
    else
        input->tensor =
            (struct tensor){model->input_dtype == DT_FLOAT64 ? DT_FLOAT64 : DT_FLOAT32, 3,
                            .shape = {model->conv_channels, size.height, size.width}};
    TRY(tensor_allocate(&input->tensor, allocator, error));
    size_t count = tensor_count(&input->tensor);
    double scale = input->is_image ? 1 : 1.0 / 255;
    uint32_t state = 1;
    for (size_t i = 0; i < count; i++) {
        state = state * 1664525U + 1013904223U;
        tensor_set_value(&input->tensor, i, (state >> 24) * scale);
    }
    return ST_OK;
}

/* Takes noise through the model and its head, as a request would go. The job is the caller's. */
static enum status rehearse(const struct executor *executor, struct model *model,
                            struct image_size size, struct job *job) {
    job_init(job, model);
    TRY(make_noise(model, size, executor->allocator, &job->input, &job->error));
    executor_run(executor, &job, 1);
    result_free_outputs(&job->result);
    return job->error.status;
}

static int list_sizes(const struct manifest *manifest, struct image_size *sizes) {
    int count = 0;
    sizes[count++] = preferred_size;
    for (int i = 0; i < manifest->warmup_count; i++) sizes[count++] = manifest->warmup[i];
    for (int i = 0; i < LENGTH(usual_sides); i++)
        sizes[count++] = (struct image_size){usual_sides[i], usual_sides[i]};
    return count;
}

/* On failure, error is the first one met, or else one that no other input would cure. */
static enum status prove_on_example(const struct executor *executor, const struct tuning *tuning,
                                    struct model *model, struct image_size *found,
                                    struct error *error) {
    struct image_size sizes[1 + MANIFEST_MAX_WARMUP + LENGTH(usual_sides)];
    int count = list_sizes(&model->manifest, sizes);
    for (int i = 0; i < count; i++) {
        struct job job;
        enum status status = rehearse(executor, model, sizes[i], &job);
        if (status == ST_OK) prove_model(executor, tuning, model, &job.input);
        job_dispose(&job);
        *found = sizes[i];
        if (i == 0 || status == ST_BAD_MODEL) *error = job.error;
        if (status == ST_OK || status == ST_BAD_MODEL) return status;
    }
    return error->status;
}

enum status warm_up(const struct executor *executor, const struct tuning *tuning, struct pool *pool,
                    struct model *model, struct error *error) {
    const struct manifest *manifest = &model->manifest;
    bool promised = manifest->warmup_count || manifest->head->needs_image;
    struct image_size example;
    enum status status = promised || model->takes_images || model->conv_channels
                             ? prove_on_example(executor, tuning, model, &example, error)
                             : ST_MODEL_REJECTED_INPUT;
    if (status == ST_BAD_MODEL || (status != ST_OK && promised)) return status;
    if (status != ST_OK) {
        log_line("%s: no example input is known, so it runs plain and unbatched until it has been "
                 "proved on a real one",
                 model->name);
        return ST_OK;
    }

    /* Serving needs less memory than loading and the plain graph did. */
    pool_trim(pool);
    malloc_trim(0);
    const struct image_size *sizes = manifest->warmup_count ? manifest->warmup : &example;
    for (int i = 0; status == ST_OK && (i == 0 || i < manifest->warmup_count); i++) {
        struct job job;
        status = rehearse(executor, model, sizes[i], &job);
        *error = job.error;
        job_dispose(&job);
    }
    if (status != ST_OK) error_prefix(error, "its warm-up failed: ");
    return status;
}
