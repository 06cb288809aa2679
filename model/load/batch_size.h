/* Chooses how large a model's batches are on a GPU, by their time and their memory. For that GPU's
 * loader. */
#ifndef SACCADE_MODEL_LOAD_BATCH_SIZE_H
#define SACCADE_MODEL_LOAD_BATCH_SIZE_H

#include "model/config.h"
#include "model/execute/executor.h"

/* Once batching is verified. It leaves alone what the operator has chosen. Fails only with
 * ST_DEVICE_LOST. */
enum status batch_size_choose(const struct executor *executor,
                              const struct scheduler_config *config, struct model *model,
                              struct error *error);

#endif
