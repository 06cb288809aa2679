#include "model/proof.h"

#include "runtime/clock.h"
#include "runtime/log.h"

#include <math.h>
#include <string.h>

enum { ITEMS = 3, MAX_EXAMPLE_VALUES = 8 << 20, MAX_TIMED_ROUNDS = 9 };
#define TIMING_BUDGET_NS (2 * NS_PER_S)

/* Of an output's largest value. A dozen Winograd layers differ by about a twentieth of this. */
#define TOLERANCE 2e-4

/* On a CPU a batch of large items takes as long as its items do, to within the timing's noise. */
#define BATCH_TIME_ALLOWED 1.1

/* One way to compute the items' outputs. */
struct method {
    bool tuned, batched;
};

struct trial {
    const struct executor *executor;
    struct model *model;
    const struct model_input *inputs[ITEMS];
    int count;
};

/* Keeps each item's raw outputs, unless jobs is NULL. */
static enum status run_method(const struct trial *trial, struct method method, struct job *jobs,
                              struct error *error) {
    int step = method.batched ? trial->count : 1;
    enum status status = ST_OK;
    for (int first = 0; status == ST_OK && first < trial->count; first += step) {
        struct pass pass;
        status = executor_forward(trial->executor, trial->model, trial->inputs + first, step,
                                  method.tuned, &pass, error);
        for (int i = 0; jobs && status == ST_OK && i < step; i++) {
            status = executor_apply_head(trial->executor, &pass, i, &head_raw, &jobs[first + i]);
            *error = jobs[first + i].error;
        }
        executor_release(trial->executor, &pass);
    }
    return status;
}

static double relative_difference(const struct tensor *expected, const struct tensor *actual) {
    size_t count = tensor_count(expected);
    if (dtype_kind(expected->dtype) != 'f')
        return memcmp(expected->data, actual->data, tensor_bytes(expected)) == 0 ? 0 : INFINITY;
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
    return difference == 0 ? 0 : difference / largest;
}

static enum status compare(const struct result *expected, const struct result *actual,
                           struct error *error) {
    if (expected->output_count != actual->output_count)
        return FAIL(error, ST_BAD_MODEL, "the number of outputs changes");
    for (int i = 0; i < expected->output_count; i++) {
        const struct named_tensor *output = &expected->outputs[i];
        if (!tensor_same_layout(&output->tensor, &actual->outputs[i].tensor))
            return FAIL(error, ST_BAD_MODEL, "the shape of %s changes", output->name);
        double difference = relative_difference(&output->tensor, &actual->outputs[i].tensor);
        if (difference > TOLERANCE)
            return FAIL(error, ST_BAD_MODEL, "%s changes by %.2g of its largest value",
                        output->name, difference);
    }
    return ST_OK;
}

static enum status check_equal(const struct trial *trial, struct method baseline,
                               struct method candidate, struct error *error) {
    struct job expected[ITEMS];
    struct job actual[ITEMS];
    for (int i = 0; i < ITEMS; i++) {
        job_init(&expected[i], trial->model);
        job_init(&actual[i], trial->model);
    }
    enum status status = run_method(trial, baseline, expected, error);
    if (status == ST_OK) status = run_method(trial, candidate, actual, error);
    for (int i = 0; i < ITEMS; i++) {
        if (status == ST_OK) status = compare(&expected[i].result, &actual[i].result, error);
        job_dispose(&expected[i]);
        job_dispose(&actual[i]);
    }
    return status;
}

/* Compares best times, in turns, so that a busy moment on the machine cannot fail a candidate. */
static enum status check_faster(const struct trial *trial, struct method baseline,
                                struct method candidate, double allowed, struct error *error) {
    const struct method methods[2] = {baseline, candidate};
    double best_ms[2] = {INFINITY, INFINITY};
    uint64_t deadline_ns = clock_now_ns() + TIMING_BUDGET_NS;
    for (int round = 1; round <= MAX_TIMED_ROUNDS; round++) {
        for (int i = 0; i < 2; i++) {
            uint64_t start_ns = clock_now_ns();
            TRY(run_method(trial, methods[i], NULL, error));
            best_ms[i] = fmin(best_ms[i], (double)(clock_now_ns() - start_ns) / NS_PER_MS);
        }
        bool late = clock_now_ns() > deadline_ns;
        if (best_ms[1] < best_ms[0] * allowed && (round > 1 || late)) return ST_OK;
        if (late && round > 1) break;
    }
    return FAIL(error, ST_BAD_MODEL, "it takes %.3g ms against %.3g ms", best_ms[1], best_ms[0]);
}

