/* A request's body as whole, decompressed files. It pauses the client while its owner asks for
 * none. Loop thread only: parsing and inflating run in short turns on libuv's pool. */
#ifndef SACCADE_SERVER_REQUEST_UPLOAD_H
#define SACCADE_SERVER_REQUEST_UPLOAD_H

#include "proto/archive/unpack.h"
#include "proto/video/container.h"
#include "server/request/dispatcher.h"
#include "server/request/request.h"

enum upload_state {
    UPLOAD_PENDING, /* ask again after on_change, or later if it awaits memory */
    UPLOAD_FILE,    /* the caller now holds one */
    UPLOAD_ENDED,   /* the error says how; a body that is no stream ends with its file instead */
};

struct upload_plan {
    struct request *request;
    struct dispatcher *dispatcher;
    struct allocator *allocator;      /* for the files */
    bool is_opaque;                   /* the body is given out as one file, just as it was sent */
    void (*on_change)(void *context); /* which may destroy the upload */
    void *context;
    bool takes_video, takes_gif; /* the second as a video */
};

/* What has arrived of a body that is a video. */
struct video_start {
    struct container container;
    struct buffer bytes;
    struct error outcome; /* if the body has ended */
};

struct upload;

/* Begins to read the body. Fails with ST_UNSUPPORTED_FORMAT for a Content-Encoding other than gzip
 * or, if it is opaque, deflate. */
enum status upload_create(const struct upload_plan *plan, struct upload **upload,
                          struct error *error);
/* At any time before the request ends; no callback follows, and the rest of the body is discarded.
 * upload may be NULL. */
void upload_destroy(struct upload *upload);

/* While the caller holds anything, the upload gathers only what fits beside it in one window. */
enum upload_state upload_next(struct upload *upload, size_t callers_bytes,
                              struct unpacked_file *file, struct error *error);

/* True if the body is a video, which gives no file: the caller then holds its start, and destroys
 * the upload to read the rest itself. */
bool upload_take_video(struct upload *upload, struct video_start *start);

/* True from before the first file of a tar, a form or several images is given out. */
bool upload_is_stream(const struct upload *upload);

/* The memory that a body which is one file will take, as far as is known. 0 until it is known to be
 * one. */
size_t upload_lone_bytes(const struct upload *upload);

/* True if an image is whole and the body goes on, so that it may yet be a stream. */
bool upload_is_between_images(const struct upload *upload);

/* True while a stream's next file waits for memory that others hold. */
bool upload_awaits_memory(const struct upload *upload);

/* The memory of the files that it has not given out, as of its last turn. */
size_t upload_held_bytes(const struct upload *upload);

/* After a stream's UPLOAD_ENDED: see unpacker_first_doubtful. */
uint64_t upload_first_doubtful(const struct upload *upload);

#endif
