/* A thread that runs models. A GPU has one, which loads its models and keeps up to three batches in
 * flight. The CPU has one that only loads, so that requests need not wait for it, and a crew. */
#ifndef SACCADE_MODEL_EXECUTE_WORKER_H
#define SACCADE_MODEL_EXECUTE_WORKER_H

#include "model/execute/executor.h"
#include "model/schedule/workplace.h"

struct worker;

typedef enum status errand_fn(const struct executor *executor, void *argument, struct error *error);

struct errand {
    errand_fn *run;
    void *argument;
    enum status status;
    struct error error;
};

/* These block, and for each worker are for one thread at a time. */

/* Starts the place's loading worker, and returns once the device is open. */
enum status worker_start(struct workplace *workplace, int place, struct worker **worker,
                         struct error *error);

/* The same for one of the crew. */
enum status worker_start_on_rung(struct workplace *workplace, int rung, struct worker **worker,
                                 struct error *error);

/* Runs the errand on the worker's thread, with nothing in flight. libtorch keeps its streams,
 * thread teams and cuDNN's plans for each thread, so loading and warming must happen there. */
enum status worker_call(struct worker *worker, errand_fn *errand, void *argument,
                        struct error *error);

/* worker_call in two halves, for errands on several workers at once. */
void worker_send(struct worker *worker, struct errand *errand);
enum status worker_await(struct worker *worker, const struct errand *errand);

/* No job may be left for it. Nor may a model be loaded on it. worker may be NULL. */
void worker_stop(struct worker *worker);

/* Its name and description may be read on any thread. */
const struct device *worker_device(const struct worker *worker);

#endif
