/* The libraries that are built with the daemon and lie beside it. They are never closed. */
#ifndef SACCADE_RUNTIME_MODULE_H
#define SACCADE_RUNTIME_MODULE_H

#include "proto/status.h"

#include <stdbool.h>

#define MODULE_EXPORT __attribute__((visibility("default")))

bool module_exists(const char *file);

/* Finds the one table that the module exports. */
enum status module_open(const char *file, const char *symbol, const void **table,
                        struct error *error);

#endif
