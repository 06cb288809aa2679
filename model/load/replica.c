#include "model/load/replica.h"

#include "model/load/agreement.h"
#include "model/load/batch_size.h"
#include "model/load/describe.h"
#include "model/load/example.h"
#include "model/load/gpu_kernels.h"
#include "model/load/head_probes.h"
#include "model/load/network.h"
#include "model/load/thread_timing.h"
#include "model/load/verification.h"
#include "model/load/warmup.h"
#include "model/repository/triton/config.h"

#include <malloc.h>

/* Leaves the error as it was, unless it fails. */
static enum status make_interface(const struct executor *executor, struct model *model,
                                  struct error *error) {
    struct result contrast;
    struct error failure;
    enum status status = example_contrast(executor, model, &contrast, &failure);
    if (status == ST_OK) status = interface_make(model, &contrast, &failure);
    result_free_outputs(&contrast);
    if (status != ST_OK) *error = failure;
    return status;
}

static enum status find_example(const struct executor *executor, struct loading *loading,
                                struct error *error) {
    struct model *model = loading->model;
    TRY(example_find(executor, model, error));
    bool tells_raw = model->manifest.is_from_metadata; /* which the example's outputs still are */
    if (tells_raw) TRY(make_interface(executor, model, error));
    if (model->has_example && model->manifest.head->settle) {
        TRY(head_probes_settle(executor, model, error));
        TRY(example_renew_outputs(executor, model, error));
    }
    if (!tells_raw) TRY(make_interface(executor, model, error));
    if (model->has_example)
        return example_make(model, model->example, executor->allocator, &loading->example, error);
    model_note(
        model,
        "it runs plain and unbatched until it has been verified on a real input, since it has "
        "no example: %s",
        error->message);
    return ST_OK;
}

static bool runs_on_cpu(const struct model *model) {
    return model->facts.device != DEVICE_CUDA;
}

static void note_other_device(const struct loading *loading) {
    const struct triton_config *triton = loading->model->triton;
    if (triton && triton->device == DEVICE_CUDA && !loading->config->gpus.count)
        model_note(loading->model, "config.pbtxt asks for KIND_GPU, but no GPU is in use");
    if (triton && triton->device == DEVICE_CPU && loading->config->gpus_chosen)
        model_note(loading->model, "config.pbtxt asks for KIND_CPU, but --device overrides that");
}

/* A model's weights are as large as its file, and must fit in the pool. The file lies beside the
 * pool meanwhile, so the process must have room for both. */
static size_t room_for_file(const struct scheduler_config *config) {
    struct pool_usage usage = pool_usage(config->pool);
    size_t live = usage.live_bytes;
    size_t in_pool = usage.limit_bytes > live ? usage.limit_bytes - live : 0;
    size_t in_process = config->process_bytes > live ? (config->process_bytes - live) / 2 : 0;
    return in_pool < in_process ? in_pool : in_process;
}

enum status replica_open(const struct executor *executor, void *argument, struct error *error) {
    struct loading *loading = argument;
    TRY(model_load(loading->model, executor->engine, room_for_file(loading->config),
                   &loading->archive, error));
    if (!loading->config->gpus.count) buffer_free(&loading->archive);
    note_other_device(loading);
    return runs_on_cpu(loading->model) ? find_example(executor, loading, error) : ST_OK;
}

static enum status run_example(const struct executor *executor, struct loading *loading,
                               struct method method, struct dummy_jobs *dummy,
                               struct error *error) {
    return dummy_run_one(dummy, executor, loading->model, &loading->example, method, error);
}

enum status replica_keep_reference(const struct executor *executor, void *argument,
                                   struct error *error) {
    /* The least first, since a volume or a large stride multiplies the work. */
    static const struct image_size guesses[] = {{8, 8}, {32, 32}};
    struct loading *loading = argument;
    struct model *model = loading->model;
    struct method raw = {.raw = true};
    if (model->has_example) return run_example(executor, loading, raw, &loading->reference, error);
    /* Any input that it happens to accept is better than none to compare on. */
    for (int i = 0; runs_on_cpu(model) && i < LENGTH(guesses); i++) {
        if (example_make(model, guesses[i], executor->allocator, &loading->example, error) ==
                ST_OK &&
            run_example(executor, loading, raw, &loading->reference, error) == ST_OK)
            break;
        dummy_dispose(&loading->reference);
        input_free(&loading->example);
    }
    return ST_OK;
}

enum status replica_ready_cpu(const struct executor *executor, void *argument,
                              struct error *error) {
    struct loading *loading = argument;
    const struct scheduler_config *config = loading->config;
    TRY(workers_start_on_cpu(loading->workers, 0, config->threads, error));
    loading->model->schedule.is_reentrant =
        executor->engine->is_reentrant(loading->model->networks[CPU_INDEX]);
    if (!loading->model->has_example) return ST_OK;
    TRY(verify_model(executor, &config->tuning, loading->model, &loading->example, error));
    /* Serving needs less memory than loading and the plain graph did. */
    pool_trim(config->pool);
    malloc_trim(0);
    TRY(warm_up(executor, config, loading->model, &loading->graphs, error));
    thread_timing_run(executor, loading->workers, loading->model, &loading->example);
    return ST_OK;
}

/* So that each replica divides its outputs as the CPU's copy does. */
static enum status probe_example(const struct executor *executor, struct loading *loading,
                                 struct error *error) {
    struct dummy_jobs dummy;
    struct method method = {.plain = true, .raw = true, .probe_batch = true};
    enum status status = run_example(executor, loading, method, &dummy, error);
    dummy_dispose(&dummy);
    if (status != ST_OK && status != ST_DEVICE_LOST)
        error_prefix(error, "it cannot run on %s: ", executor->device->name);
    return status;
}

enum status replica_ready_gpu(const struct executor *executor, void *argument,
                              struct error *error) {
    struct loading *loading = argument;
    const struct scheduler_config *config = loading->config;
    struct model *model = loading->model;
    TRY(model_replicate(model, executor->device_index, executor->engine, &loading->archive, error));
    if (model->has_example)
        TRY(probe_example(executor, loading, error));
    else if (!runs_on_cpu(model))
        TRY(find_example(executor, loading, error));
    int swapped = 0;
    if (model->has_example)
        TRY(gpu_kernels_choose(executor, &config->tuning, model, &loading->example, &swapped,
                               error));
    if (loading->reference.count) TRY(agreement_check(executor, loading, &swapped, error));
    if (!model->has_example) return ST_OK;
    if (loading->first_gpu) {
        atomic_store(&model->verified.swapped, swapped);
        TRY(verify_batches(executor, &config->tuning, model, &loading->example, error));
        TRY(batch_size_choose(executor, config, model, error));
    }
    return warm_up(executor, config, model, &loading->graphs, error);
}

enum status replica_time(const struct executor *executor, void *argument, struct error *error) {
    struct loading *loading = argument;
    return warm_time(executor, loading->model, &loading->best_ms, error);
}

enum status replica_unload(const struct executor *executor, void *argument, struct error *error) {
    (void)error;
    struct loading *loading = argument;
    queue_hold_model(executor->queue, loading->model);
    model_unload(loading->model, executor->device_index, executor->engine);
    queue_release_model(executor->queue, loading->model);
    return ST_OK;
}

void loading_dispose(struct loading *loading) {
    dummy_dispose(&loading->reference);
    input_free(&loading->example);
    buffer_free(&loading->archive);
}
