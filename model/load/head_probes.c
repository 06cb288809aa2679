#include "model/load/head_probes.h"

#include "model/load/dummy.h"
#include "model/load/example.h"

/* Far enough beyond white to drive any logit out of 0..1, and within float16's range. */
#define HUGE_FACTOR 64.0

/* One input's run, and its outputs as a head sees them. */
struct run {
    struct model_input input;
    struct dummy_jobs dummy;
    struct head_call call;
};

struct probing {
    const struct executor *executor;
    struct model *model;
    struct run latest;
    struct error loss; /* of the device */
};

static void run_dispose(struct run *run) {
    dummy_dispose(&run->dummy);
    input_free(&run->input);
    *run = (struct run){0};
}

/* Other integers than pixels may be indices, so they stay as they are. */
static enum status change_noise(struct engine_input *input, enum probe probe,
                                struct allocator *allocator, struct error *error) {
    struct tensor *tensor = &input->tensor;
    if (probe == PROBE_NOISE || !(input->is_image || dtype_kind(tensor->dtype) == 'f'))
        return ST_OK;
    double white = input->is_image ? UINT8_MAX : 1;
    if (input->is_image) TRY(tensor_to_float(tensor, DT_FLOAT32, allocator, error));
    double factor = (probe == PROBE_HUGE ? HUGE_FACTOR : -HUGE_FACTOR) / white;
    size_t count = tensor_count(tensor);
    for (size_t i = 0; i < count; i++)
        tensor_set_value(tensor, i,
                         probe < PROBE_HUGE ? probe == PROBE_WHITE
                                            : tensor_value(tensor, i) * factor);
    return ST_OK;
}

static enum status run_probe(const struct probing *probing, enum probe probe, struct run *run,
                             struct error *error) {
    struct model *model = probing->model;
    struct allocator *allocator = probing->executor->allocator;
    TRY(example_make(model, model->example, allocator, &run->input, error));
    for (int i = 0; i < run->input.tensors.count; i++)
        TRY(change_noise(&run->input.tensors.items[i], probe, allocator, error));
    TRY(dummy_run_one(&run->dummy, probing->executor, model, &run->input,
                      (struct method){.plain = true, .raw = true}, error));
    const struct job *job = run->dummy.jobs;
    run->call = (struct head_call){.options = &job->options.head,
                                   .outputs = job->result.outputs,
                                   .output_count = job->result.output_count,
                                   .map = &job->map,
                                   .labels = &model->manifest.labels,
                                   .allocator = allocator};
    return ST_OK;
}

/* A model may refuse such an input, and one whose kernels can stop the GPU is not given it. */
static const struct head_call *answer_head(const struct head_call *call, enum probe probe) {
    struct probing *probing = call->context;
    struct error error;
    run_dispose(&probing->latest);
    if (probing->model->facts.may_assert || probing->loss.status != ST_OK) return NULL;
    enum status status = run_probe(probing, probe, &probing->latest, &error);
    if (status == ST_DEVICE_LOST) probing->loss = error;
    return status == ST_OK ? &probing->latest.call : NULL;
}

enum status head_probes_settle(const struct executor *executor, struct model *model,
                               struct error *error) {
    struct manifest *manifest = &model->manifest;
    struct probing probing = {executor, model};
    struct run noise = {0};
    enum status status = run_probe(&probing, PROBE_NOISE, &noise, error);
    noise.call.probe = answer_head;
    noise.call.context = &probing;
    if (status == ST_OK)
        status = manifest->head->settle(&noise.call, &manifest->head_options, error);
    run_dispose(&probing.latest);
    run_dispose(&noise);
    if (probing.loss.status == ST_OK) return status;
    *error = probing.loss;
    return ST_DEVICE_LOST;
}
