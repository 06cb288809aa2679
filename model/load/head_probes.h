/* Lets a model's head learn what the model gives, from made-up inputs. Worker thread. */
#ifndef SACCADE_MODEL_LOAD_HEAD_PROBES_H
#define SACCADE_MODEL_LOAD_HEAD_PROBES_H

#include "model/execute/executor.h"

/* For a model that has an example, before it serves. Settles the manifest's head options, or fails
 * with ST_BAD_MODEL and the key that would. */
enum status head_probes_settle(const struct executor *executor, struct model *model,
                               struct error *error);

#endif
