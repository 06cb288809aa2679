/* Where the picture that a model saw lies in the image as sent. */
#ifndef SACCADE_MODEL_PREPROCESS_IMAGE_MAP_H
#define SACCADE_MODEL_PREPROCESS_IMAGE_MAP_H

/* For an input that is no picture, the scales are 1 and the rest is 0. */
struct image_map {
    int width, height;           /* as sent, turned upright */
    int seen_width, seen_height; /* of the model's input, with any padding */
    double scale_x, scale_y;     /* pixels as sent, for each pixel that the model saw */
    int left, top; /* the scaled image's corner in the model's input; negative if it was cropped */
};

/* These take positions measured from the picture's edge, so a pixel's centre is at x + 0.5. */
static inline double image_map_x(const struct image_map *map, double seen_x) {
    return (seen_x - map->left) * map->scale_x;
}

static inline double image_map_y(const struct image_map *map, double seen_y) {
    return (seen_y - map->top) * map->scale_y;
}

#endif
