/* A request's body as whole, decompressed files. It pauses the connection while its owner asks for
 * none. Loop thread only: parsing and inflating run in short turns on libuv's pool. */
#ifndef SACCADE_SERVER_REQUEST_STREAM_UPLOAD_H
#define SACCADE_SERVER_REQUEST_STREAM_UPLOAD_H

#include "proto/archive/unpack.h"
#include "server/http/connection.h"

enum upload_state {
    UPLOAD_PENDING,      /* ask again after upload_add, upload_end or on_change */
    UPLOAD_FILE,         /* the caller now holds one */
    UPLOAD_NEEDS_MEMORY, /* asking again tries again, unless upload_refuse_memory comes first */
    UPLOAD_ENDED, /* the error says how; a body that is no stream ends with its file instead */
};

struct upload;

/* An opaque body is given out as one file, just as it was sent. Fails with ST_UNSUPPORTED_FORMAT
 * for a Content-Encoding other than gzip or, if it is opaque, deflate. The files are gathered in
 * memory from `allocator`. */
enum status upload_create(struct connection *connection, const struct http_request *request,
                          bool is_opaque, struct allocator *allocator, struct upload **upload,
                          struct error *error);
/* At any time; no callback follows. upload may be NULL. */
void upload_destroy(struct upload *upload);

/* on_change is called after each turn on the pool. */
void upload_watch(struct upload *upload, void (*on_change)(void *context), void *context);

/* From the connection's lend_room, on_data and on_end. */
uv_buf_t upload_lend_room(const struct upload *upload);
void upload_add(struct upload *upload, struct slice data);
void upload_end(struct upload *upload, const struct error *outcome);

/* While the caller holds anything, the upload gathers only what fits beside it in one window. */
enum upload_state upload_next(struct upload *upload, size_t callers_bytes,
                              struct unpacked_file *file, struct error *error);

/* True from before the first file of a tar, a form or several images is given out. */
bool upload_is_stream(const struct upload *upload);

/* The memory that a body which is one file will take, as far as is known. 0 until it is known to be
 * one. */
size_t upload_lone_bytes(const struct upload *upload);

/* True if an image is whole and the body goes on, so that it may yet be a stream. */
bool upload_is_between_images(const struct upload *upload);

/* True once the client has sent all that it will. */
bool upload_has_arrived(const struct upload *upload);

/* The memory of the files that it has not given out, as of its last turn. */
size_t upload_held_bytes(const struct upload *upload);

/* After a stream's UPLOAD_ENDED: see unpacker_first_doubtful. */
uint64_t upload_first_doubtful(const struct upload *upload);

/* After UPLOAD_NEEDS_MEMORY: makes that file an error. */
void upload_refuse_memory(struct upload *upload);

#endif
