/* What this installation runs on, learnt by loading it: a libtorch that is only found, and not
 * carried, may have been replaced since the build. Call it before starting threads. */
#ifndef SACCADE_RUNTIME_VERSIONS_H
#define SACCADE_RUNTIME_VERSIONS_H

#include "proto/core/status.h"

#include <stdio.h>

/* A line each for libtorch, CUDA and the kernels. No GPU is touched. Fails, having printed what it
 * could, if a library cannot be loaded. */
enum status versions_print(FILE *out, struct error *error);

#endif
