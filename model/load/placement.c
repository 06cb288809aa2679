#include "model/load/placement.h"

#include "model/load/replica.h"

struct placement {
    struct loading loading;
    uint64_t gpus; /* those that have a replica so far */
    int graphs;    /* the fewest on any of them */
};

static enum status call(struct placement *placement, int index, worker_command_fn *command,
                        struct error *error) {
    struct workers *workers = placement->loading.workers;
    TRY(workers_start_on_device(workers, index, true, error));
    return worker_call(workers->loaders[index], command, &placement->loading, error);
}

static void unload(struct placement *placement, int index) {
    struct error unused;
    if (placement->loading.workers->loaders[index]) call(placement, index, replica_unload, &unused);
}

static bool is_fatal(enum status status) {
    return status == ST_DEVICE_LOST || status == ST_OUT_OF_MEMORY;
}

/* Tries GPUs from *next on, until one takes the model. A GPU that is busy or full is passed over,
 * but a fault of the model's own would be the same on all. */
static enum status add_gpu(struct placement *placement, int *next, struct error *error) {
    struct loading *loading = &placement->loading;
    int last = loading->config->gpus.count;
    loading->first_gpu = !placement->gpus;
    for (;;) {
        int index = (*next)++;
        enum status status = call(placement, index, replica_ready_gpu, error);
        if (status == ST_OK) {
            if (loading->first_gpu || loading->graphs < placement->graphs)
                placement->graphs = loading->graphs;
            placement->gpus |= device_bit(index);
        }
        if (status == ST_OK || is_fatal(status)) return status;
        unload(placement, index);
        if (status != ST_DEVICE_FULL || index == last) return status;
        model_note(loading->model, "a GPU is left out: %s", error->message);
    }
}

/* The model's JPEGs go to the hardware only if all its GPUs can decode them. */
static enum status start_serving(struct placement *placement, struct error *error) {
    struct workers *workers = placement->loading.workers;
    struct model *model = placement->loading.model;
    bool decodes = placement->loading.config->hardware_jpeg;
    for (int index = CPU_INDEX + 1; index < MAX_DEVICES; index++) {
        if (!(placement->gpus & device_bit(index))) continue;
        TRY(workers_start_on_device(workers, index, false, error));
        const struct worker *worker = workers->on_gpus[index];
        if (!decodes || !worker_why_no_jpeg(worker)) continue;
        decodes = false;
        model_note(model, "its JPEGs are decoded on the CPU and not on %s, since %s",
                   worker_device(worker)->name, worker_why_no_jpeg(worker));
    }
    model->placed.decodes_jpeg = decodes;
    model->allocator = pinned_allocator(placement->loading.config->pinned);
    return ST_OK;
}

static enum status add_other_gpus(struct placement *placement, int next, struct error *error) {
    struct model *model = placement->loading.model;
    while (next <= placement->loading.config->gpus.count) {
        enum status status = add_gpu(placement, &next, error);
        if (is_fatal(status)) return status;
        if (status != ST_OK) model_note(model, "a GPU is left out: %s", error->message);
    }
    TRY(start_serving(placement, error));
    unload(placement, CPU_INDEX);
    pool_trim(placement->loading.config->pool);
    model->placed.cuda_graphs = placement->graphs;
    model->placed.devices = placement->gpus;
    return ST_OK;
}

static enum status place_on_gpus(struct placement *placement, struct error *error) {
    int next = 1;
    TRY(call(placement, CPU_INDEX, replica_keep_reference, error));
    TRY(add_gpu(placement, &next, error));
    return add_other_gpus(placement, next, error);
}

static enum status place_by_timing(struct placement *placement, struct error *error) {
    struct loading *loading = &placement->loading;
    struct model *model = loading->model;
    TRY(call(placement, CPU_INDEX, replica_keep_reference, error));
    TRY(call(placement, CPU_INDEX, replica_ready_cpu, error));
    TRY(call(placement, CPU_INDEX, replica_time, error));
    double cpu_ms = loading->best_ms;
    int cpu_max_batch = atomic_load(&model->verified.max_batch);
    int cpu_swapped = atomic_load(&model->verified.swapped);

    int next = 1;
    enum status status = add_gpu(placement, &next, error);
    if (status == ST_OK) status = call(placement, next - 1, replica_time, error);
    if (is_fatal(status)) return status;
    bool gpu_wins = status == ST_OK && loading->best_ms < cpu_ms;
    if (status == ST_OK)
        model_note(model,
                   "runs on the %s, since an item takes %.3g ms on the CPU and %.3g ms on the GPU",
                   gpu_wins ? "GPU" : "CPU", cpu_ms, loading->best_ms);
    else
        model_note(model, "runs on the CPU, since %s", error->message);
    if (gpu_wins) return add_other_gpus(placement, next, error);
    unload(placement, next - 1);
    atomic_store(&model->verified.max_batch, cpu_max_batch);
    atomic_store(&model->verified.swapped, cpu_swapped);
    model->placed.batch_pixels = 0;
    model->placed.rounds_batches = false;
    return ST_OK;
}

static enum status check_compiled_device(const struct loading *loading, struct error *error) {
    enum device_wish device = loading->model->facts.device;
    if (device == DEVICE_CUDA && !loading->config->gpus.count)
        return FAIL(error, ST_BAD_MODEL,
                    "it was compiled for a GPU, and none is in use; export it again for the CPU");
    if (loading->model->facts.may_assert && !loading->config->allows_device_asserts)
        return FAIL(error, ST_BAD_MODEL,
                    "its compiled kernels stop the GPU at an index that is out of range, so one "
                    "request could stop every model; export it uncompiled, or give "
                    "--allow-device-asserts if no input can cause that");
    if (device == DEVICE_CPU && loading->config->gpus_chosen)
        return FAIL(error, ST_BAD_MODEL,
                    "it was compiled for the CPU; export it again for a GPU, or use --device auto");
    return ST_OK;
}

static enum status choose(struct placement *placement, struct error *error) {
    struct loading *loading = &placement->loading;
    const struct scheduler_config *config = loading->config;
    TRY(call(placement, CPU_INDEX, replica_open, error));
    TRY(check_compiled_device(loading, error));
    enum device_wish compiled = loading->model->facts.device;
    int64_t wish = compiled == DEVICE_AUTO ? loading->model->manifest.device : compiled;
    loading->gpu_chosen = config->gpus_chosen || (wish == DEVICE_CUDA && config->gpus.count);
    if (loading->gpu_chosen) return place_on_gpus(placement, error);
    if (config->gpus.count && wish == DEVICE_AUTO) {
        if (loading->model->has_example) return place_by_timing(placement, error);
        model_note(loading->model, "runs on the CPU, since it cannot be timed without an example; "
                                   "--device cuda overrides that");
    }
    return call(placement, CPU_INDEX, replica_ready_cpu, error);
}

enum status placement_load(struct workers *workers, struct model *model, struct error *error) {
    struct placement placement = {{workers->scheduler->config, workers, model}};
    enum status status = choose(&placement, error);
    for (int index = 0; status != ST_OK && status != ST_DEVICE_LOST && index < MAX_DEVICES; index++)
        unload(&placement, index);
    loading_dispose(&placement.loading);
    return status;
}

void placement_unload(struct workers *workers, struct model *model) {
    struct placement placement = {{workers->scheduler->config, workers, model}};
    for (int index = 0; index < MAX_DEVICES; index++)
        if (model->placed.devices & device_bit(index)) unload(&placement, index);
}
