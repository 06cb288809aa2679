/* The workers that load models: one for the CPU, and one for each GPU that a model is on. */
#ifndef SACCADE_MODEL_LOAD_FLEET_H
#define SACCADE_MODEL_LOAD_FLEET_H

#include "model/execute/worker.h"

struct fleet;

/* Starts no worker yet. The config must outlive the fleet. */
enum status fleet_start(const struct scheduler_config *config, struct fleet **fleet,
                        struct error *error);

/* Any thread. */
struct scheduler *fleet_scheduler(struct fleet *fleet);

/* The rest is for one thread at a time, and all but the next two block. */

/* NULL if the place is not in use. */
struct worker *fleet_worker(const struct fleet *fleet, int place);
const struct device *fleet_device(const struct fleet *fleet, int place);

/* Loads and warms a new model, while others may be serving. A failure leaves nothing of it loaded,
 * unless it is ST_DEVICE_LOST. */
enum status fleet_load(struct fleet *fleet, struct model *model, struct error *error);

/* It must have no job. */
void fleet_unload(struct fleet *fleet, struct model *model);

/* After loads and unloads: fills the GPUs' caches again, which those have emptied, and stops the
 * workers of GPUs that have no model. Fails only with ST_DEVICE_LOST. */
enum status fleet_settle(struct fleet *fleet, struct error *error);

/* Every job must be finished. Unloads the models that are left. */
void fleet_stop(struct fleet *fleet);

#endif
