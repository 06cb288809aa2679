/* Reads a model's files, and gives each device its copy of the network. For the device's worker.
 * model_unload is due whatever the outcome. */
#ifndef SACCADE_MODEL_LOAD_NETWORK_H
#define SACCADE_MODEL_LOAD_NETWORK_H

#include "model/model.h"

/* Reads the manifest and loads the CPU's copy, unless its file is over room_bytes. The caller frees
 * the archive, which keeps the file's bytes so that every replica is of the same file. */
enum status model_load(struct model *model, const struct engine *engine, size_t room_bytes,
                       struct buffer *archive, struct error *error);
enum status model_replicate(struct model *model, int index, const struct engine *engine,
                            const struct buffer *archive, struct error *error);
void model_unload(struct model *model, int index, const struct engine *engine);

#endif
