/* Matches the inputs of a config.pbtxt to the arguments of a model, as Triton's backend does. */
#ifndef SACCADE_MODEL_REPOSITORY_TRITON_INPUTS_H
#define SACCADE_MODEL_REPOSITORY_TRITON_INPUTS_H

#include "model/model.h"

/* Replaces the inputs among the model's facts with those that its config declares. */
enum status triton_bind_inputs(struct model *model, struct error *error);

#endif
