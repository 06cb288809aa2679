/* The sections of a manifest that are about the model's input. For manifest.c. */
#ifndef SACCADE_MODEL_REPOSITORY_MANIFEST_INPUT_H
#define SACCADE_MODEL_REPOSITORY_MANIFEST_INPUT_H

#include "model/repository/manifest.h"

typedef enum status section_fn(const struct cJSON *section, struct manifest *manifest,
                               struct error *error);

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* "input": how an image becomes a tensor. The head must be known. */
section_fn manifest_read_picture;
/* "inputs": names, types and shapes. */
section_fn manifest_read_inputs;

#endif
