/* Image files to pixels. Any thread. */
#ifndef SACCADE_PROTO_IMAGE_DECODE_H
#define SACCADE_PROTO_IMAGE_DECODE_H

#include "proto/core/progress.h"
#include "proto/image/image.h"
#include "proto/image/tiff_pages.h"

/* Lets a JPEG be decoded at a fraction of its size. Other formats ignore it. */
struct reduction {
    /* 1, 2, 4 or 8, given the size as stored and the EXIF orientation. */
    int (*divisor)(const void *context, int width, int height, int orientation);
    const void *context;
    bool gray; /* one that is reduced may give its luminance alone */
};

/* An image that is not in memory yet. */
struct row_source {
    /* Fills `rows` with the next ones, from the top. A failure is in the decode's error. */
    enum status (*read)(void *context, const struct tensor *rows);
    void *context;
};

struct decoded_image;

/* What is to become of the pixels. */
struct decode_use {
    /* Refuses a size, as stored, that would be refused once it was decoded. */
    enum status (*check_size)(void *context, int width, int height, struct error *error);
    /* Offered an image with no data yet, by the decoders that work row by row. It either replaces
     * that with a smaller one and sets scaled_from, or reads nothing. */
    enum status (*scale)(void *context, struct row_source rows, struct decoded_image *decoded,
                         struct error *error);
    void *context;
};

struct decode_request {
    const uint8_t *data;
    size_t size;
    uint64_t max_pixels;
    struct allocator *allocator;
    const struct reduction *reduction; /* NULL for the full size */
    struct decode_progress progress;   /* zeroed if nothing can end it */
    int channels;                      /* that the model takes, or 0 if that is not known */
    size_t *reserved_bytes;            /* decode_image's own */
    const struct decode_use *use;      /* NULL if it is not known */
    struct tiff_page page;             /* zeroed for the first */
};

/* Each pixel of a reduced image stands for a square of divisor x divisor in the file, and those of
 * its last row and column for what is left over. Zeroed for an image that is not reduced. */
struct reduced_from {
    int width, height, divisor;
};

struct decoded_image {
    struct tensor image; /* as stored: gray or RGB without alpha, or the model's bands */
    int orientation;     /* EXIF's, 1 to 8 */
    int frames;          /* pages or frames in the file, of which this is the first */
    struct reduced_from full;
    /* If the request's use has turned and scaled the image: its upright size before. Otherwise 0.
     */
    struct scaled_from {
        int width, height;
    } scaled_from;
    bool fills_file; /* known to, so that no other image can follow it */
};

/* The caller frees decoded->image whatever the outcome. */
typedef enum status decode_fn(const struct decode_request *request, struct decoded_image *decoded,
                              struct error *error);

/* Knows the format by its first bytes; ST_UNSUPPORTED_FORMAT says what else it seems to be. */
decode_fn decode_image;

/* True if it starts with an image's signature, which outweighs any other that lies further in. */
bool decode_knows_first_bytes(const uint8_t *data, size_t size);

/* The decoders in codecs/ are modules, opened at the first image that needs one. Their libraries
 * would slow every start, and would load the system's C++ runtime before libtorch could load its
 * own, newer one. This layer does no I/O, so another sets the opener, before any thread starts. It
 * gives ST_TOO_MANY_CONNECTIONS if it has no file descriptor. */
typedef enum status decode_opener(const char *file, const char *symbol, const void **table,
                                  struct error *error);
void decode_set_opener(decode_opener *opener);

/* True while the calling thread runs one of them. */
bool decode_is_in_module(void);

#endif
