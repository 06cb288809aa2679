#include "model/load/verification.h"

#include "model/load/dummy.h"
#include "model/load/gpu_kernels.h"
#include "model/load/precision.h"
#include "model/load/tuning.h"
#include "runtime/os/clock.h"

#include <math.h>
#include <string.h>

enum { BATCH_ITEMS = 3, MAX_EXAMPLE_VALUES = 8 << 20, MAX_TIMED_ROUNDS = 9 };
#define TIMING_BUDGET_NS (2 * NS_PER_S)

/* On a CPU a batch of large items takes as long as its items do, to within the timing's noise. */
#define BATCH_TIME_ALLOWED 1.1
/* A GPU's runs are so brief that a busy host blurs their times, and it has most to lose. */
#define GPU_BATCH_TIME_ALLOWED 3.0

/* Two ways to compute the same items: the baseline, then the candidate. */
struct comparison {
    int items;
    struct method methods[2];
    int batch_sizes[2];
    double time_allowed; /* as a multiple of the baseline's; 0 not to time them */
    bool differs;        /* set if the answers did */
};

/* Compares best times, in turns, so that a busy moment on the machine cannot fail a candidate. */
static enum status check_faster(const struct executor *executor,
                                const struct comparison *comparison, struct dummy_jobs *dummy,
                                struct error *error) {
    double best_ms[2] = {INFINITY, INFINITY};
    for (int round = 1; round <= MAX_TIMED_ROUNDS; round++) {
        for (int i = 0; i < 2; i++)
            TRY(dummy_time(dummy, executor, comparison->methods[i], comparison->batch_sizes[i],
                           &best_ms[i], error));
        bool late = dummy->timed_ns > TIMING_BUDGET_NS;
        if (best_ms[1] < best_ms[0] * comparison->time_allowed && (round > 1 || late)) return ST_OK;
        if (late && round > 1) break;
    }
    return FAIL(error, ST_BAD_MODEL, "it takes %.3g ms against %.3g ms", best_ms[1], best_ms[0]);
}

static enum status compare(const struct executor *executor, const struct tuning *tuning,
                           struct model *model, const struct model_input *example,
                           struct comparison *comparison, struct error *error) {
    struct dummy_jobs dummies[2] = {0};
    enum status status = ST_OK;
    for (int i = 0; status == ST_OK && i < 2; i++) {
        status = dummy_init(&dummies[i], model, example, 0, comparison->items, executor->allocator,
                            error);
        if (status == ST_OK)
            status = dummy_run(&dummies[i], executor, comparison->methods[i],
                               comparison->batch_sizes[i], error);
    }
    comparison->differs = status == ST_OK && dummy_difference(&dummies[0], &dummies[1], error) >
                                                 verification_tolerance(executor, tuning);
    if (comparison->differs) status = ST_BAD_MODEL;
    dummy_dispose(&dummies[1]);
    if (status == ST_OK && comparison->time_allowed > 0)
        status = check_faster(executor, comparison, &dummies[0], error);
    dummy_dispose(&dummies[0]);
    return status;
}

static void verify_kernels(const struct executor *executor, const struct tuning *tuning,
                           struct model *model, const struct model_input *example) {
    /* Where the answers differ, methods that round less may yet agree. */
    static const enum conv_method last_methods[] = {CONV_WINOGRAD_6, CONV_WINOGRAD_4,
                                                    CONV_DEPTHWISE};
    struct comparison comparison = {.items = 1,
                                    .methods = {{.plain = true, .raw = true}, {.raw = true}},
                                    .batch_sizes = {1, 1},
                                    .time_allowed = tuning->kernels_chosen ? 0 : 1};
    struct error error = {0};
    for (int i = 0; i < LENGTH(last_methods) && (i == 0 || comparison.differs); i++) {
        struct error before = error;
        int swapped = 0;
        comparison.differs = false;
        if (swap_kernels(executor, tuning, model, example,
                         (struct engine_tuning){.last_method = last_methods[i]}, &swapped,
                         &error) != ST_OK ||
            (swapped && compare(executor, tuning, model, example, &comparison, &error) != ST_OK)) {
            executor_drop_tuning(executor, model);
            continue;
        }
        if (i > 0)
            model_note(model, "its kernels leave out Winograd's %s, because with it %s",
                       i == 1 ? "largest tile" : "method", before.message);
        atomic_store(&model->verified.swapped, swapped);
        return;
    }
    model_note(model, "kernels are off, because with them %s", error.message);
}

