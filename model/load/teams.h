/* Times a model on the CPU's teams of threads: how wide a single batch's should be, and whether
 * several narrow ones serve a queue faster than one wide one. */
#ifndef SACCADE_MODEL_LOAD_TEAMS_H
#define SACCADE_MODEL_LOAD_TEAMS_H

#include "model/execute/workers.h"

/* Once the model is verified, on the CPU's loader. Takes
 * about a second at most, and logs its choice. After a failure the model has one worker on every
 * thread. */
void teams_tune(const struct executor *executor, struct workers *all, struct model *model,
                const struct model_input *example);

#endif
