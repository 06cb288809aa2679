/* The workers together: one for the CPU, and one for each GPU that a model is on. */
#ifndef SACCADE_MODEL_FLEET_H
#define SACCADE_MODEL_FLEET_H

#include "model/config.h"
#include "model/job.h"

struct fleet;

/* Returns at once, while a thread loads the models. The config must outlive the fleet. `finished`
 * takes back each job with its result or error, on a worker's thread. */
enum status fleet_start(const struct fleet_config *config,
                        void (*finished)(void *context, struct job *job), void *context,
                        struct fleet **fleet, struct error *error);

/* Any thread, once the models are loaded. The job must have its input. */
void fleet_submit(struct fleet *fleet, struct job *job);

/* Once the models are loaded: the place's device, or NULL if it is not in use. */
const struct device *fleet_device(const struct fleet *fleet, int place);

/* Every job must be finished. Blocks until the models are unloaded. */
void fleet_stop(struct fleet *fleet);

#endif
