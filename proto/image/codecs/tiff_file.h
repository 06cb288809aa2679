/* A TIFF in memory, opened with libtiff, whose complaints become errors. One thread for each. */
#ifndef SACCADE_PROTO_IMAGE_CODECS_TIFF_FILE_H
#define SACCADE_PROTO_IMAGE_CODECS_TIFF_FILE_H

#include "proto/image/decode.h"
#include "proto/image/tiff_pages.h"

#include <tiffio.h>

struct tiff_file {
    TIFF *tiff;
    const struct decode_request *request;
    uint64_t position;
    bool cut_short, unsupported;
    char complaint[200]; /* the first since it was opened */
};

/* At that page. On success the caller closes file->tiff, and until then must not move file. */
enum status tiff_file_open(struct tiff_file *file, const struct decode_request *request,
                           struct tiff_page page, struct error *error);

/* Refuses strips or tiles that would take far longer than their pixels explain. Each decodes to at
 * most block_bytes. */
enum status tiff_file_check_blocks(const struct tiff_file *file, uint64_t block_bytes,
                                   struct error *error);

/* Judges a read of pixels. Some codecs only warn of damage, and go on by inventing pixels. */
enum status tiff_file_check(const struct tiff_file *file, bool succeeded, struct error *error);

#endif
