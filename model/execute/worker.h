/* A thread that runs models. Each device has one that only loads, so that requests need not wait
 * for it. A GPU has one more, which keeps up to three batches in flight, and the CPU a pool. */
#ifndef SACCADE_MODEL_EXECUTE_WORKER_H
#define SACCADE_MODEL_EXECUTE_WORKER_H

#include "model/execute/runner.h"
#include "model/schedule/scheduler.h"

#include <semaphore.h>

struct worker;

typedef enum status worker_command_fn(const struct executor *executor, void *argument,
                                      struct error *error);

struct worker_command {
    worker_command_fn *run;
    void *argument;
    enum status status;
    struct error error;

    /* The worker's. */
    sem_t done;
    bool is_posted;
    STAILQ_ENTRY(worker_command) next;
};

/* Blocks until the device is open. A GPU's loader comes before its other worker. */
enum status worker_start(struct scheduler *scheduler, struct worker_slot slot,
                         struct unverified_hook on_unverified, struct worker **worker,
                         struct error *error);

/* Runs the command on the worker's thread, with nothing in flight, and blocks until it has ended.
 * libtorch keeps its streams, thread teams and cuDNN's plans for each thread. Any thread may give
 * commands, and they run in the order of their coming. */
enum status worker_call(struct worker *worker, worker_command_fn *command, void *argument,
                        struct error *error);
/* The same, but nobody waits for it or hears its outcome. False if there is no memory. */
bool worker_post(struct worker *worker, worker_command_fn *command, void *argument);

/* worker_call in two halves, for commands on several workers at once. */
void worker_send(struct worker *worker, struct worker_command *command);
enum status worker_await(struct worker_command *command);

/* No job may be left for it. Nor may a model be loaded on it. worker may be NULL. */
void worker_stop(struct worker *worker);

/* For a GPU's serving worker: NULL if its hardware decodes JPEGs, or else why not. */
const char *worker_why_no_jpeg(const struct worker *worker);

/* Its name and description may be read on any thread. */
const struct device *worker_device(const struct worker *worker);

#endif
