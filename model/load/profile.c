#include "model/load/profile.h"

#include "model/execute/failure.h"
#include "model/load/dummy.h"
#include "runtime/os/clock.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MIN_ROUNDS = 3, MAX_ROUNDS = 10, PEAK_ROUNDS = 3, LEAST_SIDE = 256, GREATEST_SIDE = 4096 };
enum { CPU_COPY_BYTES = 16 << 20, GPU_COPY_BYTES = 64 << 20 };
#define USUAL_BUDGET_NS NS_PER_S
#define SLOW_BUDGET_NS (5 * NS_PER_S) /* past this, fewer than MIN_ROUNDS will do */
#define LONG_PRODUCT_MS 8.0

struct recorder {
    const struct executor *executor;
    struct progress *progress;
    struct device_event *event; /* on a GPU */
    uint64_t start_ns;
    struct profile_row rows[PROFILE_MAX_ROWS]; /* of this run */
    int row_count;
};

/* Adds an empty one if need be. NULL if there is no room. */
static struct profile_row *find_row(struct profile_row *rows, int *count,
                                    const struct operator_call *call) {
    for (struct profile_row *row = rows; row < rows + *count; row++)
        if (row->call.kernel == call->kernel && row->call.strided == call->strided &&
            strcmp(row->call.name, call->name) == 0 && strcmp(row->call.inputs, call->inputs) == 0)
            return row;
    if (*count == PROFILE_MAX_ROWS) return NULL;
    struct profile_row *row = &rows[(*count)++];
    *row = (struct profile_row){*call};
    row->call.flops = row->call.bytes = 0;
    return row;
}

/* A failure of the device is left for the run itself to meet. */
static void await_device(const struct recorder *recorder) {
    struct device *device = recorder->executor->device;
    struct error ignored;
    if (recorder->event &&
        device->event_record(device, recorder->event, STREAM_COMPUTE, &ignored) == ST_OK)
        device->event_wait(device, recorder->event, &ignored);
}

static void announce(struct progress *progress, const struct operator_call *call) {
    pthread_mutex_lock(&progress->lock);
    progress->running = *call;
    pthread_mutex_unlock(&progress->lock);
}

static void on_begin(void *context, const struct operator_call *call) {
    struct recorder *recorder = context;
    announce(recorder->progress, call);
    await_device(recorder);
    recorder->start_ns = clock_now_ns();
}

static void on_end(void *context, const struct operator_call *call) {
    struct recorder *recorder = context;
    await_device(recorder);
    double ms = (double)(clock_now_ns() - recorder->start_ns) / NS_PER_MS;
    announce(recorder->progress, &(struct operator_call){0});
    struct profile_row *row = find_row(recorder->rows, &recorder->row_count, call);
    if (!row) return;
    row->calls++;
    row->ms += ms;
    row->call.flops += call->flops;
    row->call.bytes += call->bytes;
}

static enum status start_watching(struct recorder *recorder, struct operator_watcher *watcher,
                                  struct error *error) {
    *watcher = (struct operator_watcher){on_begin, on_end, recorder};
    recorder->row_count = 0;
    return recorder->executor->engine->watch(watcher, error);
}

static void stop_watching(const struct recorder *recorder) {
    struct error ignored;
    recorder->executor->engine->watch(NULL, &ignored);
}

static enum status exercise(struct recorder *recorder, int64_t side, struct profile *profile,
                            double *product_ms, struct error *error) {
    struct operator_watcher watcher;
    TRY(start_watching(recorder, &watcher, error));
    enum status status = recorder->executor->engine->exercise(
        side, profile->on_gpu ? GPU_COPY_BYTES : CPU_COPY_BYTES, error);
    stop_watching(recorder);
    for (const struct profile_row *row = recorder->rows; row < recorder->rows + recorder->row_count;
         row++) {
        if (strcmp(row->call.name, "mm") == 0) {
            *product_ms = fmin(*product_ms, row->ms);
            profile->peak_gflops = fmax(profile->peak_gflops, profile_gflops(row));
        } else if (strcmp(row->call.name, "copy_") == 0) {
            /* Its target counts both as an input and as the output. */
            double bytes = row->call.bytes * 2 / 3;
            profile->copy_gb_per_s = fmax(profile->copy_gb_per_s, bytes / row->ms / 1e6);
        }
    }
    return status;
}

