/* From a detector's coordinates to those of the image as sent. Any thread. */
#ifndef SACCADE_MODEL_HEADS_BOXES_PLACEMENT_H
#define SACCADE_MODEL_HEADS_BOXES_PLACEMENT_H

#include "model/heads/boxes/detections.h"

struct placement {
    const struct image_map *map;
    double unit_x, unit_y; /* of the model's coordinates, in pixels of its input */
    bool clips;
};

struct placement placement_make(const struct image_map *map, const struct boxes_options *options);

void place_point(const struct placement *placement, float x, float y, float placed[2]);
struct box place_box(const struct placement *placement, struct box box);
struct oriented_box place_oriented_box(const struct placement *placement, struct oriented_box box);

/* The smallest upright box that holds it. */
struct box oriented_box_bounds(struct oriented_box box);

#endif
