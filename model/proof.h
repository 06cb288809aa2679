/* An optimisation is used only after the model has shown that it gives the same outputs in less
 * time: our kernels against the plain graph, and a batch against single items. Worker thread. */
#ifndef SACCADE_MODEL_PROOF_H
#define SACCADE_MODEL_PROOF_H

#include "model/executor.h"

/* What the operator asked for. A choice made by name is checked for equal outputs but not timed. */
struct tuning {
    bool kernels, kernels_chosen;
    enum tier tier;
    int max_batch;
    bool max_batch_chosen;
};

/* False for an input that could prove nothing, or that would take too long. */
bool proof_can_use(const struct model_input *input);

/* Switches on what passes and logs what does not, and why. The plain graph must accept the example.
 */
void prove_model(const struct executor *executor, const struct tuning *tuning, struct model *model,
                 const struct model_input *example);

#endif
