/* Works out the interface of a model that is being loaded. Worker thread. */
#ifndef SACCADE_MODEL_LOAD_DESCRIBE_H
#define SACCADE_MODEL_LOAD_DESCRIBE_H

#include "model/model.h"

/* Fills in the model's, from its signature and its example's outputs. Unless the head knows better,
 * an output's length is stated only where `contrast`, the outputs for another input, has it too. */
enum status interface_make(struct model *model, const struct result *contrast, struct error *error);

#endif
