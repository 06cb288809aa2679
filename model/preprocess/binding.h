/* Matches what a request holds to the inputs that a model takes. Any thread. */
#ifndef SACCADE_MODEL_PREPROCESS_BINDING_H
#define SACCADE_MODEL_PREPROCESS_BINDING_H

#include "model/preprocess/input.h"
#include "model/signature.h"

/* Moves the tensors into an empty input, by name. A lone one needs no name, and np.savez's arr_0,
 * arr_1... go by position. Those that are for the model's numbers are read and left where they are,
 * and take the place of any that the input has already. After a failure, each is still in one place
 * or the other. */
enum status bind_inputs(const struct signature *signature, struct named_tensor *given, int count,
                        struct model_input *input, struct error *error);

#endif
