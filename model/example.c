#include "model/example.h"

#include "model/failure.h"
#include "proto/image.h"

/* The plain graph is slow and large at a camera's size, so a small example is tried first, then
 * the manifest's sizes, then those that fixed-size models are usually made for. */
static const struct image_size preferred_size = {224, 224};
static const int usual_sides[] = {256, 128, 64, 32, 28};

enum status example_make(const struct model *model, struct image_size size,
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

enum status example_rehearse(const struct executor *executor, struct model *model,
                             struct image_size size, struct error *error) {
    struct job job;
    struct flight flight = {.batch = {{&job}, 1}};
    job_init(&job, model);
    enum status status = example_make(model, size, executor->allocator, &job.input, error);
    if (status == ST_OK) status = executor_run(executor, &flight, error);
    /* The other explanations speak to a client, or have been given by the head. */
    if (status == ST_MODEL_REJECTED_INPUT) {
        failure_explain(&job, error);
        *error = job.error;
        status = error->status;
    }
    job_dispose(&job);
    return status;
}

static int list_sizes(const struct manifest *manifest, struct image_size *sizes) {
    int count = 0;
    sizes[count++] = preferred_size;
    for (int i = 0; i < manifest->warmup_count; i++) sizes[count++] = manifest->warmup[i];
    for (int i = 0; i < LENGTH(usual_sides); i++)
        sizes[count++] = (struct image_size){usual_sides[i], usual_sides[i]};
    return count;
}

enum status example_find(const struct executor *executor, struct model *model,
                         struct image_size *size, struct error *error) {
    const struct manifest *manifest = &model->manifest;
    bool promised = manifest->warmup_count || manifest->head->needs_image;
    *size = (struct image_size){0};
    if (!promised && !model->takes_images && !model->conv_channels) return ST_OK;

    struct image_size sizes[1 + MANIFEST_MAX_WARMUP + LENGTH(usual_sides)];
    int count = list_sizes(manifest, sizes);
    for (int i = 0; i < count; i++) {
        struct error failure;
        enum status status = example_rehearse(executor, model, sizes[i], &failure);
        if (status == ST_OK) {
            *size = sizes[i];
            return ST_OK;
        }
        /* The first failure is the one to report, unless no other input could cure a later one. */
        if (i == 0 || status == ST_BAD_MODEL) *error = failure;
        if (status == ST_BAD_MODEL) return status;
    }
    return promised ? error->status : ST_OK;
}
