/* How everything reaches and leaves a device. A large row in pinned memory is copied by the device
 * itself. Other rows cross through two rings of slots, taken once at load. Slots are sized in
 * bytes: small items share one, and a large item crosses in pieces. One worker thread. An upload or
 * a download blocks only when its ring is full. The CPU needs no rings: with NULL for them, an
 * upload is one copy, and nothing is waited for. */
#ifndef SACCADE_RUNTIME_DEVICE_STAGING_H
#define SACCADE_RUNTIME_DEVICE_STAGING_H

#include "runtime/device/pinned.h"

#include <stdint.h>

struct staging;

/* A batch in the host's memory: one block for each item, or NULL to leave that item out. On the
 * device they lie end to end. */
struct rows {
    void *const *items;
    int count;
    size_t item_bytes;
};

/* Each ring gets that many slots. pinned may be NULL. */
enum status staging_create(struct device *device, struct pinned *pinned, int slots,
                           size_t slot_bytes, struct staging **staging, struct error *error);
/* Waits for copies in flight, and delivers none. staging may be NULL. */
void staging_destroy(struct staging *staging);

/* Holds the compute stream until the rows are on the device. Those in pinned memory are in use
 * until staging_deliver has passed a later mark, and others may be freed on return. */
enum status staging_upload(struct staging *staging, void *to, struct rows from,
                           struct error *error);

/* Queues a copy of what the compute stream's work so far produces. Both ends, and the list of
 * items, are in use until staging_deliver has passed a later mark, or until any call has failed.
 * Not for NULL. */
enum status staging_download(struct staging *staging, struct rows to, const void *from,
                             struct error *error);

/* Marks the end of all uploads, computing and downloads that are queued so far. */
enum status staging_mark(struct staging *staging, uint64_t *mark, struct error *error);

/* Sleeps until all that is queued on any stream is done, and fills the downloads' rows. */
enum status staging_drain(struct staging *staging, struct error *error);

/* Sleeps until the work before the mark is done, and fills the downloads' rows. */
enum status staging_deliver(struct staging *staging, uint64_t mark, struct error *error);

#endif
