#include "model/load/agreement.h"

#include "model/load/tuning.h"

#include <math.h>

enum { PERTURBED_RUNS = 3 };
/* As a multiple of what an output changes by on the CPU when its input is perturbed. */
#define SPREAD_ALLOWED 3
/* The perturbation, as a share of the tolerance. That is still far more than a device's rounding.
 */
#define PERTURBATION 0.1
/* Of an output's integers, such as the pixels on the edges of a mask. */
#define INTEGERS_ALLOWED 0.001

static const struct method plain = {.plain = true, .raw = true};

struct comparison {
    const struct loading *loading;
    const struct result *expected;
    double tolerance;
    bool has_spreads;
    /* How far each output moves on the CPU alone. Infinite if it is random, or its shape moves. */
    double spreads[ENGINE_MAX_OUTPUTS];
};

/* For integers, the share of them that differ. */
static double output_difference(const struct result *expected, const struct result *found,
                                int index) {
    if (found->output_count != expected->output_count) return INFINITY;
    const struct tensor *one = &expected->outputs[index].tensor;
    const struct tensor *other = &found->outputs[index].tensor;
    if (!tensor_same_layout(one, other)) return INFINITY;
    if (dtype_kind(one->dtype) == 'f') return tensor_difference(one, other);
    size_t count = tensor_count(one);
    size_t differing = 0;
    for (size_t i = 0; i < count; i++) differing += tensor_value(one, i) != tensor_value(other, i);
    return differing ? (double)differing / (double)count : 0;
}

/* Gives the input data of its own, if it holds pixels or floats. */
static enum status perturb(struct engine_input *input, double amount, uint32_t *state,
                           struct allocator *allocator, struct error *error) {
    struct tensor example = input->tensor;
    if (!input->is_image && dtype_kind(example.dtype) != 'f') return ST_OK;
    if (input->is_image) input->tensor.dtype = DT_FLOAT32;
    if (input->spec->dtype == DT_UINT8) amount = 1.0 / 255;
    TRY(tensor_allocate(&input->tensor, allocator, error));
    size_t count = tensor_count(&example);
    for (size_t i = 0; i < count; i++) {
        *state = *state * 1664525U + 1013904223U;
        double value = tensor_value(&example, i) / (input->is_image ? 255 : 1);
        tensor_set_value(&input->tensor, i, value * (1 + amount * (*state / 0x1p31 - 1)));
    }
    return ST_OK;
}

/* Run 0 has the example itself, so whatever changes in it is random. */
static enum status widen_spreads(const struct executor *executor, struct comparison *comparison,
                                 int run, struct error *error) {
    struct model_input input = comparison->loading->example;
    struct engine_inputs *tensors = &input.tensors;
    struct dummy_jobs dummy = {0};
    uint32_t state = run;
    enum status status = ST_OK;
    for (int i = 0; i < tensors->count; i++) tensors->items[i].tensor.owner = NULL;
    for (int i = 0; run > 0 && status == ST_OK && i < tensors->count; i++)
        status = perturb(&tensors->items[i], PERTURBATION * comparison->tolerance, &state,
                         executor->allocator, error);
    if (status == ST_OK)
        status = dummy_run_one(&dummy, executor, comparison->loading->model, &input, plain, error);
    for (int i = 0; status == ST_OK && i < comparison->expected->output_count; i++) {
        double difference = output_difference(comparison->expected, &dummy.jobs->result, i);
        if (run == 0 && difference > comparison->tolerance) difference = INFINITY;
        comparison->spreads[i] = fmax(comparison->spreads[i], difference);
    }
    dummy_dispose(&dummy);
    input_free(&input);
    return status;
}

/* On the CPU's loader. A run that fails shows nothing. */
static enum status measure_spreads(const struct executor *executor, void *comparison,
                                   struct error *error) {
    for (int run = 0; run <= PERTURBED_RUNS; run++) widen_spreads(executor, comparison, run, error);
    return ST_OK;
}

static bool has_tie(const struct tensor *scores) {
    size_t count = dtype_kind(scores->dtype) == 'f' ? tensor_count(scores) : 0;
    for (size_t i = 1; i < count; i++)
        if (tensor_value(scores, i) == tensor_value(scores, i - 1)) return true;
    return false;
}

/* Otherwise the error has a phrase for an output at fault. Where sorted scores agree and some are
 * equal, each device may pick other things for them. */
