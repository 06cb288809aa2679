/* Bytes of a body that have arrived before anyone can take them. Loop thread only. */
#ifndef SACCADE_SERVER_REQUEST_HELD_BODY_H
#define SACCADE_SERVER_REQUEST_HELD_BODY_H

#include "proto/core/buffer.h"
#include "proto/core/slice.h"
#include "server/request/backlog.h"

/* Zeroed is empty. */
struct held_body {
    struct buffer bytes;
    struct backlog_share share;
};

/* Fails with ST_OUT_OF_MEMORY, and then holds nothing. */
enum status held_body_add(struct held_body *held, struct backlog *backlog, struct slice data,
                          struct error *error);

/* Both leave it empty. One is due before it is freed. */
struct buffer held_body_take(struct held_body *held, struct backlog *backlog);
void held_body_drop(struct held_body *held, struct backlog *backlog);

#endif
