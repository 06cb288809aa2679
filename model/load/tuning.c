#include "model/load/tuning.h"

#include "model/load/dummy.h"

double verification_tolerance(const struct executor *executor, const struct tuning *tuning) {
    /* A dozen Winograd layers differ by about a twentieth of this. */
    if (!executor->device->is_gpu) return 2e-4;
    /* cuDNN picks its algorithm by shape. TF32 is process-wide, so even plain runs have it. */
    return tuning->precision == PRECISION_TF32 ? 1e-2 : 1e-3;
}

enum status swap_kernels(const struct executor *executor, const struct tuning *tuning,
                         struct model *model, const struct model_input *example,
                         struct engine_tuning asked, int *swapped, struct error *error) {
    const struct input_spec *spec = example->tensors.items->spec;
    bool is_fixed = spec->shape_checked || model->manifest.fit.resize != RESIZE_NONE;
    asked.tier = tuning->tier;
    asked.is_timed = !tuning->kernels_chosen;
    asked.free_pixels = is_fixed ? 0 : (int64_t)input_pixels(example);
    struct dummy_jobs dummy;
    struct inflight_batch inflight;
    enum status status = dummy_init(&dummy, model, example, 0, 1, executor->allocator, error);
    if (status == ST_OK) {
        dummy_fill_batch(&dummy, 0, 1, (struct method){.raw = true}, &inflight);
        status = executor_tune(executor, &inflight, asked, swapped, error);
    }
    dummy_dispose(&dummy);
    return status;
}

int model_batch_limit(const struct model *model, int wanted) {
    return lower_limit(lower_limit(wanted, model->manifest.max_batch), model->facts.max_batch);
}