static bool agrees(struct comparison *comparison, const struct dummy_jobs *found,
                   struct error *error) {
    const struct dummy_jobs *reference = &comparison->loading->reference;
    const struct result *expected = comparison->expected;
    if (dummy_difference(reference, found, error) <= comparison->tolerance) return true;
    struct error unused;
    if (!comparison->has_spreads)
        worker_call(comparison->loading->workers->loaders[CPU_INDEX], measure_spreads, comparison,
                    &unused);
    comparison->has_spreads = true;
    bool all_agree = expected->output_count > 0;
    bool has_ties = false;
    for (int i = 0; i < expected->output_count; i++) {
        const struct tensor *output = &expected->outputs[i].tensor;
        double allowed =
            dtype_kind(output->dtype) == 'f' ? comparison->tolerance : INTEGERS_ALLOWED;
        double difference = output_difference(expected, &found->jobs->result, i);
        bool is_within = difference <= allowed + SPREAD_ALLOWED * comparison->spreads[i];
        if (all_agree && !is_within && found->jobs->result.output_count == expected->output_count)
            describe_output_change(&expected->outputs[i], &found->jobs->result.outputs[i].tensor,
                                   error);
        all_agree &= is_within;
        has_ties |= difference <= allowed && has_tie(output);
    }
    return all_agree || (has_ties && comparison->loading->model->facts.sorts);
}

static enum status run_on_gpu(const struct executor *executor, const struct loading *loading,
                              struct method method, struct dummy_jobs *dummy, struct error *error) {
    enum status status =
        dummy_run_one(dummy, executor, loading->model, &loading->example, method, error);
    if (status != ST_OK && status != ST_DEVICE_LOST)
        error_prefix(error, "it cannot run on %s: ", executor->device->name);
    return status;
}

static enum status check_plain(const struct executor *executor, struct comparison *comparison,
                               struct error *error) {
    struct dummy_jobs found = {0};
    enum status status = run_on_gpu(executor, comparison->loading, plain, &found, error);
    if (status == ST_OK && !agrees(comparison, &found, error)) {
        error_prefix(error,
                     "it gives another answer on %s than on the CPU: ", executor->device->name);
        status = ST_BAD_MODEL;
    }
    dummy_dispose(&found);
    if (status != ST_BAD_MODEL || !comparison->loading->gpu_chosen) return status;
    return FAIL(error, status,
                "%s; correct the code that depends on the device, or serve it on the CPU, with "
                "--device cpu, or with --device auto and \"device\": \"cpu\" in its manifest",
                error->message);
}

/* The operator has chosen that precision's error, so it is only reported. */
static enum status check_reduced(const struct executor *executor, struct comparison *comparison,
                                 const struct dummy_jobs *served, struct error *error) {
    const struct loading *loading = comparison->loading;
    struct error change;
    double difference = dummy_difference(&loading->reference, served, &change);
    error_prefix(&change, "in %s on %s, against float32 on the CPU, ",
                 precision_name(loading->config->tuning.precision), executor->device->name);
    if (difference > comparison->tolerance) TRY(check_plain(executor, comparison, error));
    if (isinf(difference))
        return FAIL(error, ST_BAD_MODEL, "%s; choose a wider --precision", change.message);
    if (loading->first_gpu) model_note(loading->model, "%s", change.message);
    return ST_OK;
}

static enum status check_float32(const struct executor *executor, struct comparison *comparison,
                                 const struct dummy_jobs *served, int *swapped,
                                 struct error *error) {
    struct model *model = comparison->loading->model;
    struct error change;
    if (agrees(comparison, served, &change)) return ST_OK;
    TRY(check_plain(executor, comparison, error));
    executor_drop_tuning(executor, model);
    *swapped = 0;
    model_note(model, "runs as it was saved on %s, because otherwise, against the CPU, %s",
               executor->device->name, change.message);
    return ST_OK;
}

enum status agreement_check(const struct executor *executor, const struct loading *loading,
                            int *swapped, struct error *error) {
    const struct tuning *tuning = &loading->config->tuning;
    struct comparison comparison = {loading, &loading->reference.jobs->result,
                                    verification_tolerance(executor, tuning)};
    /* A guessed input says little of what a precision does to real ones. */
    if (!loading->model->has_example) {
        enum status status = check_plain(executor, &comparison, error);
        /* Real inputs may be far smaller. */
        return status == ST_OUT_OF_MEMORY || status == ST_DEVICE_FULL ? ST_OK : status;
    }
    struct dummy_jobs served = {0};
    enum status status =
        run_on_gpu(executor, loading, (struct method){.raw = true}, &served, error);
    if (status == ST_OK)
        status = tuning->precision == PRECISION_FLOAT32
                     ? check_float32(executor, &comparison, &served, swapped, error)
                     : check_reduced(executor, &comparison, &served, error);
    dummy_dispose(&served);
    return status;
}
