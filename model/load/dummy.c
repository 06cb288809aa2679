#include "model/load/dummy.h"

#include "runtime/os/clock.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { VARIANTS = 3 };

/* Shifted and dimmed, so that a model that pools a mean or a maximum across the batch shows it. */
static enum status vary(struct tensor *tensor, int divisor, struct allocator *allocator,
                        struct error *error) {
    struct tensor example = *tensor;
    TRY(tensor_allocate(tensor, allocator, error));
    size_t count = tensor_count(tensor);
    double factor = tensor->dtype == DT_BOOL ? 1 : 1.0 / divisor;
    for (size_t i = 0, from = count / divisor; i < count;
         i++, from = from + 1 < count ? from + 1 : 0)
        tensor_set_value(tensor, i, tensor_value(&example, from) * factor);
    return ST_OK;
}

enum status dummy_init(struct dummy_jobs *dummy, struct model *model,
                       const struct model_input *example, int skip, int count,
                       struct allocator *allocator, struct error *error) {
    *dummy = (struct dummy_jobs){calloc(count, sizeof *dummy->jobs)};
    if (!dummy->jobs) return FAIL_MEMORY(error);
    while (dummy->count < count) {
        int divisor = 1 + (skip + dummy->count) % VARIANTS;
        struct job *job = &dummy->jobs[dummy->count++];
        job_init(job, model);
        bool repeats = dummy->count > VARIANTS;
        job->input = repeats ? job[-VARIANTS].input : *example;
        job->map = input_plain_map(example);
        struct engine_inputs *tensors = &job->input.tensors;
        for (int i = 0; i < tensors->count; i++) tensors->items[i].tensor.owner = NULL;
        for (int i = 0; divisor > 1 && !repeats && i < tensors->count; i++)
            TRY(vary(&tensors->items[i].tensor, divisor, allocator, error));
    }
    return ST_OK;
}

void dummy_dispose(struct dummy_jobs *dummy) {
    for (int i = 0; i < dummy->count; i++) job_dispose(&dummy->jobs[i]);
    free(dummy->jobs);
    *dummy = (struct dummy_jobs){0};
}

void dummy_fill_batch(const struct dummy_jobs *dummy, int first, int count, struct method method,
                      struct inflight_batch *inflight) {
    *inflight = (struct inflight_batch){.batch.count = count, .method = method};
    for (int i = 0; i < count; i++) {
        struct job *job = &dummy->jobs[first + i];
        result_free_outputs(&job->result);
        job->error.status = ST_OK;
        inflight->batch.jobs[i] = job;
    }
}

/* The time leaves out any wait for the device. */
static enum status run_all(const struct dummy_jobs *dummy, const struct executor *executor,
                           struct method method, int batch_size, uint64_t *took_ns,
                           struct error *error) {
    *took_ns = 0;
    for (int first = 0; first < dummy->count; first += batch_size) {
        struct inflight_batch inflight;
        dummy_fill_batch(dummy, first, batch_size, method, &inflight);
        TRY(executor_run(executor, &inflight, error));
        *took_ns += inflight.end_ns - inflight.start_ns;
    }
    return ST_OK;
}

enum status dummy_run(const struct dummy_jobs *dummy, const struct executor *executor,
                      struct method method, int batch_size, struct error *error) {
    uint64_t took_ns;
    return run_all(dummy, executor, method, batch_size, &took_ns, error);
}

enum status dummy_run_one(struct dummy_jobs *dummy, const struct executor *executor,
                          struct model *model, const struct model_input *input,
                          struct method method, struct error *error) {
    TRY(dummy_init(dummy, model, input, 0, 1, executor->allocator, error));
    return dummy_run(dummy, executor, method, 1, error);
}

enum status dummy_time(struct dummy_jobs *dummy, const struct executor *executor,
                       struct method method, int batch_size, double *best_ms, struct error *error) {
    uint64_t took_ns;
    TRY(run_all(dummy, executor, method, batch_size, &took_ns, error));
    dummy->timed_ns += took_ns;
    *best_ms = fmin(*best_ms, (double)took_ns / NS_PER_MS);
    return ST_OK;
}

double tensor_difference(const struct tensor *expected, const struct tensor *actual) {
    size_t count = tensor_count(expected);
    if (memcmp(expected->data, actual->data, tensor_bytes(expected)) == 0) return 0;
    if (dtype_kind(expected->dtype) != 'f') return 1;
    double largest = 0;
    double difference = 0;
    for (size_t i = 0; i < count; i++) {
        double a = tensor_value(expected, i);
        double b = tensor_value(actual, i);
        if (isfinite(a) && fabs(a) > largest) largest = fabs(a);
        if (a == b || (isnan(a) && isnan(b))) continue;
        if (!isfinite(a - b)) return INFINITY;
        if (fabs(a - b) > difference) difference = fabs(a - b);
    }
    return difference == 0 ? 0 : largest == 0 ? 1 : difference / largest;
}

void describe_output_change(const struct named_tensor *expected, const struct tensor *actual,
                            struct error *what) {
    bool same_layout = tensor_same_layout(&expected->tensor, actual);
    double difference = same_layout ? tensor_difference(&expected->tensor, actual) : 1;
    if (!same_layout)
        error_set(what, ST_BAD_MODEL, "the shape of %s changes", expected->name);
    else if (isinf(difference))
        error_set(what, ST_BAD_MODEL, "%s changes between finite and not", expected->name);
    else if (dtype_kind(actual->dtype) != 'f')
        error_set(what, ST_BAD_MODEL, "the integers in %s change", expected->name);
    else
        error_set(what, ST_BAD_MODEL, "%s changes by %.2g of its largest value", expected->name,
                  difference);
}

static void compare(const struct result *expected, const struct result *actual, double *worst,
                    struct error *what) {
    if (expected->output_count != actual->output_count) {
        *worst = fmax(*worst, 1);
        error_set(what, ST_BAD_MODEL, "the number of outputs changes");
        return;
    }
    for (int i = 0; i < expected->output_count; i++) {
        const struct named_tensor *output = &expected->outputs[i];
        const struct tensor *other = &actual->outputs[i].tensor;
        bool same_layout = tensor_same_layout(&output->tensor, other);
        double difference = same_layout ? tensor_difference(&output->tensor, other) : 1;
        if (difference <= *worst) continue;
        *worst = difference;
        describe_output_change(output, other, what);
    }
}

double dummy_difference(const struct dummy_jobs *expected, const struct dummy_jobs *actual,
                        struct error *what) {
    double worst = 0;
    error_set(what, ST_BAD_MODEL, "no output changes");
    for (int i = 0; i < expected->count; i++)
        compare(&expected->jobs[i].result, &actual->jobs[i].result, &worst, what);
    return worst;
}