static void prove_kernels(const struct trial *trial, const struct tuning *tuning) {
    const struct engine *engine = trial->executor->engine;
    struct model *model = trial->model;
    struct method plain = {.tuned = false};
    struct method tuned = {.tuned = true};
    struct error error;
    int swapped = 0;
    enum status status = engine->tune(model->network, tuning->tier, &swapped, &error);
    if (status == ST_OK && swapped) status = check_equal(trial, plain, tuned, &error);
    if (status == ST_OK && swapped && !tuning->kernels_chosen)
        status = check_faster(trial, plain, tuned, 1, &error);
    if (status == ST_OK) {
        atomic_store(&model->swapped_convolutions, swapped);
        return;
    }
    engine->drop_tuning(model->network);
    log_line("%s: kernels are off, because with them %s", model->name, error.message);
}

/* Shifted and dimmed, so that a model that pools a mean or a maximum across the batch shows it. */
static enum status vary(const struct model_input *example, int divisor, struct allocator *allocator,
                        struct model_input *varied, struct error *error) {
    *varied = *example;
    TRY(tensor_allocate(&varied->tensor, allocator, error));
    size_t count = tensor_count(&example->tensor);
    for (size_t i = 0, from = count / divisor; i < count;
         i++, from = from + 1 < count ? from + 1 : 0)
        tensor_set_value(&varied->tensor, i, tensor_value(&example->tensor, from) / divisor);
    return ST_OK;
}

static void prove_batching(struct trial trial, const struct tuning *tuning, int max_batch) {
    struct method singly = {.tuned = true};
    struct method together = {.tuned = true, .batched = true};
    struct model_input varied[ITEMS] = {0};
    struct error error;
    enum status status = ST_OK;
    for (; status == ST_OK && trial.count < ITEMS; trial.count++) {
        trial.inputs[trial.count] = &varied[trial.count];
        status = vary(trial.inputs[0], trial.count + 1, trial.executor->allocator,
                      &varied[trial.count], &error);
    }
    if (status == ST_OK) status = check_equal(&trial, singly, together, &error);
    if (status == ST_OK && !tuning->max_batch_chosen)
        status = check_faster(&trial, singly, together, BATCH_TIME_ALLOWED, &error);
    for (int i = 0; i < ITEMS; i++) tensor_free(&varied[i].tensor);
    if (status == ST_OK)
        atomic_store(&trial.model->max_batch, max_batch);
    else
        log_line("%s: batching is off, because in a batch %s", trial.model->name, error.message);
}

bool proof_can_use(const struct model_input *input) {
    const struct tensor *tensor = &input->tensor;
    size_t element = dtype_size(tensor->dtype);
    return input->finite && tensor_count(tensor) <= MAX_EXAMPLE_VALUES &&
           (tensor_count(tensor) == 1 ? tensor_value(tensor, 0) != 0
                                      : memcmp(tensor->data, (const char *)tensor->data + element,
                                               tensor_bytes(tensor) - element) != 0);
}

void prove_model(const struct executor *executor, const struct tuning *tuning, struct model *model,
                 const struct model_input *example) {
    struct trial trial = {.executor = executor, .model = model, .inputs = {example}, .count = 1};
    if (tuning->kernels) prove_kernels(&trial, tuning);
    int64_t own_limit = model->manifest.max_batch;
    int max_batch = own_limit && own_limit < tuning->max_batch ? (int)own_limit : tuning->max_batch;
    if (max_batch > 1) prove_batching(trial, tuning, max_batch);
    atomic_store(&model->proved, true);
}