/* The product grows until it is long enough to keep the whole device busy. */
static enum status measure_peak(struct recorder *recorder, struct profile *profile,
                                struct error *error) {
    for (int64_t side = LEAST_SIDE; side <= GREATEST_SIDE; side *= 2) {
        double best_ms = INFINITY;
        for (int round = 0; round < PEAK_ROUNDS; round++)
            TRY(exercise(recorder, side, profile, &best_ms, error));
        if (best_ms > LONG_PRODUCT_MS) break;
    }
    return ST_OK;
}

static enum status run_watched(struct recorder *recorder, const struct dummy_jobs *dummy,
                               struct error *error) {
    struct operator_watcher watcher;
    TRY(start_watching(recorder, &watcher, error));
    enum status status = dummy_run(dummy, recorder->executor, (struct method){0}, 1, error);
    stop_watching(recorder);
    return status;
}

static void keep_fastest(const struct recorder *recorder, struct profile *profile) {
    for (int i = 0; i < recorder->row_count; i++) {
        const struct profile_row *row = &recorder->rows[i];
        struct profile_row *best = find_row(profile->rows, &profile->row_count, &row->call);
        if (best && (!best->calls || row->ms < best->ms)) *best = *row;
    }
}

static enum status run_rounds(struct recorder *recorder, struct dummy_jobs *dummy,
                              struct profile *profile, struct error *error) {
    uint64_t start_ns = clock_now_ns();
    for (int round = 1; round <= MAX_ROUNDS; round++) {
        TRY(run_watched(recorder, dummy, error));
        keep_fastest(recorder, profile);
        TRY(dummy_time(dummy, recorder->executor, (struct method){0}, 1, &profile->served_ms,
                       error));
        if (clock_now_ns() - start_ns > (round < MIN_ROUNDS ? SLOW_BUDGET_NS : USUAL_BUDGET_NS))
            break;
    }
    return ST_OK;
}

static int slowest_first(const void *first, const void *second) {
    const struct profile_row *a = first;
    const struct profile_row *b = second;
    return (a->ms < b->ms) - (a->ms > b->ms);
}

/* With no profile, it only runs the trial. */
static enum status record(struct recorder *recorder, struct dummy_jobs *dummy,
                          struct profile *profile, struct error *error) {
    struct device *device = recorder->executor->device;
    if (device->is_gpu)
        TRY(device->event_create(device, EVENT_FOR_THREAD, &recorder->event, error));
    if (!profile) return run_watched(recorder, dummy, error);
    memset(profile, 0, sizeof *profile);
    profile->on_gpu = device->is_gpu;
    profile->served_ms = INFINITY;
    TRY(run_rounds(recorder, dummy, profile, error));
    qsort(profile->rows, profile->row_count, sizeof *profile->rows, slowest_first);
    for (int i = 0; i < profile->row_count; i++) profile->operators_ms += profile->rows[i].ms;
    return measure_peak(recorder, profile, error);
}

enum status profile_model(const struct executor *executor, struct model *model,
                          const struct model_input *input, struct progress *progress,
                          struct profile *profile, struct error *error) {
    struct recorder *recorder = calloc(1, sizeof *recorder);
    if (!recorder) return FAIL_MEMORY(error);
    recorder->executor = executor;
    recorder->progress = progress;
    struct dummy_jobs dummy;
    enum status status = dummy_init(&dummy, model, input, 0, 1, executor->allocator, error);
    if (status == ST_OK) status = record(recorder, &dummy, profile, error);
    if (status == ST_MODEL_REJECTED_INPUT || status == ST_WRONG_SIZE) {
        failure_explain(dummy.jobs, error);
        *error = dummy.jobs->error;
    }
    dummy_dispose(&dummy);
    if (recorder->event) executor->device->event_destroy(executor->device, recorder->event);
    free(recorder);
    return status;
}

enum status profile_first_run(const struct executor *executor, struct model *model,
                              const struct model_input *input, struct progress *progress,
                              struct error *error) {
    return profile_model(executor, model, input, progress, NULL, error);
}

double profile_least_ms(const struct profile *profile, const struct profile_row *row) {
    /* Dispatch and waking the team; on a GPU, a launch and our wait for it. */
    double call_ms = profile->on_gpu ? 0.05 : 0.01;
    return row->calls * call_ms + fmax(row->call.flops / profile->peak_gflops / 1e6,
                                       row->call.bytes / profile->copy_gb_per_s / 1e6);
}

double profile_gflops(const struct profile_row *row) {
    return row->ms > 0 ? row->call.flops / row->ms / 1e6 : 0;
}
