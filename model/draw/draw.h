/* Each head's result, drawn on a canvas of the image as sent. A drawing shows those outputs that
 * the result still has, and fails with ST_BAD_PARAMETER if it lacks one that it needs. Any thread.
 */
#ifndef SACCADE_MODEL_DRAW_DRAW_H
#define SACCADE_MODEL_DRAW_DRAW_H

#include "proto/core/result.h"

typedef enum status draw_fn(const struct tensor *canvas, const struct result *result,
                            struct error *error);

draw_fn draw_keypoints, draw_classes, draw_embedding, draw_boxes, draw_mask;

#endif
