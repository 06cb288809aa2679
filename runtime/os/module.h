/* The libraries that are built with the daemon and lie beside its real file, to which an installed
 * command is a link. They are never closed. */
#ifndef SACCADE_RUNTIME_OS_MODULE_H
#define SACCADE_RUNTIME_OS_MODULE_H

#include "proto/core/status.h"

#include <stdbool.h>

#define MODULE_EXPORT __attribute__((visibility("default")))

#define TORCH_MODULE "libsaccade_torch.so"
#define CUDA_MODULE "libsaccade_cuda.so"

bool module_exists(const char *file);

/* Finds the one table that the module exports, or a symbol of a library that it links. */
enum status module_open(const char *file, const char *symbol, const void **table,
                        struct error *error);

#endif
