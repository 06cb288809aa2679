/* A model's folder in Triton's layout: NAME/config.pbtxt, its label files and NAME/VERSION/FILE.
 * Any thread; these block. */
#ifndef SACCADE_MODEL_REPOSITORY_TRITON_FOLDER_H
#define SACCADE_MODEL_REPOSITORY_TRITON_FOLDER_H

#include "model/repository/triton/config.h"

#include <limits.h>

enum { VERSION_MAX_DIGITS = 19 };

struct version_place {
    char folder[PATH_MAX]; /* the model's */
    char name[NAME_MAX + 1], version[VERSION_MAX_DIGITS + 1];
};

bool is_version_name(const char *name);

/* False unless the file lies in NAME/VERSION. */
bool triton_locate(const char *file, struct version_place *place);

bool triton_has_config(const char *folder);

/* Without its labels. *config is NULL if there is none, and after a failure. */
enum status triton_read_config(const char *folder, struct triton_config **config,
                               struct error *error);

/* The same for the config that covers a model's file, with its labels. *fingerprint is changed by
 * every byte that is read. */
enum status triton_read(const char *file, struct triton_config **config, uint64_t *fingerprint,
                        struct error *error);

/* Changes when any file that triton_read reads may have. */
uint64_t triton_stamp(const char *file, uint64_t seed);

#endif
