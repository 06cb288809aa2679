#include "model/load/warmup.h"

#include "model/load/dummy.h"
#include "model/load/example.h"
#include "model/load/tuning.h"
#include "runtime/device/event_waiter.h"
#include "runtime/os/clock.h"

#include <math.h>

enum { MIN_TIMED_RUNS = 3, MAX_TIMED_RUNS = 50 };
/* One more than serving has, for the gaps that a mixture of batch sizes leaves in the cache. */
enum { WARM_BATCHES = MAX_IN_FLIGHT + 1 };
#define TIMING_BUDGET_NS (NS_PER_S / 2)

static const struct method as_served = {0};

struct warming {
    const struct executor *executor;
    const struct scheduler_config *config;
    struct model *model;
    int graphs;
    bool capturable;
};

/* One step at one size and batch size. limit is the largest batch at that size. */
typedef enum status step_fn(struct warming *warming, const struct model_input *noise, int count,
                            int limit, struct error *error);

static bool is_usual(const struct model *model, int count, int limit) {
    if (count <= BATCH_SIZE_STEP || count == limit) return true;
    return model->placed.rounds_batches ? count == round_batch(model, count)
                                        : (count & (count - 1)) == 0;
}

static bool wants_graph(const struct model *model, int count, int limit) {
    const struct manifest *manifest = &model->manifest;
    for (int i = 0; i < manifest->batch_size_count; i++)
        if (manifest->batch_sizes[i] == count) return true;
    return !manifest->has_batch_sizes && is_usual(model, count, limit);
}

/* The graph is checked on other items than it was captured with, since it freezes whatever the
 * model works out on the host. */
static enum status capture_and_check(struct warming *warming, const struct dummy_jobs *captured,
                                     const struct dummy_jobs *eager,
                                     const struct dummy_jobs *replayed, struct error *error) {
    const struct executor *executor = warming->executor;
    struct inflight_batch inflight;
    TRY(dummy_run(eager, executor, as_served, eager->count, error));
    dummy_fill_batch(captured, 0, captured->count, as_served, &inflight);
    TRY(executor_capture(executor, &inflight, error));
    warming->graphs++;
    TRY(dummy_run(replayed, executor, as_served, replayed->count, error));
    double tolerance = verification_tolerance(executor, &warming->config->tuning);
    if (dummy_difference(eager, replayed, error) <= tolerance) return ST_OK;
    error_prefix(error, "in a replay ");
    return ST_BAD_MODEL;
}

static enum status capture(struct warming *warming, const struct model_input *noise, int count,
                           int limit, struct error *error) {
    const struct executor *executor = warming->executor;
    struct model *model = warming->model;
    if (!warming->capturable || !wants_graph(model, count, limit)) return ST_OK;
    int graphs_before = warming->graphs;
    struct dummy_jobs dummies[3] = {0};
    enum status status = ST_OK;
    for (int i = 0; status == ST_OK && i < LENGTH(dummies); i++)
        status = dummy_init(&dummies[i], model, noise, i == 0, count, executor->allocator, error);
    if (status == ST_OK)
        status = capture_and_check(warming, dummies, dummies + 1, dummies + 2, error);
    for (int i = 0; i < LENGTH(dummies); i++) dummy_dispose(&dummies[i]);

    if (status == ST_OK || status == ST_DEVICE_LOST) return status;
    /* A smaller batch may still fit. A graph that could not be checked must not stay. */
    if ((status == ST_DEVICE_FULL || status == ST_OUT_OF_MEMORY) &&
        warming->graphs == graphs_before) {
        model_note(model, "has no CUDA graph for batches of %d on %s (%s)", count,
                   executor->device->name, error->message);
        return ST_OK;
    }
    executor->engine->drop_graphs(model->networks[executor->device_index]);
    warming->graphs = 0;
    warming->capturable = false;
    model_note(model, "runs without CUDA graphs on %s (%s)", executor->device->name,
               error->message);
    return ST_OK;
}

