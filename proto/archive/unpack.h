/* From a request's body to the whole, decompressed files in it: the body may be gzipped, may be a
 * tar, a multipart form or images one after another, and each file may be gzipped too. The files
 * are the same however the bytes are split. One thread at a time; no I/O. */
#ifndef SACCADE_PROTO_ARCHIVE_UNPACK_H
#define SACCADE_PROTO_ARCHIVE_UNPACK_H

#include "proto/archive/multipart.h"
#include "proto/core/buffer.h"
#include "proto/image/frame.h"
#include "proto/image/sequence.h"

struct unpack_options {
    struct allocator *allocator; /* for the files */
    uint64_t max_file_bytes;
    uint64_t body_bytes;                     /* as claimed, or 0 */
    char boundary[MULTIPART_BOUNDARY_BYTES]; /* as declared, or "" */
    bool is_opaque; /* a plain body stays as it was sent, whatever its bytes */
};

/* Images one after another are a file until the second begins. */
enum body_kind { BODY_UNKNOWN_YET, BODY_FILE, BODY_GZIP, BODY_TAR, BODY_MULTIPART, BODY_IMAGES };

/* A file's bytes, or why it has none. The holder frees it with unpacked_file_free. */
struct unpacked_file {
    char *name;
    struct buffer bytes;
    struct error error;
    struct frame frame;
};

enum unpack_step {
    UNPACK_WORKED,       /* a short while; call again */
    UNPACK_FILE,         /* the caller now holds one */
    UNPACK_NEEDS_INPUT,  /* all of it has been used */
    UNPACK_NEEDS_MEMORY, /* nothing is lost: call again later, or after unpacker_fail_file */
    UNPACK_NEEDS_ROOM,   /* likewise, after unpacker_limit_file has allowed more */
    UNPACK_ENDED,        /* the error says how: ST_OK if the body was whole */
};

struct unpacker;

/* From the first bytes; `is_all` if no more will come. It never needs over 4 KiB. */
enum body_kind unpack_recognise(struct slice start, bool is_all, const char *boundary);

/* ST_BODY_TOO_LARGE if `bytes` is over the limit. `what` is "body" or "file". */
enum status unpack_check_size(const char *what, uint64_t bytes, uint64_t max_bytes,
                              struct error *error);

/* The claim of a plain body that begins so, or 0 if it is over max_bytes and may be of many images.
 */
uint64_t unpack_claim_of_file(const struct unpack_options *options, struct slice start,
                              uint64_t max_bytes);

/* Adds a piece to a file whose size is claimed, or 0. False, with nothing lost, for lack of memory.
 */
bool unpack_gather(struct buffer *file, struct slice piece, uint64_t claimed_bytes);

/* For a body that unpack_recognise calls gzip, tar or multipart. NULL if there is no memory. */
struct unpacker *unpacker_create(const struct unpack_options *options, enum body_kind kind);
/* For a plain body: takes over `start`, what has been gathered of it, unless it returns NULL.
 * `watch` has seen that. */
struct unpacker *unpacker_resume_file(const struct unpack_options *options, struct buffer *start,
                                      const struct image_sequence *watch);
/* unpacker may be NULL. */
void unpacker_destroy(struct unpacker *unpacker);

/* Starts at the body's first byte. `is_last` if no input follows this. */
enum unpack_step unpacker_step(struct unpacker *unpacker, struct slice *input, bool is_last,
                               struct unpacked_file *file, struct error *error);

/* True once the body is known to be a tar, a form or several images. A body that is not yields one
 * file. */
bool unpacker_is_stream(const struct unpacker *unpacker);

/* True while it is taken for one file. */
bool unpacker_is_one_file(const struct unpacker *unpacker);

/* The most memory that the file being gathered may take. There is no limit at first. */
void unpacker_limit_file(struct unpacker *unpacker, size_t room_bytes);

/* The first file that may be wrong, because the body has ended as bad_stream before the gzip around
 * that file was verified. UINT64_MAX if there is none. */
uint64_t unpacker_first_doubtful(const struct unpacker *unpacker);

/* What the file that is being gathered holds so far. */
size_t unpacker_held_bytes(const struct unpacker *unpacker);

/* Gives up on the file that needs memory, which will carry this error. */
void unpacker_fail_file(struct unpacker *unpacker, const struct error *error);

void unpacked_file_free(struct unpacked_file *file);

#endif
