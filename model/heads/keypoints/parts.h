/* What the files of the keypoints head share. Each layout turns a model's outputs into keypoints,
 * scores and descriptors of length 1, with the best first. */
#ifndef SACCADE_MODEL_HEADS_KEYPOINTS_PARTS_H
#define SACCADE_MODEL_HEADS_KEYPOINTS_PARTS_H

#include "model/heads/outputs.h"

enum { CELL = 8, CLASSES = CELL * CELL + 1 /* the last means "no keypoint here" */ };

/* One output: [rows][columns][depth]. */
struct grid {
    const float *values;
    int rows, columns, depth;
    double stride_x, stride_y; /* in pixels of the model's input */
};

/* In those pixels, with the first one's centre at 0. */
struct position {
    double x, y;
};

/* head.c */
bool keypoint_is_in_padding(const struct image_map *map, struct position at);
void keypoint_write(const struct image_map *map, struct position at, float *keypoint);
enum status keypoints_allocate(const struct head_call *call, size_t count, int depth,
                               struct result *result, struct error *error);

/* maps.c */
enum status keypoints_check_logits(const struct head_call *call, union head_options *settled,
                                   struct error *error);
enum status keypoints_of_maps(const struct head_call *call, struct result *result,
                              struct error *error);

/* sampling.c. Has the model compute what sample_descriptor will read. */
enum status ask_for_descriptors(const struct head_call *call, const struct grid *grid,
                                const struct position positions[], size_t count,
                                struct error *error);
void sample_descriptor(const struct grid *grid, struct position at, int64_t sampling,
                       float *descriptor);

/* points.c */
enum status keypoints_of_points(const struct head_call *call, struct result *result,
                                struct error *error);
enum status keypoints_pass_arguments(const union head_options *options,
                                     const union head_options *defaults,
                                     const struct number_specs *specs,
                                     struct engine_numbers *numbers, struct error *error);

/* gpu_plan.c */
struct keypoints_plan keypoints_make_plan(const union head_options *options,
                                          const union head_options *defaults,
                                          const struct image_map *map);
void keypoints_finish_plan(const struct head_call *call, struct result *result);

#endif
