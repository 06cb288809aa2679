/* Inflates gzip data a bounded piece at a time through zlib, since libdeflate takes only whole
 * buffers, and makes it through libdeflate. One thread at a time; no I/O. */
#ifndef SACCADE_PROTO_ARCHIVE_GZIP_H
#define SACCADE_PROTO_ARCHIVE_GZIP_H

#include "proto/archive/member.h"
#include "proto/core/buffer.h"

struct gzip_reader;

/* The second is what HTTP calls deflate. */
enum gzip_wrapper { WRAPPER_GZIP, WRAPPER_ZLIB };

enum recognition gzip_recognise(struct slice start);

/* NULL if there is no memory. */
struct gzip_reader *gzip_reader_create(enum gzip_wrapper wrapper);
/* reader may be NULL. */
void gzip_reader_destroy(struct gzip_reader *reader);

/* Goes on until the input is used up, `room` is full or a member ends. *written counts even after a
 * failure. Members may follow one another, and zeros may follow the last. */
enum status gzip_read(struct gzip_reader *reader, struct slice *input, char *out, size_t room,
                      size_t *written, struct error *error);

/* Whether all that has been written so far has passed its checksum. */
bool gzip_is_verified(const struct gzip_reader *reader);

/* Call when the input has ended and gzip_read writes nothing more. */
enum status gzip_check_complete(const struct gzip_reader *reader, struct error *error);

/* A whole compressed file on its way to `inflated`. Zeroed, with inflated's allocator set, is
 * ready. A file that grows a lot is measured first, so that a bomb takes time but no memory. */
struct gzip_file {
    struct buffer inflated;
    enum gzip_wrapper wrapper;
    bool done;

    struct gzip_reader *reader;
    size_t used_bytes, expected_bytes;
    uint64_t inflated_bytes;
    bool measured;
};

/* Inflates a little more, with the same `compressed` each time. ST_BODY_TOO_LARGE past max_bytes.
 * After ST_OUT_OF_MEMORY, and no other failure, it may be called again. */
enum status gzip_file_step(struct gzip_file *file, struct slice compressed, uint64_t max_bytes,
                           struct error *error);

/* The memory that the next gzip_file_step will ask for. */
size_t gzip_file_wanted_bytes(const struct gzip_file *file, struct slice compressed,
                              uint64_t max_bytes);

/* Leaves it ready for another file. */
void gzip_file_free(struct gzip_file *file);

/* All at once, and for speed more than size. */
enum status gzip_compress(struct slice data, enum gzip_wrapper wrapper, struct buffer *out,
                          struct error *error);

/* The most that one gzip_file_step reads, and the most that it writes. */
enum { GZIP_STEP_BYTES = 64 << 10 };

#endif
