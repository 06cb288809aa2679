/* Reads the files that torch.export.save writes, from PyTorch 2.10 on. */
#ifndef SACCADE_RUNTIME_GRAPH_EXPORT_EXPORT_H
#define SACCADE_RUNTIME_GRAPH_EXPORT_EXPORT_H

#include "runtime/graph/program.h"

/* Whether it is an archive of exported programs, of any age, with no compiled model. */
bool export_recognise(const struct model_file *file);

/* Weights that are not compressed are borrowed from the file's bytes. */
program_reader export_read;

#endif
