/* What the decoders share. Any thread. */
#ifndef SACCADE_PROTO_IMAGE_DECODER_H
#define SACCADE_PROTO_IMAGE_DECODER_H

#include "proto/image/decode.h"

/* format is a string literal, such as "PNG". */
#define FAIL_CUT_SHORT(error, format)                                                              \
    FAIL(error, ST_BAD_IMAGE,                                                                      \
         "the " format " is cut short; send the whole file (with curl, --data-binary, not -d)")
#define FAIL_DAMAGED(error, format, cause)                                                         \
    FAIL(error, ST_BAD_IMAGE, "the " format " is damaged (%s); check the file", cause)

decode_fn decode_bmp;
decode_fn decode_jpeg;
decode_fn decode_png;
decode_fn decode_pnm; /* only for what pnm_recognise accepts */

/* For the start of a file that begins with BM: its bytes, or 0 if that does not show them. */
uint64_t bmp_measure(const uint8_t *data, size_t size);

bool pnm_recognise(const uint8_t *data, size_t size);
/* For the start of what it accepts: the whole image's bytes, or 0 if that does not show them. */
uint64_t pnm_measure(const uint8_t *data, size_t size);

/* What each file in codecs/ exports, as the module libsaccade_NAME.so. */
struct decoder_module {
    decode_fn *decode;
};
#define EXPORT_DECODER(function)                                                                   \
    __attribute__((visibility("default"))) const struct decoder_module saccade_decoder = {function}

/* Refuses an image that is empty, is past the request's limit, or is of no use to the request. */
enum status decoder_check_size(const struct decode_request *request, uint64_t width,
                               uint64_t height, struct error *error);

/* For decoded->image, an image_layout whose size has been checked: reads all its rows, into its own
 * memory or for the request's use to scale. */
enum status decoder_read_rows(const struct decode_request *request, struct row_source rows,
                              struct decoded_image *decoded, struct error *error);

/* Gives the whole image's image_layout its memory, if decoder_check_size passes it. */
enum status decoder_allocate(const struct decode_request *request, struct tensor *image,
                             struct error *error);

/* Counts what a library is about to take by itself against the allocator's limit, until the decoder
 * returns. */
enum status decoder_reserve(const struct decode_request *request, uint64_t bytes,
                            struct error *error);

/* Call it every few milliseconds of work, and return its failure. */
static inline enum status decoder_progress(const struct decode_request *request,
                                           struct error *error) {
    return progress_report(request->progress, error);
}

/* For formats that may leave part of an image blank, which lets a few bytes ask for any size. Call
 * it before decoder_allocate. */
enum status decoder_check_painted(const struct decode_request *request, const struct tensor *image,
                                  uint64_t painted_pixels, struct error *error);

/* Sample `index` of a row whose samples have 1 to 16 bits and are packed from the top bit down. */
static inline unsigned packed_sample(const uint8_t *row, size_t index, unsigned bits) {
    size_t end = (index + 1) * bits;
    unsigned window = 0;
    for (size_t byte = index * bits / 8; byte < (end + 7) / 8; byte++)
        window = window << 8 | row[byte];
    return window >> (-end & 7) & ((1U << bits) - 1);
}

/* Stores value, where `white` is full scale, in a uint8 or a float32 image. */
static inline void store_scaled(const struct tensor *image, size_t index, uint32_t value,
                                uint32_t white) {
    if (image->dtype == DT_UINT8)
        ((uint8_t *)image->data)[index] = (uint8_t)((value * 255 + white / 2) / white);
    else
        ((float *)image->data)[index] = (float)value / (float)white;
}

struct palette {
    uint8_t colors[256][3];
};

/* Replaces one channel of indices with their colours: gray, if the whole palette is. */
enum status apply_palette(struct tensor *image, const struct palette *palette,
                          struct allocator *allocator, struct error *error);

/* Turns four channels into RGB, in place. The inks are inverted: paper is full scale. */
void mix_inks(struct tensor *image);

/* Drops the last channel, which was multiplied into the others, in place. Where it is 0, Pillow
 * makes a TIFF black and leaves a HEIC as it is. */
enum clear_pixels { CLEAR_IS_BLACK, CLEAR_IS_KEPT };
void divide_by_alpha(struct tensor *image, enum clear_pixels clear);

#endif
