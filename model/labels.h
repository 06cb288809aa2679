/* The names of a model's classes, from its manifest. */
#ifndef SACCADE_MODEL_LABELS_H
#define SACCADE_MODEL_LABELS_H

#include "proto/status.h"

struct cJSON;

enum { LABEL_MAX_BYTES = 1024 };

/* Zeroed is none. */
struct labels {
    char **names;
    int count;
};

/* Reads a list of strings. labels_free is due whatever the outcome. */
enum status labels_read(const struct cJSON *list, struct labels *labels, struct error *error);
void labels_free(struct labels *labels);

#endif