static enum status compare_batches(const struct executor *executor, const struct tuning *tuning,
                                   struct model *model, const struct model_input *example,
                                   struct error *error) {
    /* Half precision's own error could hide a model that mixes its items. */
    bool plain = executor->device->is_gpu || atomic_load(&model->verified.cpu_bfloat16);
    struct method method = {.plain = plain, .raw = true};
    int items = lower_limit(BATCH_ITEMS, model->facts.max_batch);
    double allowed = executor->device->is_gpu ? GPU_BATCH_TIME_ALLOWED : BATCH_TIME_ALLOWED;
    struct comparison comparison = {.items = items,
                                    .methods = {method, method},
                                    .batch_sizes = {1, items},
                                    .time_allowed = tuning->max_batch_chosen ? 0 : allowed};
    return compare(executor, tuning, model, example, &comparison, error);
}

static bool is_flat(const struct tensor *tensor) {
    size_t element = dtype_size(tensor->dtype);
    if (tensor_count(tensor) <= 1) return !tensor_count(tensor) || tensor_value(tensor, 0) == 0;
    return memcmp(tensor->data, (const char *)tensor->data + element,
                  tensor_bytes(tensor) - element) == 0;
}

/* A flat tensor beside the largest may be a setting, such as a mask of ones. */
bool verification_can_use(const struct model_input *input) {
    const struct tensor *largest = &input->tensors.items->tensor;
    bool varied = false;
    for (int i = 0; i < input->tensors.count; i++)
        if (tensor_count(&input->tensors.items[i].tensor) > tensor_count(largest))
            largest = &input->tensors.items[i].tensor;
    for (int i = 0; i < input->tensors.count; i++) {
        const struct tensor *tensor = &input->tensors.items[i].tensor;
        varied = varied || (tensor_count(tensor) == tensor_count(largest) && !is_flat(tensor));
    }
    return input->finite && varied && tensor_count(largest) <= MAX_EXAMPLE_VALUES;
}

enum status verify_batches(const struct executor *executor, const struct tuning *tuning,
                           struct model *model, const struct model_input *example,
                           struct error *error) {
    int max_batch = model_batch_limit(model, tuning->max_batch);
    if (lower_limit(tuning->max_batch, model->manifest.max_batch) > 1 && max_batch == 1)
        model_note(model, "batching is off, because %s", model->facts.why_unbatched);
    enum status status =
        max_batch > 1 ? compare_batches(executor, tuning, model, example, error) : ST_OK;
    if (status == ST_DEVICE_LOST) return status;
    if (status != ST_OK)
        model_note(model, "batching is off on %s, because in a batch %s", executor->device->name,
                   error->message);
    atomic_store(&model->verified.kind, input_kind(example));
    atomic_store(&model->verified.max_batch, status == ST_OK ? max_batch : 1);
    atomic_store(&model->verified.is_done, true);
    return ST_OK;
}

enum status verify_model(const struct executor *executor, const struct tuning *tuning,
                         struct model *model, const struct model_input *example,
                         struct error *error) {
    if (executor->device->is_gpu) {
        int swapped;
        TRY(gpu_kernels_choose(executor, tuning, model, example, &swapped, error));
        atomic_store(&model->verified.swapped, swapped);
    } else if (tuning->kernels) {
        verify_kernels(executor, tuning, model, example);
    }
    precision_choose(executor, tuning, model, example);
    return verify_batches(executor, tuning, model, example, error);
}