/* libtorch keeps the memory that these take, so that serving asks the driver for none. */
static enum status fill_cache(struct warming *warming, const struct model_input *noise, int count,
                              int limit, struct error *error) {
    const struct executor *executor = warming->executor;
    struct model *model = warming->model;
    if (!is_usual(model, count, limit) && !wants_graph(model, count, limit)) return ST_OK;
    if (atomic_load(&executor->queue->jobs)) return ST_OK;
    struct inflight_batch batches[WARM_BATCHES];
    struct dummy_jobs dummy;
    int launched = 0;
    enum status status =
        dummy_init(&dummy, model, noise, 0, WARM_BATCHES * count, executor->allocator, error);
    while (status == ST_OK && launched < WARM_BATCHES) {
        dummy_fill_batch(&dummy, launched * count, count, as_served, &batches[launched]);
        status = executor_launch(executor, &batches[launched], error);
        launched += status == ST_OK;
    }
    for (int i = 0; i < launched; i++)
        if (executor_finish(executor, &batches[i], error) == ST_DEVICE_LOST)
            status = ST_DEVICE_LOST;
    dummy_dispose(&dummy);
    /* A batch that does not fit will be split when it comes. */
    return status == ST_DEVICE_LOST ? status : ST_OK;
}

static int size_count(const struct model *model) {
    return model->manifest.warmup_count ? model->manifest.warmup_count : 1;
}

struct image_size warm_size(const struct model *model, int index) {
    return model->manifest.warmup_count ? example_seen_size(model, model->manifest.warmup[index])
                                        : model->example;
}

/* The largest batch first, so that the smaller ones reuse its memory. */
static enum status for_each_shape(struct warming *warming, step_fn *step, struct error *error) {
    struct model *model = warming->model;
    enum status status = ST_OK;
    for (int i = 0; status == ST_OK && i < size_count(model); i++) {
        struct model_input noise;
        status =
            example_make(model, warm_size(model, i), warming->executor->allocator, &noise, error);
        int limit = batch_limit(model, &noise, warming->config->max_batch_pixels);
        for (int count = limit; status == ST_OK && count > 0; count--)
            status = step(warming, &noise, count, limit, error);
        input_free(&noise);
    }
    return status;
}

enum status warm_up(const struct executor *executor, const struct scheduler_config *config,
                    struct model *model, int *graphs, struct error *error) {
    struct warming warming = {executor, config, model,
                              .capturable = model->facts.format != FORMAT_AOTINDUCTOR};
    enum status status = ST_OK;
    for (int i = 0; status == ST_OK && i < size_count(model); i++)
        status = example_dry_run(executor, model, warm_size(model, i), error);
    if (status == ST_OK && executor->device->is_gpu)
        status = for_each_shape(&warming, capture, error);
    if (status != ST_OK) error_prefix(error, "its warm-up failed: ");
    *graphs = warming.graphs;
    return status;
}

enum status warm_cache(const struct executor *executor, const struct scheduler_config *config,
                       struct model *model, struct error *error) {
    return for_each_shape(&(struct warming){executor, config, model}, fill_cache, error);
}

enum status warm_time(const struct executor *executor, struct model *model, double *best_ms,
                      struct error *error) {
    struct model_input noise;
    struct dummy_jobs dummy = {0};
    enum status status =
        example_make(model, warm_size(model, 0), executor->allocator, &noise, error);
    if (status == ST_OK)
        status = dummy_init(&dummy, model, &noise, 0, 1, executor->allocator, error);
    *best_ms = INFINITY;
    for (int run = 0; status == ST_OK && run < MAX_TIMED_RUNS; run++)
        if (run < MIN_TIMED_RUNS || dummy.timed_ns < TIMING_BUDGET_NS)
            status = dummy_time(&dummy, executor, as_served, 1, best_ms, error);
    dummy_dispose(&dummy);
    input_free(&noise);
    return status;
}
