/* Runs batches on one device: gather into staging, copy in, compute, copy out, head. For that
 * device's worker thread. */
#ifndef SACCADE_MODEL_EXECUTE_EXECUTOR_H
#define SACCADE_MODEL_EXECUTE_EXECUTOR_H

#include "model/config.h"
#include "model/execute/hardware_jpeg.h"
#include "model/schedule/queue.h"
#include "model/schedule/run_timer.h"
#include "runtime/device/staging.h"

struct executor {
    const struct engine *engine;
    struct device *device;
    struct staging *staging; /* NULL on the CPU */
    struct hardware_jpeg jpeg;
    struct allocator *allocator; /* for made-up jobs, and for a head on the host */
    int device_index;
    const struct scheduler_config *config;
    struct queue *queue;
    struct run_timer *run_timer;
    bool is_loader; /* on the CPU, its runs take turns with requests */
};

/* Zeroed is how requests are served. The rest is for verifications. */
struct method {
    bool plain;       /* with no swapped kernels, CUDA graphs or reduced precision */
    bool raw;         /* the model's outputs are the result, whatever its head */
    bool probe_batch; /* as in engine_call */
    /* On the CPU, before that is chosen for the model. */
    bool bfloat16;
};

/* A batch from its launch until its results are back. The caller sets the first two members. */
struct inflight_batch {
    struct batch batch;
    struct method method;
    struct engine_call call; /* its inputs live as long as the outputs, which may be views of it */
    struct engine_outputs outputs;
    struct tensor jpeg_scratch;
    void **rows; /* where each output of each item is copied to, and then bad_index */
    uint8_t bad_index;
    uint64_t mark, start_ns, end_ns;
    uint64_t held_ns; /* the time between those, without pauses of the process */
    struct timed_run timed_run;
};

/* Queues all of the batch's work on the device. After a failure the device has finished with the
 * batch, and the jobs are as they were. */
enum status executor_launch(const struct executor *executor, struct inflight_batch *inflight,
                            struct error *error);

/* Sleeps until the batch is back, and gives each job a result or an error. Batches finish in the
 * order of their launches. Fails with ST_DEVICE_LOST, or with ST_MODEL_REJECTED_INPUT if
 * some item made the model use an index that was out of range. The jobs are then as they were. */
enum status executor_finish(const struct executor *executor, struct inflight_batch *inflight,
                            struct error *error);

/* What follows needs a worker with nothing in flight. The first three have the model to
 * themselves, so its requests wait meanwhile. */

/* Launches and finishes. Fails if any job does. */
enum status executor_run(const struct executor *executor, struct inflight_batch *inflight,
                         struct error *error);

/* Swaps the kernels in, for items like this one. The executor supplies the tuning's CPU
 * reservation and notes. */
enum status executor_tune(const struct executor *executor, struct inflight_batch *inflight,
                          struct engine_tuning tuning, int *swapped, struct error *error);

/* Undoes that. */
void executor_drop_tuning(const struct executor *executor, struct model *model);

/* On a GPU: times batches like this one, and leaves its jobs as they were. */
enum status executor_measure(const struct executor *executor, struct inflight_batch *inflight,
                             struct engine_cost *cost, struct error *error);

/* Makes a CUDA graph for batches like this one, and leaves its jobs as they were. */
enum status executor_capture(const struct executor *executor, struct inflight_batch *inflight,
                             struct error *error);

#endif
