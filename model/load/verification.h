/* An optimisation is used only after the model has shown that it gives the same outputs in less
 * time: our kernels against the plain graph, and a batch against single items. Worker thread. */
#ifndef SACCADE_MODEL_LOAD_VERIFICATION_H
#define SACCADE_MODEL_LOAD_VERIFICATION_H

#include "model/config.h"
#include "model/execute/executor.h"

/* False for an input that could verify nothing, or that would take too long. */
bool verification_can_use(const struct model_input *input);

/* The last step of verify_model. */
enum status verify_batches(const struct executor *executor, const struct tuning *tuning,
                           struct model *model, const struct model_input *example,
                           struct error *error);

/* Switches on what passes and logs what does not, and why. The plain graph must accept the example.
 * Fails only with ST_DEVICE_LOST. */
enum status verify_model(const struct executor *executor, const struct tuning *tuning,
                         struct model *model, const struct model_input *example,
                         struct error *error);

#endif
