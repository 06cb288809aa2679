#include "proto/archive/gzip.h"

#include "proto/core/byte_order.h"
#include "proto/core/text.h"

#include <libdeflate.h>
#include <limits.h>
#include <stdlib.h>

#define ZLIB_CONST
#include <zlib.h>

enum { GZIP_WRAPPER = 16, LENGTH_BYTES = 4, TRUSTED_RATIO = 16 };

struct gzip_reader {
    z_stream zlib;
    const char *format;
    bool between_members;
};

enum recognition gzip_recognise(struct slice start) {
    if (start.size < 3) return RECOGNISED_NOT_YET;
    return slice_starts_with(start, "\x1f\x8b\x08", 3) ? RECOGNISED_YES : RECOGNISED_NO;
}

struct gzip_reader *gzip_reader_create(enum gzip_wrapper wrapper) {
    struct gzip_reader *reader = calloc(1, sizeof *reader);
    if (!reader) return NULL;
    reader->format = wrapper == WRAPPER_GZIP ? "gzip" : "zlib";
    int window_bits = MAX_WBITS + (wrapper == WRAPPER_GZIP ? GZIP_WRAPPER : 0);
    if (inflateInit2(&reader->zlib, window_bits) == Z_OK) return reader;
    free(reader);
    return NULL;
}

void gzip_reader_destroy(struct gzip_reader *reader) {
    if (reader) inflateEnd(&reader->zlib);
    free(reader);
}

static uInt clamp(size_t bytes) {
    return bytes < UINT_MAX ? (uInt)bytes : UINT_MAX;
}

enum status gzip_read(struct gzip_reader *reader, struct slice *input, char *out, size_t room,
                      size_t *written, struct error *error) {
    z_stream *zlib = &reader->zlib;
    for (*written = 0; *written < room;) {
        if (reader->between_members) {
            while (input->size && !*input->data) slice_take(input, 1);
            if (!input->size) break;
            inflateReset(zlib);
        }
        zlib->next_in = (const Bytef *)input->data;
        zlib->avail_in = clamp(input->size);
        zlib->next_out = (Bytef *)out + *written;
        zlib->avail_out = clamp(room - *written);
        int result = inflate(zlib, Z_NO_FLUSH);
        slice_take(input, clamp(input->size) - zlib->avail_in);
        *written = (size_t)((char *)zlib->next_out - out);
        reader->between_members = result == Z_STREAM_END;
        if (result == Z_BUF_ERROR || result == Z_STREAM_END) break;
        if (result != Z_OK)
            return FAIL(error, ST_BAD_STREAM, "the %s data is damaged (%s); compress it again",
                        reader->format, zlib->msg ? zlib->msg : zError(result));
    }
    return ST_OK;
}

bool gzip_is_verified(const struct gzip_reader *reader) {
    return reader->between_members;
}

enum status gzip_check_complete(const struct gzip_reader *reader, struct error *error) {
    if (reader->between_members) return ST_OK;
    return FAIL(error, ST_BAD_STREAM, "the %s data is cut short; send all of it", reader->format);
}

/* The trailer states the last member's length, modulo 4 GiB. 0 if that is too much to trust. */
static size_t likely_bytes(struct slice compressed, uint64_t max_bytes) {
    if (compressed.size < LENGTH_BYTES) return 0;
    size_t stated = little_endian(compressed.data + compressed.size - LENGTH_BYTES, LENGTH_BYTES);
    return stated <= max_bytes && stated / TRUSTED_RATIO <= compressed.size ? stated : 0;
}

size_t gzip_file_wanted_bytes(const struct gzip_file *file, struct slice compressed,
                              uint64_t max_bytes) {
    if (file->reader) return 0;
    if (file->measured) return file->expected_bytes;
    return file->wrapper == WRAPPER_GZIP ? likely_bytes(compressed, max_bytes) : 0;
}

static enum status begin_pass(struct gzip_file *file, struct slice compressed, uint64_t max_bytes,
                              struct error *error) {
    file->expected_bytes = gzip_file_wanted_bytes(file, compressed, max_bytes);
    file->used_bytes = file->inflated_bytes = 0;
    buffer_free(&file->inflated);
    if (!buffer_reserve(&file->inflated, file->expected_bytes)) return FAIL_MEMORY(error);
    file->reader = gzip_reader_create(file->wrapper);
    return file->reader ? ST_OK : FAIL_MEMORY(error);
}

static enum status end_pass(struct gzip_file *file, struct error *error) {
    TRY(gzip_check_complete(file->reader, error));
    gzip_reader_destroy(file->reader);
    file->reader = NULL;
    file->done = file->inflated_bytes <= file->expected_bytes;
    file->expected_bytes = file->inflated_bytes;
    file->measured = true;
    return ST_OK;
}

enum status gzip_file_step(struct gzip_file *file, struct slice compressed, uint64_t max_bytes,
                           struct error *error) {
    char piece[GZIP_STEP_BYTES], limit[24];
    size_t written;
    if (!file->reader) TRY(begin_pass(file, compressed, max_bytes, error));
    slice_take(&compressed, file->used_bytes);
    struct slice input = slice_take(&compressed, GZIP_STEP_BYTES);
    size_t offered = input.size;
    TRY(gzip_read(file->reader, &input, piece, sizeof piece, &written, error));
    file->used_bytes += offered - input.size;
    file->inflated_bytes += written;
    if (file->inflated_bytes > max_bytes)
        return FAIL(error, ST_BODY_TOO_LARGE,
                    "decompressed, the file is over the limit of %s; send a smaller one or raise "
                    "--max-body",
                    text_from_bytes(max_bytes, limit));
    if (file->inflated_bytes <= file->expected_bytes)
        buffer_append(&file->inflated, piece, written);
    return offered || written ? ST_OK : end_pass(file, error);
}

void gzip_file_free(struct gzip_file *file) {
    gzip_reader_destroy(file->reader);
    buffer_free(&file->inflated);
    *file = (struct gzip_file){.inflated = file->inflated};
}

enum status gzip_compress(struct slice data, enum gzip_wrapper wrapper, struct buffer *out,
                          struct error *error) {
    enum { FASTEST_LEVEL = 1 };
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(FASTEST_LEVEL);
    if (!compressor) return FAIL_MEMORY(error);
    /* Of the two wrappers, gzip's is the longer. */
    size_t room = libdeflate_gzip_compress_bound(compressor, data.size);
    char *to = buffer_reserve(out, room);
    if (to)
        out->size += wrapper == WRAPPER_GZIP
                         ? libdeflate_gzip_compress(compressor, data.data, data.size, to, room)
                         : libdeflate_zlib_compress(compressor, data.data, data.size, to, room);
    libdeflate_free_compressor(compressor);
    return to ? ST_OK : FAIL_MEMORY(error);
}
