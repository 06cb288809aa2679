/* What heads share: reading a model's outputs, and writing their own. Any thread. */
#ifndef SACCADE_MODEL_HEADS_OUTPUTS_H
#define SACCADE_MODEL_HEADS_OUTPUTS_H

#include "model/heads/head.h"

/* One of the model's outputs, and the manifest's key that chose it. */
struct head_source {
    const struct tensor *tensor;
    const char *name, *key;
};

/* The output called `name`, or the one at `position` if that is empty. */
enum status head_find_source(const struct head_call *call, const char *key, const char *name,
                             int position, struct head_source *source, struct error *error);

/* Says what the output is, what the head wanted, and which key to mend. */
void head_explain_source(const struct head_source *source, const char *key, const char *wanted,
                         struct error *error);
#define FAIL_KEY(error, source, key, wanted)                                                       \
    (head_explain_source(source, key, wanted, error), ST_BAD_MODEL)
#define FAIL_SOURCE(error, source, wanted) FAIL_KEY(error, source, (source)->key, wanted)

/* Axes of length 1 do not count: a convolutional network may end in [C, 1, 1]. */
bool head_is_vector(const struct tensor *tensor);

/* Whether a map's first two axes, and not its last two, have the proportions of the model's input.
 */
bool head_is_channels_last(const struct tensor *tensor, const struct image_map *map);

/* The values as float32, borrowed if they are already. tensor_free is due whatever the outcome. */
enum status head_read_floats(const struct head_call *call, const struct head_source *source,
                             struct tensor *floats, struct error *error);

/* Passes if the manifest has no labels, or one for each class. */
enum status head_check_labels(const struct head_call *call, const struct head_source *source,
                              int64_t classes, struct error *error);

/* Gives the result `count` outputs like these, with uninitialised data. Where the manifest has
 * labels it adds one more, for head_write_labels. */
enum status head_allocate(const struct head_call *call, const struct named_tensor *layouts,
                          int count, struct result *result, struct error *error);

/* Fills in that last output with the label of each of the int64 indices. */
enum status head_write_labels(const struct head_call *call, const struct tensor *indices,
                              struct result *result, struct error *error);

/* For matches.c's own list of them, or an empty buffer. A pair's result has its keypoints too. */
enum status head_write_matches(const struct head_call *call, const struct buffer *found,
                               struct result *result, struct error *error);

#endif
