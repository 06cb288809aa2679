#include "model/heads/boxes/placement.h"

#include <math.h>

#define ROUNDED_SCALES 0.02 /* by which a letterbox's whole pixels may leave its scales unlike */

/* Ultralytics clips upright boxes and keypoints to the image, and transformers does not. */
struct placement placement_make(const struct image_map *map, const struct boxes_options *options) {
    bool are_fractions = options->coordinates == COORDINATES_FRACTIONS && map->seen_width;
    return (struct placement){
        map, are_fractions ? map->seen_width : 1, are_fractions ? map->seen_height : 1,
        map->width && options->layout != BOX_LAYOUT_DETR && options->task != TASK_ORIENTED};
}

void place_point(const struct placement *placement, float x, float y, float placed[2]) {
    const struct image_map *map = placement->map;
    double across = image_map_x(map, x * placement->unit_x);
    double down = image_map_y(map, y * placement->unit_y);
    placed[0] = (float)(placement->clips ? fmin(fmax(across, 0), map->width) : across);
    placed[1] = (float)(placement->clips ? fmin(fmax(down, 0), map->height) : down);
}

struct box place_box(const struct placement *placement, struct box box) {
    float start[2], end[2];
    place_point(placement, box.x0, box.y0, start);
    place_point(placement, box.x1, box.y1, end);
    return (struct box){start[0], start[1], end[0], end[1]};
}

struct oriented_box place_oriented_box(const struct placement *placement, struct oriented_box box) {
    double scale_x = placement->map->scale_x, scale_y = placement->map->scale_y;
    double width = box.width * placement->unit_x, height = box.height * placement->unit_y;
    float centre[2];
    place_point(placement, box.x, box.y, centre);
    if (fabs(scale_x / scale_y - 1) < ROUNDED_SCALES)
        return (struct oriented_box){centre[0], centre[1], (float)(width * scale_x),
                                     (float)(height * scale_y), box.angle};
    /* A stretch makes it a parallelogram. This has the same area, and the same first side. */
    double x = cos((double)box.angle) * scale_x, y = sin((double)box.angle) * scale_y;
    return (struct oriented_box){centre[0], centre[1], (float)(width * hypot(x, y)),
                                 (float)(height * scale_x * scale_y / hypot(x, y)),
                                 (float)atan2(y, x)};
}

struct box oriented_box_bounds(struct oriented_box box) {
    float cosine = cosf(box.angle), sine = sinf(box.angle);
    float reach_x = (fabsf(box.width * cosine) + fabsf(box.height * sine)) / 2;
    float reach_y = (fabsf(box.width * sine) + fabsf(box.height * cosine)) / 2;
    return (struct box){box.x - reach_x, box.y - reach_y, box.x + reach_x, box.y + reach_y};
}
