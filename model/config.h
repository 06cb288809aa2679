/* What the operator has chosen for the models and their workers. Constant once they start. */
#ifndef SACCADE_MODEL_CONFIG_H
#define SACCADE_MODEL_CONFIG_H

#include "model/model.h"
#include "runtime/device/pinned.h"
#include "runtime/memory/pool.h"

enum cpu_bfloat16 { BFLOAT16_ABSENT, BFLOAT16_NATIVE, BFLOAT16_EMULATED };

/* A choice made by name is checked for equal outputs but not timed. */
struct tuning {
    bool kernels, kernels_chosen;
    enum tier tier;
    int max_batch;
    bool max_batch_chosen;
    enum precision precision;
    enum cpu_bfloat16 bfloat16;
};

/* The one in effect. */
static inline enum precision model_precision(const struct model *model,
                                             const struct tuning *tuning) {
    bool applies = model_is_on_gpu(model) || atomic_load(&model->verified.cpu_bfloat16);
    return applies ? tuning->precision : PRECISION_FLOAT32;
}

struct input_limits {
    uint64_t max_pixels, max_bytes;
};

struct scheduler_config {
    const struct engine *engine;
    struct pool *pool;
    size_t process_bytes; /* the memory that the whole process may use */
    int threads;          /* that the CPU's workers share */
    int workers;          /* that they form, or 0 to time each model */
    struct gpus gpus;
    bool gpus_chosen; /* every model must run on them, whatever is faster */
    struct pinned *pinned;
    size_t pinned_bytes; /* for each GPU */
    bool hardware_jpeg, allows_device_asserts;
    struct tuning tuning;
    uint64_t max_batch_pixels, max_wait_ns;
    bool max_batch_pixels_chosen;
    struct input_limits limits;
    int max_jobs; /* at all stages together */

    /* Called on a worker's thread, once for each GPU that is lost while serving, before any of its
     * jobs is given back. */
    void (*lost)(void *context, const struct error *cause);
    void *context;
};

#endif
