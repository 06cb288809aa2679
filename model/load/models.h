/* The models that are loaded, and the workers that run them. For one thread at a time; all but
 * models_device may block. */
#ifndef SACCADE_MODEL_LOAD_MODELS_H
#define SACCADE_MODEL_LOAD_MODELS_H

#include "model/execute/worker.h"

struct models;

/* Starts no worker yet. The scheduler must outlive it. */
enum status models_start(struct scheduler *scheduler, struct models **models, struct error *error);
/* Unloads every model and stops the workers. Every job must be finished. models may be NULL. */
void models_stop(struct models *models);

/* NULL if the device is not in use. */
const struct device *models_device(const struct models *models, int index);
/* The loader of a device that has this model. */
struct worker *models_loader(const struct models *models, const struct model *model);

/* Loads and warms a new model, while others may be serving. A failure leaves nothing of it loaded,
 * unless it is ST_DEVICE_LOST. */
enum status models_load(struct models *models, struct model *model, struct error *error);

/* It must have no job. */
void models_unload(struct models *models, struct model *model);

/* After loads and unloads: fills the GPUs' caches unless requests would wait for that, and stops
 * the workers of GPUs that have no model. Fails only with ST_DEVICE_LOST. */
enum status models_settle(struct models *models, struct error *error);

#endif
