/* A job's image file to pixels, or to a picture that a GPU is to decode. Codec threads. */
#ifndef SACCADE_MODEL_PREPROCESS_IMAGE_FILE_H
#define SACCADE_MODEL_PREPROCESS_IMAGE_FILE_H

#include "model/job.h"

struct image_file {
    struct decoded_image decoded; /* whose image has no data if it is the job's gpu_picture */
    struct tensor whole;          /* for format=png, if that one is reduced */
};

/* The name is that of its input, or empty. The caller frees both tensors whatever the outcome. It
 * may take the job's body. */
enum status image_file_read(struct job *job, const char *name, struct slice file,
                            uint64_t max_pixels, struct image_file *image);

/* What the job asks of that image. The caller adds the channels, and any place for a copy. */
struct picture_request image_file_request(struct job *job, const struct decoded_image *decoded,
                                          uint64_t max_pixels);

#endif
