/* One item, as the model is given it. Any thread. */
#ifndef SACCADE_MODEL_PREPROCESS_INPUT_H
#define SACCADE_MODEL_PREPROCESS_INPUT_H

#include "model/preprocess/image_map.h"
#include "proto/core/buffer.h"
#include "runtime/engine_io.h"

/* Zeroed is empty. */
struct model_input {
    struct engine_inputs tensors; /* with no batch axis */
    bool finite;                  /* Winograd would spread a NaN over a whole tile */
};

/* The next tensor's place, named after the spec. There must be room. */
struct engine_input *input_add(struct model_input *input, const struct input_spec *spec);
void input_free(struct model_input *input);

/* Whether any of its tensors is a view of other memory. */
bool input_borrows(const struct model_input *input);

/* As strcmp does, in the order of engine_inputs. */
int input_order(int slot, const char *name, int other_slot, const char *other_name);

/* Of its largest tensor, and at least 1. An array's first axis is taken for its channels. */
uint64_t input_pixels(const struct model_input *input);

/* A hash of which tensors there are, and of their ranks. Another kind may take another path through
 * the model. */
uint64_t input_kind(const struct model_input *input);

/* The map of a picture that is seen as it was sent: the first image or array of three axes. */
struct image_map input_plain_map(const struct model_input *input);

/* Such as "the 640x480 RGB image" or "the array float32[5, 9, 9]". */
void input_describe(const struct engine_input *input, struct buffer *out);
/* All of them, by name if there are several. */
void inputs_describe(const struct engine_inputs *inputs, struct buffer *out);

#endif
