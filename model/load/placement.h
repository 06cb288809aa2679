/* Decides where a model runs, and has the workers load it there. Loader thread; blocks. */
#ifndef SACCADE_MODEL_LOAD_PLACEMENT_H
#define SACCADE_MODEL_LOAD_PLACEMENT_H

#include "model/execute/worker.h"

/* Sets model->places. It starts the workers that it needs. A failure leaves nothing loaded,
 * unless it is ST_DEVICE_LOST. */
enum status place_model(struct scheduler *scheduler, struct model *model, struct error *error);

/* The model must have no job. */
void unplace_model(struct scheduler *scheduler, struct model *model);

#endif
