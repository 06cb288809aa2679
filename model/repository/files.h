/* A model's files: its archive, the manifest that may lie beside it, and Triton's. Any thread;
 * these block. A NULL path is the built-in model's. */
#ifndef SACCADE_MODEL_REPOSITORY_FILES_H
#define SACCADE_MODEL_REPOSITORY_FILES_H

#include "proto/core/buffer.h"

#include <limits.h>
#include <stdint.h>

struct sidecar {
    char path[PATH_MAX + 8];
    bool exists;
    struct buffer text;
    struct triton_config *triton; /* NULL if no config.pbtxt covers the model */
};

void sidecar_free(struct sidecar *sidecar);

/* Changes when any of a model's files may have, and reads only a config.pbtxt. */
uint64_t files_stamp(const char *path);

/* Reads all as they were at one moment. The fingerprint changes when a byte of any does. The
 * archive is read and limited as in archive.h. The caller frees the archive and the sidecar,
 * whatever the outcome. */
enum status files_read(const char *path, size_t room_bytes, struct buffer *archive,
                       struct sidecar *sidecar, uint64_t *fingerprint, struct error *error);

/* False too if they cannot be read. An archive of over max_memory is not the one that was loaded.
 */
bool files_have_fingerprint(const char *path, size_t max_memory, uint64_t fingerprint);

/* Explains a failure of runtime/os/file.h, for a path that should be a model's. */
enum status files_refuse_path(int failure, struct error *error);

#endif
