/* Decides where a model runs, and has the workers load it there. Loader thread; blocks. */
#ifndef SACCADE_MODEL_LOAD_PLACEMENT_H
#define SACCADE_MODEL_LOAD_PLACEMENT_H

#include "model/execute/workers.h"

/* Sets model->placed.devices. It starts the workers that it needs. A failure leaves nothing loaded,
 * unless it is ST_DEVICE_LOST. */
enum status placement_load(struct workers *workers, struct model *model, struct error *error);

/* The model must have no job. */
void placement_unload(struct workers *workers, struct model *model);

#endif
