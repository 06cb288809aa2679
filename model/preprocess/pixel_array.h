/* Whether an array is an image's pixels or a tensor that the client has prepared, and whether its
 * values are in the range that this implies. Any thread. */
#ifndef SACCADE_MODEL_PREPROCESS_PIXEL_ARRAY_H
#define SACCADE_MODEL_PREPROCESS_PIXEL_ARRAY_H

#include "model/job.h"

/* Whether the array has three axes, with the port's channels where the model has them. */
bool pixel_array_has_own_layout(const struct port *port, const struct tensor *array);

/* Whether the input's array is to be preprocessed, as an image file would be. */
bool pixel_array_is_image(const struct job *job, const struct engine_input *input);

/* Makes such an array an image, as proto/image/image.h lays them out. */
enum status pixel_array_to_image(const struct job *job, struct engine_input *input,
                                 uint64_t max_pixels, struct error *error);

/* ST_TOO_MANY_PIXELS or ST_IMAGE_TOO_SMALL, for a height and a width. */
enum status pixel_array_check_sides(const int64_t *sides, uint64_t max_pixels, struct error *error);

/* Fails with `failure` if an image of floats is plainly not in 0..1. */
enum status pixel_array_check_image(const struct job *job, const struct tensor *image,
                                    enum status failure, struct error *error);

/* For an array in its port's own layout that is no image: ST_BAD_ARRAY if it plainly holds pixels
 * that nobody has scaled. Sets *is_finite if that has shown on the way. */
enum status pixel_array_check_prepared(const struct job *job, const struct engine_input *input,
                                       bool *is_finite, struct error *error);

#endif
