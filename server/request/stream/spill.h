/* A queue of bytes in an unlinked temporary file. Loop thread only: every system call on the file
 * runs on libuv's pool, one at a time for each spill. */
#ifndef SACCADE_SERVER_REQUEST_STREAM_SPILL_H
#define SACCADE_SERVER_REQUEST_STREAM_SPILL_H

#include "proto/core/buffer.h"
#include "proto/core/slice.h"

#include <uv.h>

/* The disk that all spills share. */
struct spill_space {
    uv_loop_t *loop;
    const char *folder;
    uint64_t max_bytes, used_bytes;
};

/* Ends a write or a read; `bytes` is what was written or read, and returns to the caller. */
typedef void spill_done_fn(void *context, struct buffer bytes, const struct error *outcome);

struct spill;

/* `folder` is borrowed; "" means $TMPDIR, or else /var/tmp. Fails with ST_BAD_SETTING. */
enum status spill_space_init(struct spill_space *space, uv_loop_t *loop, const char *folder,
                             uint64_t max_bytes, struct error *error);

/* The file is made by the first write. NULL if there is no memory. */
struct spill *spill_create(struct spill_space *space, void *context);
/* At any time; no callback follows. spill may be NULL. */
void spill_destroy(struct spill *spill);

bool spill_is_busy(const struct spill *spill);
uint64_t spill_unread_bytes(const struct spill *spill);

/* For another thread's pread, once all has been written and none read. */
int spill_descriptor(const struct spill *spill);

/* These two need a spill that is not busy, and call `done` once, later. */

/* Takes `bytes` and appends them from `offset` on, all or none. With ST_SPILL_FULL at once, the
 * caller keeps them and done is not called. */
enum status spill_write(struct spill *spill, struct buffer *bytes, size_t offset,
                        spill_done_fn *done, struct error *error);
/* Reads some of the oldest unread bytes. */
void spill_read(struct spill *spill, spill_done_fn *done);

#endif
