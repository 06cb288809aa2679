/* Inputs to try a model on, since TorchScript keeps none. Worker thread. */
#ifndef SACCADE_MODEL_EXAMPLE_H
#define SACCADE_MODEL_EXAMPLE_H

#include "model/executor.h"

/* Seeded noise, as an image or else as channels-first floats. The caller frees the tensor. */
enum status example_make(const struct model *model, struct image_size size,
                         struct allocator *allocator, struct model_input *input,
                         struct error *error);

/* Takes noise through the model and its head, and fails in the words that a client would get. */
enum status example_rehearse(const struct executor *executor, struct model *model,
                             struct image_size size, struct error *error);

/* Finds a size that the model accepts, or gives 0x0. It fails only if the model cannot run what its
 * manifest promises. */
enum status example_find(const struct executor *executor, struct model *model,
                         struct image_size *size, struct error *error);

#endif
