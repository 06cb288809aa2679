/* Two images side by side, with a line for each match. Any thread. */
#ifndef SACCADE_MODEL_DRAW_PAIR_H
#define SACCADE_MODEL_DRAW_PAIR_H

#include "proto/core/result.h"

/* The pictures are RGB bytes. The caller frees the canvas whatever the outcome. */
enum status draw_pair(const struct tensor pictures[2], const struct result *result,
                      struct allocator *allocator, struct tensor *canvas, struct error *error);

#endif
