/* A thread that runs models. A GPU has one, which loads its models and keeps up to three batches in
 * batch in flight. The CPU has one that only loads, so that requests need not wait for it, and a
 * pool that serves. */
#ifndef SACCADE_MODEL_EXECUTE_WORKER_H
#define SACCADE_MODEL_EXECUTE_WORKER_H

#include "model/execute/executor.h"
#include "model/schedule/scheduler.h"

struct worker;

typedef enum status worker_command_fn(const struct executor *executor, void *argument,
                                      struct error *error);

struct worker_command {
    worker_command_fn *run;
    void *argument;
    enum status status;
    struct error error;
};

/* These block, and for each worker are for one thread at a time. */

/* Starts the place's loading worker, and returns once the device is open. */
enum status worker_start(struct scheduler *scheduler, int place, struct worker **worker,
                         struct error *error);

/* The same for one of the CPU workers. */
enum status worker_start_on_level(struct scheduler *scheduler, int level, struct worker **worker,
                                  struct error *error);

/* Runs the command on the worker's thread, with nothing in flight. libtorch keeps its streams,
 * thread teams and cuDNN's plans for each thread, so loading and warming must happen there. */
enum status worker_call(struct worker *worker, worker_command_fn *command, void *argument,
                        struct error *error);

/* worker_call in two halves, for commands on several workers at once. */
void worker_send(struct worker *worker, struct worker_command *command);
enum status worker_await(struct worker *worker, const struct worker_command *command);

/* No job may be left for it. Nor may a model be loaded on it. worker may be NULL. */
void worker_stop(struct worker *worker);

/* Its name and description may be read on any thread. */
const struct device *worker_device(const struct worker *worker);

#endif
