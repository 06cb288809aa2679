/* A stream's reply on its way to the client, in order: through a little memory while the client
 * reads, and through a spill file while it does not. Loop thread only. */
#ifndef SACCADE_SERVER_REQUEST_STREAM_OUTBOX_H
#define SACCADE_SERVER_REQUEST_STREAM_OUTBOX_H

#include "server/request/dispatcher.h"
#include "server/request/request.h"

struct outbox;

/* on_change is called when the disk has done something. NULL if there is no memory. */
struct outbox *outbox_create(struct request *request, struct dispatcher *dispatcher,
                             void (*on_change)(void *context), void *context);
/* Once it is empty, or the request has ended. outbox may be NULL. */
void outbox_destroy(struct outbox *outbox);

/* Takes the bytes, to send them from `offset` on. It always accepts them; if memory fails, the
 * request is aborted, since a reply with a hole in it would be a lie. */
void outbox_add(struct outbox *outbox, struct buffer bytes, size_t offset);

/* Sends or spills what it can. Call it after every change, and every so often. */
void outbox_advance(struct outbox *outbox, bool may_spill);

bool outbox_is_full(const struct outbox *outbox);
bool outbox_is_empty(const struct outbox *outbox);
size_t outbox_held_bytes(const struct outbox *outbox); /* in memory */

/* Whether the client has let results pile up, and has not been seen to read since. */
bool outbox_is_ignored(const struct outbox *outbox);

/* ST_SPILL_FULL if nothing more can spill and the client has had its time to read. */
enum status outbox_check_jam(const struct outbox *outbox, struct error *error);

#endif
