/* The names of a model's classes, from its manifest or a file of them. */
#ifndef SACCADE_MODEL_REPOSITORY_LABELS_H
#define SACCADE_MODEL_REPOSITORY_LABELS_H

#include "proto/core/status.h"

#include <stddef.h>

struct cJSON;

enum { LABEL_MAX_BYTES = 1024, LABELS_MAX_LINES = 1 << 20 };

/* Zeroed is none. */
struct labels {
    char **names;
    int count;
};

/* After each, labels_free is due whatever the outcome. */

/* Reads a list of strings. */
enum status labels_read(const struct cJSON *list, struct labels *labels, struct error *error);
/* Reads one from each line, blank or not, of UTF-8 or of UTF-16 that has a byte-order mark. */
enum status labels_read_lines(const char *text, size_t size, struct labels *labels,
                              struct error *error);
enum status labels_copy(const struct labels *from, struct labels *labels, struct error *error);
void labels_free(struct labels *labels);

#endif
