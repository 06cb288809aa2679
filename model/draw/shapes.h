/* What the boxes head may know of an object beside its upright box. Any thread. */
#ifndef SACCADE_MODEL_DRAW_SHAPES_H
#define SACCADE_MODEL_DRAW_SHAPES_H

#include "model/draw/canvas.h"
#include "proto/core/slice.h"

/* Returns how many pixels it has. */
int64_t draw_run_lengths(const struct tensor *canvas, struct slice text, struct ink ink);

/* Its centre, width, height and angle. Returns its highest corner. */
struct point draw_oriented_box(const struct tensor *canvas, const float box[5], struct ink ink);

/* keypoints is [K, 2]. scores may be NULL. */
void draw_pose(const struct tensor *canvas, const struct tensor *keypoints, const float *scores,
               struct ink ink);

#endif
