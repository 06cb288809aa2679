#include "model/load/gpu_kernels.h"

#include "model/load/dummy.h"
#include "model/load/tuning.h"

#include <math.h>

enum { EVERY_METHOD = (1 << GPU_METHOD_COUNT) - 1, MAX_TIMED_ITEMS = 32 };
/* Fewer leave a large GPU waiting for launches, which a CUDA graph does not have. */
enum { TIMED_PIXELS = 1300000 };

/* In half precision, as a multiple of the error that autocast itself has. */
#define HALF_ERROR_ALLOWED 3

struct choice {
    const struct executor *executor;
    const struct tuning *tuning;
    struct model *model;
    const struct model_input *example;
    struct dummy_jobs plain, served;
    double allowed;
};

/* Of the model as it would be served now. With ST_OK too, the error has a phrase for it. */
static enum status measure_difference(struct choice *choice, double *difference,
                                      struct error *error) {
    TRY(dummy_run(&choice->served, choice->executor, (struct method){.raw = true}, 1, error));
    *difference = dummy_difference(&choice->plain, &choice->served, error);
    return ST_OK;
}

static enum status run_reference(struct choice *choice, struct error *error) {
    const struct executor *executor = choice->executor;
    enum precision precision = choice->tuning->precision;
    TRY(dummy_init(&choice->plain, choice->model, choice->example, 0, 1, executor->allocator,
                   error));
    TRY(dummy_init(&choice->served, choice->model, choice->example, 0, 1, executor->allocator,
                   error));
    TRY(dummy_run(&choice->plain, executor, (struct method){.plain = true, .raw = true}, 1, error));
    choice->allowed = verification_tolerance(executor, choice->tuning);
    if (precision != PRECISION_FLOAT16 && precision != PRECISION_BFLOAT16) return ST_OK;
    double own;
    TRY(measure_difference(choice, &own, error));
    choice->allowed += HALF_ERROR_ALLOWED * own;
    return isinf(own) ? ST_BAD_MODEL : ST_OK;
}

static enum status try_methods(struct choice *choice, unsigned methods, int *swapped,
                               struct error *error) {
    struct model *model = choice->model;
    const struct tuning *tuning = choice->tuning;
    uint64_t pixels = input_pixels(choice->example);
    uint64_t timed_pixels = choice->executor->config->max_batch_pixels;
    if (timed_pixels > TIMED_PIXELS) timed_pixels = TIMED_PIXELS;
    if (tuning->kernels_chosen || timed_pixels < pixels) timed_pixels = pixels;
    int most =
        model_batch_limit(model, tuning->max_batch_chosen ? tuning->max_batch : MAX_TIMED_ITEMS);
    struct engine_tuning asked = {
        .gpu_methods = methods,
        .has_keypoints = methods == EVERY_METHOD && model->manifest.head->plan,
        .timed_pixels = (int64_t)timed_pixels,
        .timed_items =
            timed_pixels / pixels < (uint64_t)most ? (int)(timed_pixels / pixels) : most};
    double difference;
    TRY(swap_kernels(choice->executor, choice->tuning, model, choice->example, asked, swapped,
                     error));
    TRY(measure_difference(choice, &difference, error));
    return difference <= choice->allowed ? ST_OK : ST_BAD_MODEL;
}

static enum status choose(struct choice *choice, int *swapped, struct error *error) {
    /* The tiled kernel goes first, since the check of each layer has not seen its stem or chains.
     */
    static const struct {
        unsigned methods;
        const char *outcome; /* if these are the first that pass */
    } attempts[] = {{EVERY_METHOD},
                    {EVERY_METHOD & ~(1 << GPU_TILED), "the tiled kernel is off"},
                    {0, "kernels are off"}};
    const struct executor *executor = choice->executor;
    const struct device *device = executor->device;
    struct model *model = choice->model;
    if (choice->tuning->kernels && !device->kernels)
        model_note(model, "kernels are off on %s, because %s", device->name,
                   device->why_no_kernels.message);
    int first = choice->tuning->kernels && device->kernels ? 0 : LENGTH(attempts) - 1;
    for (int i = first; i < LENGTH(attempts); i++) {
        struct error earlier = *error;
        enum status status = try_methods(choice, attempts[i].methods, swapped, error);
        if (status == ST_OK && i > first)
            model_note(model, "%s on %s, because otherwise %s", attempts[i].outcome, device->name,
                       earlier.message);
        if (status == ST_OK || status == ST_DEVICE_LOST) return status;
        executor_drop_tuning(executor, model);
        *swapped = 0;
    }
    model_note(model, "runs as it was saved on %s, because once it is frozen %s", device->name,
               error->message);
    return ST_OK;
}

enum status gpu_kernels_choose(const struct executor *executor, const struct tuning *tuning,
                               struct model *model, const struct model_input *example, int *swapped,
                               struct error *error) {
    struct choice choice = {executor, tuning, model, example};
    struct error fault = {0};
    *swapped = 0;
    /* A model that cannot run here at all, or overflows, is for the caller's next step to report.
     */
    enum status status = run_reference(&choice, &fault);
    if (status == ST_OK) status = choose(&choice, swapped, &fault);
    dummy_dispose(&choice.plain);
    dummy_dispose(&choice.served);
    if (status != ST_DEVICE_LOST) return ST_OK;
    *error = fault;
    return status;
}
