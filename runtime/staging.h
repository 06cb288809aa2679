/* A ring of staging slots, taken once at load, through which everything reaches and leaves a
 * device. Slots are sized in bytes: small items share one, and a large item crosses in pieces. One
 * worker thread; a call blocks only to wait for a slot's previous copy. */
#ifndef SACCADE_RUNTIME_STAGING_H
#define SACCADE_RUNTIME_STAGING_H

#include "runtime/device.h"

struct staging;

enum status staging_create(struct device *device, int slots, size_t slot_bytes,
                           struct staging **staging, struct error *error);
/* Waits for copies in flight. staging may be NULL. */
void staging_destroy(struct staging *staging);

/* Lays `count` rows end to end in device memory, and holds the compute lane until they are there.
 * The rows may be freed on return. */
enum status staging_upload(struct staging *staging, void *to, const void *const *rows, int count,
                           size_t row_bytes, struct error *error);

/* Copies what the compute lane's work so far produces to ordinary memory, and waits for it. */
enum status staging_download(struct staging *staging, void *to, const void *from, size_t bytes,
                             struct error *error);

#endif
