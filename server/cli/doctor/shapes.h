/* The input that doctor's --shape asks for. Any thread. */
#ifndef SACCADE_SERVER_CLI_DOCTOR_SHAPES_H
#define SACCADE_SERVER_CLI_DOCTOR_SHAPES_H

#include "model/model.h"
#include "model/preprocess/input.h"

/* Zeroed asks for the model's own example. */
struct shapes {
    struct image_size image;                       /* as it is sent; 0x0 if none was given */
    struct named_tensor arrays[ENGINE_MAX_INPUTS]; /* with no data; the main input needs no name */
    int count;
};

/* Takes "256,8,8,8", "NAME=256,8,8,8" or "640x480". Fails with ST_BAD_SETTING. */
enum status shapes_add(struct shapes *shapes, const char *text, struct error *error);

/* Noise of those shapes, and of the example's for the other inputs. The caller frees the input
 * whatever the outcome. */
enum status shapes_make_input(const struct shapes *shapes, const struct model *model,
                              struct allocator *allocator, struct model_input *input,
                              struct error *error);

#endif
