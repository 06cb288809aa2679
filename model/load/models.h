/* The models that a scheduler's workers have loaded. For one thread at a time; all but the first
 * block. */
#ifndef SACCADE_MODEL_LOAD_MODELS_H
#define SACCADE_MODEL_LOAD_MODELS_H

#include "model/execute/worker.h"

/* NULL if the device is not in use. */
const struct device *scheduler_device(const struct scheduler *scheduler, int index);

/* Loads and warms a new model, while others may be serving. A failure leaves nothing of it loaded,
 * unless it is ST_DEVICE_LOST. */
enum status models_load(struct scheduler *scheduler, struct model *model, struct error *error);

/* It must have no job. */
void models_unload(struct scheduler *scheduler, struct model *model);

/* After loads and unloads: fills the GPUs' caches unless requests would wait for that, and stops
 * the workers of GPUs that have no model. Fails only with ST_DEVICE_LOST. */
enum status models_settle(struct scheduler *scheduler, struct error *error);

/* Also stops the workers that loaded them. Every job must be finished. */
void models_unload_all(struct scheduler *scheduler);

#endif
