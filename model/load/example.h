/* Inputs to try a model on, since its file keeps none. Worker thread. */
#ifndef SACCADE_MODEL_LOAD_EXAMPLE_H
#define SACCADE_MODEL_LOAD_EXAMPLE_H

#include "model/execute/executor.h"

/* Seeded noise for each required input; those that are pictures get the size. The caller frees the
 * input whatever the outcome. Where an input's shape is unknown, it is guessed. */
enum status example_make(const struct model *model, struct image_size size,
                         struct allocator *allocator, struct model_input *input,
                         struct error *error);

/* What the model sees of an image that is sent at this size. */
struct image_size example_seen_size(const struct model *model, struct image_size sent);

/* Takes noise through the model and its head, and fails in the words that a client would get. */
enum status example_dry_run(const struct executor *executor, struct model *model,
                            struct image_size size, struct error *error);

/* Looks for an input that the model accepts, and sets its example and outputs. It fails only if the
 * model cannot run what its manifest promises; otherwise error says why there is no example. */
enum status example_find(const struct executor *executor, struct model *model, struct error *error);

/* The search runs the model alone, since a head cannot read it before it is settled. This sets the
 * outputs to what the head makes of the example. */
enum status example_renew_outputs(const struct executor *executor, struct model *model,
                                  struct error *error);

/* The layouts of the outputs for an input as unlike the example as the model allows, or none if
 * that would not show which lengths are fixed. Fails only with ST_DEVICE_LOST. The caller frees
 * them. */
enum status example_contrast(const struct executor *executor, struct model *model,
                             struct result *outputs, struct error *error);

#endif
