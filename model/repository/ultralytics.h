/* What Ultralytics' exporter writes into a file: the extra file config.txt in TorchScript, or the
 * metadata in ONNX. None of it is needed, so what cannot be read is taken to be absent. One thread
 * at a time. */
#ifndef SACCADE_MODEL_REPOSITORY_ULTRALYTICS_H
#define SACCADE_MODEL_REPOSITORY_ULTRALYTICS_H

#include "model/repository/manifest.h"
#include "proto/core/slice.h"

#include <cJSON.h>

/* For cJSON_Delete. NULL if there is none, which the others accept. */
cJSON *ultralytics_read(struct slice file);

struct yolo_hints ultralytics_hints(const cJSON *metadata);

/* The manifest that gives what Ultralytics' predict does, or nothing if the metadata does not tell.
 */
void ultralytics_write_manifest(const cJSON *metadata, struct buffer *out);

/* The parameter "metadata" that its Triton client reads, for free. NULL on the same terms. */
char *ultralytics_describe(const cJSON *metadata);

#endif
