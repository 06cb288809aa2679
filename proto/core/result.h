/* One item's answer, and its wire formats. Any thread. */
#ifndef SACCADE_PROTO_CORE_RESULT_H
#define SACCADE_PROTO_CORE_RESULT_H

#include "proto/core/parts.h"

enum result_format { RESULT_JSON, RESULT_NPZ, RESULT_SAFETENSORS, RESULT_PNG, RESULT_FORMAT_COUNT };
#define RESULT_FORMAT_NAMES "json", "npz", "safetensors", "png"

/* Where that picture lies in the model's input: a position from its left edge is at
 * x * scale_x + left there. */
struct input_placement {
    int width, height; /* of the input, with any padding */
    double scale_x, scale_y;
    int left, top; /* negative if it was cropped */
};

/* The picture that coordinates refer to: as sent, turned upright. All zeros for other input. */
struct image_info {
    int width, height;
    int orientation;              /* the EXIF orientation that was applied */
    int frames;                   /* pages or frames in the file; said only if there are several */
    struct input_placement input; /* only for raw outputs; else all zeros */
};

struct result {
    const char *model, *version, *digest; /* borrowed */
    struct image_info image;
    struct named_tensor *outputs; /* owned, with their data */
    int output_count;
};

const char *result_format_media_type(enum result_format format);

/* Gives the result `count` zeroed outputs, in place of any that it had. */
enum status result_reserve(struct result *result, int count, struct error *error);
void result_free_outputs(struct result *result);

/* Of its outputs' values, and of the memory that holds them. */
size_t result_data_bytes(const struct result *result);
size_t result_held_bytes(const struct result *result);

/* NULL if it has no such output, for which the second gives ST_BAD_PARAMETER. */
const struct named_tensor *result_find(const struct result *result, const char *name);
enum status result_refuse_name(const struct result *result, const char *given, struct error *error);

/* Keeps the outputs in a comma-separated list. ST_BAD_PARAMETER names one that is missing. */
enum status result_select(struct result *result, const char *names, struct error *error);

/* Writes the body into empty parts, which may take over the outputs' data. Not for RESULT_PNG,
 * which only a head can draw. */
enum status result_encode(struct result *result, enum result_format format, struct parts *out,
                          struct error *error);

/* For the items of one request: whether a file had more pages or frames than the one that ran, and
 * a list of each one's field "image", or null. */
bool results_have_other_frames(const struct result *results, int count);
void results_write_images(const struct result *results, int count, struct buffer *out);

/* The fields other than outputs, as one line of ASCII JSON. */
void result_write_summary(const struct result *result, struct buffer *out);
/* The same as a Saccade-Result header. */
void result_write_header(const struct result *result, struct buffer *headers);

/* The outputs alone, as a JSON object, and room enough for that as a rule. */
void result_write_outputs(const struct result *result, struct buffer *out);
size_t result_likely_json_bytes(const struct result *result);

#endif
