/* The formats that are known only so that a refusal can name them. Any thread. */
#ifndef SACCADE_PROTO_IMAGE_OTHER_FORMATS_H
#define SACCADE_PROTO_IMAGE_OTHER_FORMATS_H

#include "proto/core/status.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct signature_bytes {
    size_t offset;
    const char *bytes;
    size_t length;
};
#define SIGNATURE(offset, bytes)                                                                   \
    { offset, bytes, sizeof(bytes) - 1 }

static inline bool has_signature(const uint8_t *data, size_t size,
                                 struct signature_bytes signature) {
    return size >= signature.offset + signature.length &&
           memcmp(data + signature.offset, signature.bytes, signature.length) == 0;
}

struct other_format {
    const char *name;   /* to follow "the file looks like"; NULL if it is not known */
    const char *remedy; /* NULL unless the list of formats would not help */
};

/* Those that begin like a format that is read: a tar, a camera's raw file and so on. */
struct other_format lookalike_format(const uint8_t *data, size_t size);

/* The rest, for a file that has no signature of a format that is read. */
struct other_format other_format(const uint8_t *data, size_t size);

/* Only its directories tell it from any other TIFF, so the decoder refuses it. */
extern const struct other_format raw_tiff_format;

/* Gives ST_UNSUPPORTED_FORMAT. */
enum status other_format_refuse(struct other_format format, struct error *error);

#endif
